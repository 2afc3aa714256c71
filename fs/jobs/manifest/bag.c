#include "fs/jobs/manifest/bag.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/manifest/lines.h"
#include "fs/jobs/memo.h"

/* A file that is not what its name says would otherwise get an error for each line. */
#define MAX_COMPLAINTS 100

struct bag {
    int fd;
    struct manifest_options options;
    unsigned complaints;

    bool is_draft; /* from before version 1.0 */
    char *encoding;
    checksum_set payload_sums;
    char *oxum; /* "BYTES.FILES", or NULL */

    struct memo memo;
    struct note last; /* of the file that bag_next() gave */
};

/* One of its tag files, as it is being read. */
struct tag_file {
    const char *name;
    struct line line;
    checksum_id id; /* of a manifest */
    bool lists_payload;
};

typedef int line_taker(struct bag *bag, const struct tag_file *file, struct error *error);

static void PRINTF_LIKE(2, 3) complain(struct bag *bag, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    if (bag->complaints++ < MAX_COMPLAINTS)
        bag->options.complain(bag->options.context, text);
}

/* Neither a link nor a pipe is opened. */
static FILE *open_tag_file(const struct bag *bag, const char *name)
{
    struct stat st;

    if (fstatat(bag->fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return NULL;
    errno = EINVAL;

    int fd = S_ISREG(st.st_mode) ? openat(bag->fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC) : -1;
    return fd < 0 ? NULL : fdopen(fd, "r");
}

/* Returns how many lines were not empty. Only -ENOENT comes with no complaint. */
static int64_t read_tag_file(struct bag *bag, struct tag_file *file, line_taker *take)
{
    FILE *stream = open_tag_file(bag, file->name);
    int result = stream ? 1 : -errno;
    int64_t count = 0;
    struct error error;

    if (!stream && result != -ENOENT)
        complain(bag, "%s: %s", quoted(file->name),
                 result == -EINVAL ? "is not a regular file" : strerror(-result));
    if (!stream)
        return result;

    struct lines *lines = lines_open(stream, bag->encoding);
    while ((result > 0 || result == -EINVAL) && bag->complaints < MAX_COMPLAINTS) {
        result = lines_next(lines, &file->line, &error);
        if (result > 0 && file->line.text[strspn(file->line.text, BLANKS)]) {
            count++;
            result = take(bag, file, &error) ? -EINVAL : 1;
        }
        if (result < 0)
            complain(bag, "%s: line %" PRIu64 ": %s", quoted(file->name), file->line.number,
                     error.text);
    }
    lines_close(lines);
    fclose(stream);
    return result ? -EBADMSG : count;
}

/* ---- bagit.txt and bag-info.txt ---- */

static int take_version(struct bag *bag, const char *version, struct error *error)
{
    const char *draft = after_prefix(version, "0.9");

    bag->is_draft = draft && *draft >= '3' && *draft <= '7' && !draft[1];
    return bag->is_draft || !strcmp(version, "1.0")
               ? 0
               : fail(error, -EINVAL, "has the version %s, and crcfs reads 0.93 to 0.97, and 1.0",
                      quoted(version));
}

/* Names that are said to be UTF-8 are taken as the bytes that they are. */
static int take_encoding(struct bag *bag, const char *encoding, struct error *error)
{
    AUTO_FREE char *nothing = to_utf8(encoding, "", 0);

    if (!nothing || !*encoding)
        return fail(error, -EINVAL, "has the encoding %s, which is not known", quoted(encoding));
    if (strcasecmp(encoding, "UTF-8") != 0)
        bag->encoding = xstrdup(encoding);
    return 0;
}

static int take_declaration(struct bag *bag, const struct tag_file *file, struct error *error)
{
    static const char *const labels[] = {"BagIt-Version: ", "Tag-File-Character-Encoding: "};
    const struct line *line = &file->line;

    if (line->has_mark)
        return fail(error, -EINVAL, "has a byte-order mark, which BagIt forbids here");
    if (line->number > ARRAY_SIZE(labels))
        return fail(error, -EINVAL, "is one more than the two that BagIt allows");

    const char *label = labels[line->number - 1], *value = after_prefix(line->text, label);
    if (!value)
        return fail(error, -EINVAL, "has to begin with %s", quoted(label));

    AUTO_FREE char *word = xasprintf("%.*s", (int)strcspn(value, BLANKS), value);
    if (value[strlen(word) + strspn(value + strlen(word), BLANKS)])
        return fail(error, -EINVAL, "has to have one word after %s", quoted(label));
    return (line->number == 1 ? take_version : take_encoding)(bag, word, error);
}

static bool read_declaration(struct bag *bag)
{
    int64_t count = read_tag_file(bag, &(struct tag_file){BAG_DECLARATION}, take_declaration);

    if (count == -ENOENT)
        complain(bag, "is a directory with no " BAG_DECLARATION ", so it is no bag; name a "
                      "manifest's file, or a bag's directory");
    else if (count < 2 && !bag->complaints)
        complain(bag, BAG_DECLARATION ": needs two lines: BagIt-Version, and "
                                      "Tag-File-Character-Encoding");
    return !bag->complaints;
}

static int take_info(struct bag *bag, const struct tag_file *file, struct error *error)
{
    char *value = file->line.text, *label = strsep(&value, ":");

    (void)error;
    label[strcspn(label, BLANKS)] = '\0';
    if (value && !bag->oxum && !strcasecmp(label, "Payload-Oxum")) {
        value += strspn(value, BLANKS);
        bag->oxum = xasprintf("%.*s", (int)strcspn(value, BLANKS), value);
    }
    return 0;
}

void bag_check_size(struct bag *bag, uint64_t files, uint64_t bytes)
{
    AUTO_FREE char *oxum = xasprintf("%" PRIu64 ".%" PRIu64, bytes, files);

    if (bag->oxum && strcmp(bag->oxum, oxum) != 0)
        complain(bag, BAG_INFO ": has the Payload-Oxum %s, but the payload's is %s",
                 quoted(bag->oxum), oxum);
}

/* ---- Paths ---- */

static const char specials[] = "\n\r%";
static const char *const codes[] = {"%0A", "%0D", "%25"};

/* Which of `codes` the text starts with, or a number past them. */
static size_t code_at(const char *text)
{
    size_t i = 0;

    while (i < ARRAY_SIZE(codes) && strncasecmp(text, codes[i], 3) != 0)
        i++;
    return i;
}

static char *decode(const char *text)
{
    char *path = xcalloc(strlen(text) + 1, 1), *out = path;

    for (size_t code; *text; text += code < ARRAY_SIZE(codes) ? 3 : 1) {
        code = *text == '%' ? code_at(text) : ARRAY_SIZE(codes);
        *out++ = (char)(code < ARRAY_SIZE(codes) ? specials[code] : *text);
    }
    return path;
}

/*
 * The RFC has every % encoded, but bagit-python, which most archives check with, decodes none. So
 * a % is left as it is, unless a reader would take it for a code.
 */
char *bag_encode(const char *path)
{
    char *text = xcalloc(3 * strlen(path) + 1, 1), *out = text;

    for (; *path; path++) {
        const char *special = strchr(specials, *path);
        if (special && (*path != '%' || code_at(path) < ARRAY_SIZE(codes)))
            out = stpcpy(out, codes[special - specials]);
        else
            *out++ = *path;
    }
    return text;
}

static bool exists(const struct bag *bag, char *path)
{
    return bag->options.exists(bag->options.context, &(struct manifest_entry){path});
}

/* Many programs leave a % as it is, in bags of any version. */
static char *take_path(const struct bag *bag, const struct tag_file *file, const char *text,
                       struct error *error)
{
    AUTO_FREE char *literal = path_normalize(text, "/");
    const char *in_payload = literal ? path_below(literal, BAG_PAYLOAD) : NULL;

    if (!literal || (file->lists_payload && !(in_payload && *in_payload))) {
        fail(error, -EINVAL, "%s: is not a path inside %s", quoted(text),
             file->lists_payload ? BAG_PAYLOAD "/" : "the bag");
        return NULL;
    }

    AUTO_FREE char *decoded = decode(literal);
    char *likelier = bag->is_draft ? literal : decoded, *other = bag->is_draft ? decoded : literal;
    bool differ = strcmp(literal, decoded) != 0;
    return xstrdup(differ && !exists(bag, likelier) && exists(bag, other) ? other : likelier);
}

/* ---- Manifests, and fetch.txt ---- */

/* A file's notes are its checksums in hex, each with its id for a number. */
static struct checksums sums_of(struct bag *bag, const char *path)
{
    struct memo_key key = memo_key("sums %s", path);
    AUTO_NOTE struct note note = {0};
    struct checksums sums = {0};

    while (memo_next(&bag->memo, key, &note))
        checksum_parse(&sums, (checksum_id)note.number, note.text + 1, strlen(note.text + 1));
    return sums;
}

bool bag_lists_otherwise(struct bag *bag, const char *path, const struct checksums *sums)
{
    struct checksums listed = sums_of(bag, path);

    return checksums_differ(&listed, sums);
}

static int take_listed(struct bag *bag, const struct tag_file *file, struct error *error)
{
    const char *text = file->line.text;
    size_t digits = strcspn(text, BLANKS);
    const char *name = text + digits + strspn(text + digits, BLANKS);
    struct checksums sum = {0};

    if (!*name || !checksum_parse(&sum, file->id, text, digits))
        return fail(error, -EINVAL, "is not %u hex digits followed by a path",
                    2 * checksum_bytes(file->id));
    name += name == text + digits + 1 && *name == '*'; /* md5sum's mark */

    AUTO_FREE char *path = take_path(bag, file, name, error);
    if (!path)
        return -EINVAL;

    struct checksums before = sums_of(bag, path);
    if (before.known & sum.known && (!bag->is_draft || checksums_differ(&before, &sum)))
        return fail(error, -EINVAL, "lists %s a second time", quoted(path));

    AUTO_FREE char *note = xasprintf("%c%s", 'a' + file->id, checksum_hex(&sum, file->id).text);
    memo_put(&bag->memo, memo_key("sums %s", path), (struct note){note, file->id});
    memo_put(&bag->memo, memo_key("files"), (struct note){path});
    return 0;
}

/* Nothing is fetched. A file that is still to be fetched is missing. */
static int take_fetched(struct bag *bag, const struct tag_file *file, struct error *error)
{
    const char *name = file->line.text;

    for (int word = 0; word < 2; word++) {
        name += strcspn(name, BLANKS);
        name += strspn(name, BLANKS);
    }
    if (!*name)
        return fail(error, -EINVAL, "is not a URL, a length and a path");

    AUTO_FREE char *path = take_path(bag, file, name, error);
    if (!path)
        return -EINVAL;
    return sums_of(bag, path).known ? 0
                                    : fail(error, -EINVAL, "%s: is in no manifest", quoted(path));
}

static void read_if_manifest(struct bag *bag, const char *name)
{
    const char *payload = after_prefix(name, "manifest-"), *dot = strrchr(name, '.');
    const char *algorithm = payload ? payload : after_prefix(name, "tagmanifest-");
    struct tag_file file = {name, .lists_payload = payload};

    if (!algorithm || !dot || strcmp(dot, ".txt") != 0)
        return;
    if (!checksum_find(algorithm, (size_t)(dot - algorithm), &file.id)) {
        log_notice("%s: %s: is not checked, as crcfs does not compute that digest",
                   quoted(bag->options.name), quoted(name));
        return;
    }
    if (read_tag_file(bag, &file, take_listed) >= 0 && payload)
        bag->payload_sums |= SUM_BIT(file.id);
}

static bool read_manifests(struct bag *bag)
{
    struct dirent **names;
    int count = scandirat(bag->fd, ".", &names, NULL, alphasort);

    if (count < 0) {
        complain(bag, "%s", strerror(errno));
        return false;
    }
    for (int i = 0; i < count; i++) {
        read_if_manifest(bag, names[i]->d_name);
        free(names[i]);
    }
    free(names);
    if (bag->complaints >= MAX_COMPLAINTS)
        bag->options.complain(bag->options.context, "has too many bad lines; giving up");
    else if (!bag->payload_sums && !bag->complaints)
        complain(bag, "has no manifest of its payload that crcfs can check, such as "
                      "manifest-sha256.txt");
    return bag->payload_sums && bag->complaints < MAX_COMPLAINTS;
}

struct bag *bag_open(int dir_fd, const struct manifest_options *options)
{
    struct bag *bag = xcalloc(1, sizeof(*bag));

    *bag = (struct bag){dir_fd, *options};
    if (!read_declaration(bag) || !read_manifests(bag)) {
        bag_close(bag);
        return NULL;
    }
    read_tag_file(bag, &(struct tag_file){"fetch.txt", .lists_payload = true}, take_fetched);
    read_tag_file(bag, &(struct tag_file){BAG_INFO}, take_info);
    return bag;
}

void bag_close(struct bag *bag)
{
    note_clear(&bag->last);
    memo_close(&bag->memo);
    free(bag->encoding);
    free(bag->oxum);
    free(bag);
}

int bag_next(struct bag *bag, struct manifest_entry *entry)
{
    bool more = memo_next(&bag->memo, memo_key("files"), &bag->last);
    struct checksums sums = more ? sums_of(bag, bag->last.text) : (struct checksums){0};

    if (bag->memo.err) {
        complain(bag, "cannot keep the list of its files in %s: %s", quoted(temporary_directory()),
                 error_text(bag->memo.err));
        return bag->memo.err;
    }
    if (!more)
        return 0;

    checksum_set lacking = bag->payload_sums & ~sums.known;
    if (lacking && !bag->is_draft && path_below(bag->last.text, BAG_PAYLOAD))
        complain(bag, "%s: is not in manifest-%s.txt, and in BagIt 1.0 each must list every file",
                 quoted(bag->last.text), checksum_name((checksum_id)__builtin_ctz(lacking)));
    *entry = (struct manifest_entry){xstrdup(bag->last.text), .fixity.sums = sums};
    return 1;
}
