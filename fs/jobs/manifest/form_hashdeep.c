/* The lines of hashdeep, whose columns a header names. */
#include <string.h>

#include "fs/jobs/manifest/forms.h"

enum {
    COLUMN_SIZE = -1,
    COLUMN_OTHER = -2,
};

/* "size,md5,sha256,filename" */
int form_parse_hashdeep_header(struct dialect *d, char *header, struct error *error)
{
    bool any = false;

    d->form = FORM_HASHDEEP;
    d->column_count = 0;
    if (after_prefix(header, "HASHDEEP-"))
        return 0;
    for (char *name; name = strsep(&header, ","), header;) {
        checksum_id id;
        bool known = checksum_find(name, strlen(name), &id);
        if (d->column_count == HASHDEEP_MAX_COLUMNS)
            return fail(error, -E2BIG, "names more than %d columns", HASHDEEP_MAX_COLUMNS);
        d->columns[d->column_count++] = known                   ? (int)id
                                        : !strcmp(name, "size") ? COLUMN_SIZE
                                                                : COLUMN_OTHER;
        any |= known;
    }
    return any ? 0
               : fail(error, -EPROTO,
                      "names no column that crcfs can check: it needs md5, sha1 or sha256");
}

/* The name comes last, and may hold commas. */
int form_parse_hashdeep(const struct dialect *d, char *line, struct manifest_entry *entry,
                        struct error *error)
{
    struct fixity *fixity = &entry->fixity;

    if (*line == '#')
        return 0;
    if (!d->column_count)
        return fail(error, -EPROTO, "comes before the header that names hashdeep's columns");
    for (const int *column = d->columns; column < d->columns + d->column_count; column++) {
        const char *field = strsep(&line, ",");
        if (!line || !*line)
            return fail(error, -EINVAL, "has fewer than the %zu columns that the header names",
                        d->column_count + 1);
        fixity->has_size |= *column == COLUMN_SIZE;
        if (*column == COLUMN_SIZE && !parse_number(field, &fixity->size))
            return fail(error, -EINVAL, "has a size that is not a number of bytes");

        checksum_id id = (checksum_id)*column;
        if (*column >= 0 && !checksum_parse(&fixity->sums, id, field, strlen(field)))
            return fail(error, -EINVAL, "needs %u hex digits for its %s", 2 * checksum_bytes(id),
                        checksum_name(id));
    }
    entry->name = xstrdup(line);
    return 1;
}
