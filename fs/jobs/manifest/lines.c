#include "fs/jobs/manifest/lines.h"

#include <iconv.h>
#include <string.h>

#include "fs/jobs/manifest/manifest.h"

#define HEAD_SIZE 160
#define DOS_END_OF_FILE 0x1a

struct lines {
    FILE *stream;
    const char *encoding;
    bool wide, little_endian; /* UTF-16 */
    uint64_t number;
    int previous; /* the unit that ended the last line */
    char *converted;
    size_t head_size, length;
    char head[HEAD_SIZE + 1];
    char text[MANIFEST_MAX_LINE + 3];
};

static void widen(struct lines *l, bool little_endian)
{
    l->wide = true;
    l->little_endian = little_endian;
    l->encoding = little_endian ? "UTF-16LE" : "UTF-16BE";
}

struct lines *lines_open(FILE *stream, const char *encoding)
{
    struct lines *l = xcalloc(1, sizeof(*l));

    l->stream = stream;
    l->encoding = encoding;
    if (encoding && !strncasecmp(encoding, "UTF-16", 6))
        widen(l, !strcasecmp(encoding, "UTF-16LE"));
    return l;
}

void lines_close(struct lines *l)
{
    free(l->converted);
    free(l);
}

const char *lines_head(const struct lines *l, size_t *size)
{
    *size = l->head_size;
    return l->head;
}

char *to_utf8(const char *from, const char *bytes, size_t size)
{
    iconv_t converter = iconv_open("UTF-8", from);
    size_t room = 4 * size;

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
static int read_unit(struct lines *l)
{
    int unit = 0;

    for (int i = 0; i <= l->wide; i++) {
        int byte = getc_unlocked(l->stream);
        if (byte == EOF)
            return EOF;
        l->text[l->length++] = (char)byte;
        if (l->head_size < HEAD_SIZE)
            l->head[l->head_size++] = (char)byte;
        unit = l->little_endian ? unit | byte << 8 * i : unit << 8 | byte;
    }
    return unit;
}

static void notice_utf16(struct lines *l)
{
    if (l->head_size == 2 && (!strcmp(l->head, "\xff\xfe") || !strcmp(l->head, "\xfe\xff")))
        widen(l, l->head[0] == '\xff');
}

/* A line ends in LF, CR or both. */
static int read_line(struct lines *l, struct error *error)
{
    int unit;

    l->length = 0;
    while ((unit = read_unit(l)) != EOF) {
        bool completes_crlf = unit == '\n' && l->previous == '\r';
        l->previous = unit;
        if (unit == '\n' || unit == '\r') {
            l->length -= 1 + l->wide;
            if (!completes_crlf)
                break;
        }
        if (unit == 0)
            return fail(error, -EILSEQ, "has a NUL, so this is no manifest, or a damaged one");
        if (l->length > MANIFEST_MAX_LINE)
            return fail(error, -E2BIG, "is longer than 64 KiB, so this is no manifest");
        notice_utf16(l);
    }
    if (ferror(l->stream))
        return fail(error, -EIO, "cannot be read: %s", strerror(errno));
    if (unit == EOF && l->length && l->previous == DOS_END_OF_FILE)
        l->length -= 1 + l->wide;
    l->text[l->length] = '\0';
    return unit != EOF || l->length;
}

int lines_next(struct lines *l, struct line *line, struct error *error)
{
    int result = read_line(l, error);

    *line = (struct line){l->text, ++l->number, .ends_in_cr = l->previous == '\r'};
    if (result <= 0)
        return result;
    if (l->encoding) {
        free(l->converted);
        line->text = l->converted = to_utf8(l->encoding, l->text, l->length);
    }
    if (!line->text)
        return fail(error, -EINVAL, "is not valid %s", quoted(l->encoding));
    line->has_mark = after_prefix(line->text, UTF8_BOM); /* on any line, as manifests get joined */
    if (line->has_mark)
        line->text += strlen(UTF8_BOM);
    return 1;
}
