#include "fs/jobs/manifest/writing.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

#include "fs/jobs/manifest/lines.h"

/*
 * Readers give a meaning to comments, JSON, marks, standard input, sums, and links such as
 * magnet:?x. They also find a tag in anything like "WORD (name) =".
 */
static bool misleads(const char *path)
{
    const char *close = strchr(path, ')');

    return strchr(BLANKS ";#{*%", path[0]) || after_prefix(path, UTF8_BOM) ||
           after_prefix(path, "-----") || !strcmp(path, "-") || strspn(path, HEX_DIGITS) >= 8 ||
           path[strcspn(path, ":/")] == ':' || strstr(path, "=  ") || (close && strchr(close, '='));
}

char *unmistakable_name(const char *path)
{
    return xasprintf("%s%s", misleads(path) ? "./" : "", path);
}

/* rhash takes a backslash for a slash, and gives up on a file with control characters. */
char *sfv_name(const char *path)
{
    size_t length = strlen(path);

    for (const char *c = path; *c; c++)
        if (*c == '\\' || ((uint8_t)*c < ' ' && *c != '\t'))
            return NULL;
    return !length || strchr(BLANKS, path[length - 1]) ? NULL : unmistakable_name(path);
}

/* hashdeep compares names as text, and this is how it spells them when it is given a dot. */
char *hashdeep_name(const char *path)
{
    return strpbrk(path, "\n\r") ? NULL : xasprintf("./%s", path);
}

/* Not a formula, nor in any country a number, a date or a truth value, as =A1, 007 and MAR1 are. */
static bool stays_text(const char *path)
{
    const char *dot = strrchr(path, '.');
    uint32_t first;

    utf8_decode(path, &first);

    utf8proc_category_t kind = utf8proc_category((utf8proc_int32_t)first);
    if (kind < UTF8PROC_CATEGORY_LU || kind > UTF8PROC_CATEGORY_LO)
        return false;
    if (dot && isalpha((uint8_t)dot[1]))
        return true;
    return !strpbrk(path, "0123456789") && strcasecmp(path, "true") != 0 &&
           strcasecmp(path, "false") != 0;
}

static bool is_showable(const char *path)
{
    for (const char *c = path; *c; c++)
        if ((uint8_t)*c < ' ' || *c == '\x7f')
            return false;
    return is_utf8(path);
}

char *csv_name(const char *path)
{
    AUTO_FREE char *text =
        is_showable(path) ? xasprintf("%s%s", stays_text(path) ? "" : "./", path) : quote(path);
    char *field = xcalloc(2 * strlen(text) + 3, 1), *out = field;

    *out++ = '"';
    for (const char *c = text; *c; c++) {
        if (*c == '"')
            *out++ = '"';
        *out++ = *c;
    }
    *out = '"';
    return field;
}

static const char special[] = "\\\n\r", escaped[] = "\\nr";

static void write_name(FILE *stream, const char *name)
{
    while (*name) {
        size_t plain = strcspn(name, special);

        fwrite(name, 1, plain, stream);
        name += plain;
        if (*name)
            fprintf(stream, "\\%c", escaped[strchr(special, *name++) - special]);
    }
}

void write_sums(FILE *stream, const struct line_style *style, const struct checksums *sums,
                const char *name)
{
    const char *lead = strpbrk(name, special) ? "\\" : "";

    for (size_t i = 0; i < style->columns.count; i++) {
        checksum_id id = style->columns.ids[i];
        struct checksum_text value = (style->base64 ? checksum_base64 : checksum_hex)(sums, id);
        if (style->tag) {
            fprintf(stream, "%s%s (", lead, checksum_tag(id));
            write_name(stream, name);
            fprintf(stream, ") = %s\n", value.text);
        } else {
            fprintf(stream, "%s%s  ", i ? "" : lead, value.text);
        }
    }
    if (!style->tag) {
        write_name(stream, name);
        fputc('\n', stream);
    }
}
