#include "fs/jobs/manifest/manifest.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#define BLANKS " \t"
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define UTF8_BOM "\xef\xbb\xbf"
#define DOS_END_OF_FILE "\x1a"

struct manifest {
    FILE *stream;
    const char *utf16; /* which one, or NULL */
    bool exact;
    uint64_t line;
    int previous; /* the unit that ended the last line */
    size_t length;
    char text[MANIFEST_MAX_LINE + 3];
};

struct manifest *manifest_open(FILE *stream)
{
    struct manifest *manifest = xcalloc(1, sizeof(*manifest));

    manifest->stream = stream;
    return manifest;
}

void manifest_close(struct manifest *manifest)
{
    free(manifest);
}

uint64_t manifest_line(const struct manifest *manifest)
{
    return manifest->line;
}

char *to_utf8(const char *from, const char *bytes, size_t size)
{
    iconv_t converter = iconv_open("UTF-8", from);
    size_t room = 3 * size;

    if (converter == (iconv_t)-1)
        return NULL;
    char *text = xcalloc(room + 1, 1), *out = text;
    if (iconv(converter, (char **)&bytes, &size, &out, &room) == (size_t)-1) {
        free(text);
        text = NULL;
    }
    iconv_close(converter);
    return text;
}

/* Appends a byte to the line, or two in UTF-16, and returns their value. */
static int read_unit(struct manifest *m)
{
    int unit = 0;

    for (int i = 0; i < (m->utf16 ? 2 : 1); i++) {
        int byte = getc_unlocked(m->stream);
        if (byte == EOF)
            return EOF;
        m->text[m->length++] = (char)byte;
        unit = m->utf16 && !strcmp(m->utf16, "UTF-16LE") ? unit | byte << 8 * i : unit << 8 | byte;
    }
    return unit;
}

static void notice_utf16(struct manifest *m)
{
    if (m->line != 1 || m->length != 2 || m->utf16)
        return;
    m->utf16 = !memcmp(m->text, "\xff\xfe", 2)   ? "UTF-16LE"
               : !memcmp(m->text, "\xfe\xff", 2) ? "UTF-16BE"
                                                 : NULL;
    m->length = m->utf16 ? 0 : m->length;
}

/* A line ends in LF, CR or both. Returns 1, or 0 at the end. */
static int read_line(struct manifest *m, struct error *error)
{
    int unit;

    m->line++;
    m->length = 0;
    while ((unit = read_unit(m)) != EOF) {
        bool completes_crlf = unit == '\n' && m->previous == '\r';
        m->previous = unit;
        if (unit == '\n' || unit == '\r') {
            m->length -= m->utf16 ? 2 : 1;
            if (!completes_crlf)
                break;
        }
        if (unit == 0)
            return fail(error, -EILSEQ,
                        "has a NUL, so this is no manifest, or is UTF-16 with no byte-order mark; "
                        "save it as UTF-8");
        if (m->length > MANIFEST_MAX_LINE)
            return fail(error, -E2BIG, "is longer than 64 KiB, so this is no manifest");
        notice_utf16(m);
    }
    if (ferror(m->stream))
        return fail(error, -EIO, "cannot be read: %s", strerror(errno));
    m->text[m->length] = '\0';
    return unit != EOF || m->length;
}

static bool parse_hex(enum sum_id id, const char *text, struct known_sums *sums)
{
    size_t digits = 2 * (size_t)sum_bytes(id);

    if (!text || strlen(text) != digits || strspn(text, HEX_DIGITS) != digits)
        return false;
    sums->known |= SUM_BIT(id);
    sums->sums.value[id] = strtoull(text, NULL, 16);
    return true;
}

static void trim_end(char *text, const char *unwanted)
{
    for (size_t length = strlen(text); length && strchr(unwanted, text[length - 1]);)
        text[--length] = '\0';
}

/* A name may hold blanks, so the sum is the last word. */
static int parse_sfv(struct manifest *m, char *line, struct manifest_entry *entry,
                     struct error *error)
{
    char *sum = line + strlen(line);

    m->exact |= m->line == 1 && !strcmp(line, SFV_SIGNATURE);
    if (!*line || *line == ';')
        return 0;
    while (sum > line && !strchr(BLANKS, sum[-1]))
        sum--;
    if (sum == line || !parse_hex(SUM_CRC32, sum, &entry->sums))
        return *line == '#' ? 0
                            : fail(error, -EINVAL,
                                   "is not a name followed by a CRC-32 of 8 hex digits; mend it, "
                                   "or make it a comment with ;");
    *sum = '\0';
    trim_end(line, BLANKS);
    entry->name = xstrdup(line);
    entry->exact = m->exact;
    return 1;
}

