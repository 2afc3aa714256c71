/* Inside fs/jobs/manifest: what one line of a manifest says. */
#pragma once

#include "fs/jobs/manifest/lines.h"
#include "fs/jobs/manifest/manifest.h"

#define HASHDEEP_MAX_COLUMNS 16

enum form {
    FORM_UNKNOWN,
    FORM_SFV,      /* NAME SUM */
    FORM_COLUMNS,  /* SUM  NAME, as from sha256sum */
    FORM_TAG,      /* SHA256 (NAME) = SUM */
    FORM_HASHDEEP, /* SIZE,SUM,SUM,NAME */
    FORM_JSON,
};

/* Where a line stands among those that PGP puts around a list. */
enum armour {
    ARMOUR_NONE,
    ARMOUR_LIST_HEADER,
    ARMOUR_SIGNATURE_HEADER,
    ARMOUR_SIGNATURE,
};

/* What the lines so far have shown. All zeros at first, but for the options. */
struct dialect {
    const struct manifest_options *options;
    enum form form; /* of the last line that had one */
    bool is_ours;   /* an SFV from export */
    enum armour armour;
    size_t column_count;
    int columns[HASHDEEP_MAX_COLUMNS]; /* of hashdeep: a checksum_id, or below 0 */
};

/*
 * Returns 1 for an entry, and 0 for a line that has none, such as a comment. A bad line is -ENOMSG
 * if it has no known form, and otherwise -EINVAL. A tag that names another algorithm is -ENOTSUP,
 * and gives the name all the same. The line's text is spoilt.
 */
int form_parse(struct dialect *d, const struct line *line, struct manifest_entry *entry,
               struct error *error);

/* The same, where the form is known. A header is what follows "%%%% ". */
int form_parse_json(const char *line, struct manifest_entry *entry, struct error *error);
int form_parse_hashdeep_header(struct dialect *d, char *header, struct error *error);
int form_parse_hashdeep(const struct dialect *d, char *line, struct manifest_entry *entry,
                        struct error *error);

/* What a file that begins so looks like, such as "a ZIP archive", with any advice. */
const char *form_describe(const char *head, size_t size);
