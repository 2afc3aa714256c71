/*
 * Until a line has been sound, complaints are held back. A file that never has one gets a single
 * error, that says what it seems to be.
 */
#include "fs/jobs/manifest/manifest.h"

#include <inttypes.h>
#include <string.h>

#include "fs/jobs/manifest/forms.h"

#define MAX_HELD 100

/* The outcome of form_parse(), or of lines_next() if that failed. */
struct parsed {
    int result;
    bool at_end;
    struct manifest_entry entry;
    struct error error;
};

struct manifest {
    struct manifest_options options;
    struct lines *lines;
    struct dialect dialect;

    struct parsed ahead; /* a line that was read to see whether it names the same file */
    bool has_ahead;

    bool is_proven; /* it has had a sound line */
    int first_result;
    size_t held_count;
    char *held[MAX_HELD];
};

struct manifest *manifest_open(FILE *stream, const struct manifest_options *options)
{
    struct manifest *m = xcalloc(1, sizeof(*m));

    m->options = *options;
    m->lines = lines_open(stream, NULL);
    m->dialect.options = &m->options;
    return m;
}

static void release_held(struct manifest *m, bool tells)
{
    for (size_t i = 0; i < m->held_count; i++) {
        if (tells)
            m->options.complain(m->options.context, m->held[i]);
        free(m->held[i]);
    }
    m->held_count = 0;
}

void manifest_close(struct manifest *m)
{
    if (m->has_ahead)
        free(m->ahead.entry.name);
    release_held(m, false);
    lines_close(m->lines);
    free(m);
}

/* Skips the lines that say nothing. */
static void parse_next(struct manifest *m, struct parsed *parsed)
{
    struct line line;

    if (m->has_ahead) {
        *parsed = m->ahead;
        m->has_ahead = false;
        return;
    }
    do {
        parsed->result = lines_next(m->lines, &line, &parsed->error);
        parsed->at_end = parsed->result == 0;
        parsed->entry = (struct manifest_entry){.line = line.number};
        if (parsed->result > 0)
            parsed->result = form_parse(&m->dialect, &line, &parsed->entry, &parsed->error);
    } while (parsed->result == 0 && !parsed->at_end);
}

/* A file with several tags is then read once, and one that crcfs cannot compute is no loss. */
static void join_tags(struct manifest *m, struct parsed *parsed)
{
    struct checksums *sums = &parsed->entry.fixity.sums;
    const struct manifest_entry *next = &m->ahead.entry;

    while (m->dialect.form == FORM_TAG && parsed->entry.name && !m->has_ahead) {
        parse_next(m, &m->ahead);
        m->has_ahead = !next->name || strcmp(next->name, parsed->entry.name) != 0 ||
                       next->fixity.sums.known & sums->known;
        if (!m->has_ahead) {
            checksums_merge(sums, &next->fixity.sums, CHECKSUMS_ALL);
            parsed->result = sums->known ? 1 : parsed->result;
            free(next->name);
        }
    }
}

static bool can_go_on(int result)
{
    return result == -EINVAL || result == -ENOMSG || result == -ENOTSUP;
}

static void complain(struct manifest *m, const struct parsed *parsed)
{
    if (!m->held_count)
        m->first_result = parsed->result;
    m->held[m->held_count++] =
        xasprintf("line %" PRIu64 ": %s", parsed->entry.line, parsed->error.text);
    if (m->is_proven)
        release_held(m, true);
}

/* The first bad line speaks for all. If it has no known form, so does the file's beginning. */
static char *verdict(const struct manifest *m)
{
    size_t size;
    const char *head = lines_head(m->lines, &size);
    int first = m->first_result;

    if (first != -ENOMSG && first != -EILSEQ && first != -E2BIG)
        return xasprintf("%s%s", m->held[0],
                         m->held_count > 1 ? ". The lines after it are of no use either" : "");

    AUTO_FREE char *detail = first == -EILSEQ ? xstrdup("") : xasprintf(" (%s)", m->held[0]);
    return xasprintf("is no SFV, checksum list or other manifest; it looks like %s%s",
                     form_describe(head, size), detail);
}

static int give_up(struct manifest *m)
{
    AUTO_FREE char *text = verdict(m);

    m->options.complain(m->options.context, text);
    release_held(m, false);
    return -EBADMSG;
}

int manifest_next(struct manifest *m, struct manifest_entry *entry)
{
    struct parsed parsed;

    for (;;) {
        parse_next(m, &parsed);
        join_tags(m, &parsed);
        if (parsed.result > 0) {
            m->is_proven = true;
            release_held(m, true);
            *entry = parsed.entry;
            return 1;
        }
        free(parsed.entry.name);
        if (!parsed.at_end)
            complain(m, &parsed);
        if (!can_go_on(parsed.result) || m->held_count == MAX_HELD)
            return m->held_count ? give_up(m) : parsed.result;
    }
}

checksum_set manifest_needs(const struct manifest_entry *entry)
{
    checksum_set known = entry->fixity.sums.known;

    return entry->inferred && known & SHORT_CRCS ? known | SHORT_CRCS : known;
}

void manifest_swap(struct manifest_entry *entry)
{
    struct checksums *sums = &entry->fixity.sums, was = *sums;

    if (!entry->inferred)
        return;
    sums->known &= ~SHORT_CRCS;
    for_each_checksum(id, was.known & SHORT_CRCS)
        checksum_put(sums, id == SUM_CRC32 ? SUM_CRC32C : SUM_CRC32, checksum_value(&was, id));
}

bool manifest_reconsider(struct manifest_entry *entry, const struct checksums *actual)
{
    struct manifest_entry other = *entry;

    manifest_swap(&other);

    bool fits_better = !checksums_agree(&entry->fixity.sums, actual) &&
                       checksums_agree(&other.fixity.sums, actual);
    if (fits_better)
        *entry = other;
    return fits_better;
}