int manifest_get_sums(json_object *object, struct manifest_entry *entry, struct error *error)
{
    json_object *size = json_object_object_get(object, "size");

    entry->sums = (struct known_sums){0};
    for_each_sum(id, SUMS_CRC) {
        if ((id == SUM_CRC32 || json_object_object_get(object, sum_name(id))) &&
            !parse_hex(id, json_text(object, sum_name(id)), &entry->sums))
            return fail(error, -EINVAL, "needs a \"%s\" of %u hex digits", sum_name(id),
                        2 * sum_bytes(id));
    }
    if (size && (!json_object_is_type(size, json_type_int) || json_int(object, "size") < 0))
        return fail(error, -EINVAL, "has a \"size\" that is not a number of bytes");
    entry->has_size = size;
    entry->size = (uint64_t)json_int(object, "size");
    return 0;
}

void manifest_put_sums(json_object *object, const struct known_sums *sums, bool base64_too)
{
    for_each_sum(id, sums->known & SUMS_CRC) {
        json_set_text(object, sum_name(id), sum_hex(id, sums->sums.value[id]).text);
        if (base64_too) {
            AUTO_FREE char *key = xasprintf("%s_base64", sum_name(id));
            json_set_text(object, key, sum_base64(id, sums->sums.value[id]).text);
        }
    }
}

/* A name cut short at a NUL would be another file's. */
static char *whole_name(json_object *object)
{
    const char *base64 = json_text(object, "path_base64");
    size_t size = (size_t)json_object_get_string_len(json_object_object_get(object, "path"));
    char *name = base64 ? base64_decode(base64, &size) : json_name(object, "path");

    if (name && strlen(name) == size)
        return name;
    free(name);
    return NULL;
}

static int parse_json(const char *line, struct manifest_entry *entry, struct error *error)
{
    json_tokener *tokener = json_tokener_new();

    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    AUTO_JSON json_object *object = json_tokener_parse_ex(tokener, line, -1);
    json_tokener_free(tokener);
    if (!object)
        return fail(error, -EINVAL, "is not a whole JSON object; a manifest has one on each line");

    const char *type = json_text(object, "type");
    if (type && (!strcmp(type, "part") || !strcmp(type, "multipart")))
        return 0;
    if (type && strcmp(type, "file") != 0)
        return fail(error, -EINVAL, "has the \"type\" %s, which is not file, part or multipart",
                    quoted(type));
    if (json_int(object, "offset"))
        return fail(error, -EINVAL, "has the sums of a range, not of a whole file");
    int err = manifest_get_sums(object, entry, error);
    if (err)
        return err;
    if (!(entry->name = whole_name(object)))
        return fail(error, -EINVAL, "needs a \"path\" that is a file's name");
    entry->exact = true;
    return 1;
}

/* An SFV's name may start with a brace too, but its line cannot end with one. */
static bool is_json(const char *line)
{
    return line[0] == '{' && (line[1] == '"' || line[strlen(line) - 1] == '}');
}

static int parse_line(struct manifest *m, struct manifest_entry *entry, struct error *error)
{
    AUTO_FREE char *converted = m->utf16 ? to_utf8(m->utf16, m->text, m->length) : NULL;
    char *line = m->utf16 ? converted : m->text;

    if (!line)
        return fail(error, -EINVAL, "is not valid UTF-16");
    if (after_prefix(line, UTF8_BOM)) /* on any line, as manifests get joined */
        line += strlen(UTF8_BOM);
    line += strspn(line, BLANKS);
    trim_end(line, BLANKS DOS_END_OF_FILE);
    return is_json(line) ? parse_json(line, entry, error) : parse_sfv(m, line, entry, error);
}

int manifest_next(struct manifest *manifest, struct manifest_entry *entry, struct error *error)
{
    int result;

    do
        *entry = (struct manifest_entry){0};
    while ((result = read_line(manifest, error)) > 0 &&
           !(result = parse_line(manifest, entry, error)));
    return result;
}

bool manifest_agrees(const struct manifest_entry *entry, const struct known_sums *sums,
                     uint64_t size)
{
    return (!entry->has_size || entry->size == size) && !known_differ(&entry->sums, sums);
}

/*
 * rhash takes a backslash for a slash, and gives up on a file with control characters. What starts
 * a comment or a JSON object, or looks like a sum, is hidden behind "./".
 */
char *sfv_name(const char *path)
{
    size_t length = strlen(path);
    bool misleads = strchr(BLANKS ";#{*", path[0]) || after_prefix(path, UTF8_BOM) ||
                    strspn(path, HEX_DIGITS) >= 8;

    for (const char *c = path; *c; c++)
        if (*c == '\\' || ((uint8_t)*c < ' ' && *c != '\t'))
            return NULL;
    if (!length || strchr(BLANKS, path[length - 1]))
        return NULL;
    return xasprintf("%s%s", misleads ? "./" : "", path);
}
