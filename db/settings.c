/* What is kept about the volume as a whole: its settings, and its latest scrubs. */
#include <stdio.h>

#include "db/query.h"
#include "db/rows.h"

static int read_settings(void *context, const struct value *row, bool intact)
{
    struct settings *settings = context;

    if (!intact || !row[1].data || !row[10].data || !row[11].data)
        return -ECATALOG;
    *settings = (struct settings){
        .segment_size = (uint32_t)row[2].number,
        .sums = (sum_set)row[4].number & SUMS_ALL,
        .digests = (checksum_set)row[4].number & DIGESTS_ALL,
        .adopt = row[5].number,
        .generation = (uint32_t)row[6].number,
        .marker = {(uint64_t)row[7].number, row[8].number},
        .durable_below = row[9].number,
    };
    snprintf(settings->id, sizeof(settings->id), "%s", (const char *)row[1].data);
    snprintf(settings->source, sizeof(settings->source), "%s", (const char *)row[10].data);
    snprintf(settings->location, sizeof(settings->location), "%s", (const char *)row[11].data);
    return 0;
}

int catalog_get_settings(struct catalog *catalog, struct settings *settings)
{
    return query_rows(catalog, "SELECT * FROM volume", NO_VALUES, read_settings, settings);
}

int catalog_put_settings(struct catalog *catalog, const struct settings *s)
{
    /* SQL cannot work out the sum of a hole, so the view segment_sums finds it here. */
    struct checksums hole =
        checksums_of_sum(SUM_CRC32, crc_extend_zeros(SUM_CRC32, 0, s->segment_size));
    struct checksum_text zero = checksum_hex(&hole, SUM_CRC32);

    return query_put(catalog, "REPLACE INTO volume VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                     VALUES(INT(1), text_value(s->id), INT(s->segment_size), text_value(zero.text),
                            INT(s->sums | s->digests), INT(s->adopt), INT(s->generation),
                            INT(s->marker.inode), INT(s->marker.birth), INT(s->durable_below),
                            text_value(s->source), text_value(s->location)));
}

static int read_healing(void *context, const struct value *row, bool intact)
{
    struct healing_settings *s = context;

    if (!intact || !row[3].data || !row[4].data || !row[5].data)
        return -ECATALOG;
    s->parity = (unsigned)row[1].number;
    s->heal = (enum heal_mode)row[2].number;
    snprintf(s->parity_dir, sizeof(s->parity_dir), "%s", (const char *)row[3].data);
    snprintf(s->parity_disk, sizeof(s->parity_disk), "%s", (const char *)row[4].data);
    snprintf(s->mirror, sizeof(s->mirror), "%s", (const char *)row[5].data);
    return 0;
}

int catalog_get_healing(struct catalog *catalog, struct healing_settings *settings)
{
    *settings = (struct healing_settings){0};

    int err = query_rows(catalog, "SELECT * FROM healing", NO_VALUES, read_healing, settings);
    return err == -ENOENT ? 0 : err;
}

int catalog_put_healing(struct catalog *catalog, const struct healing_settings *s)
{
    return query_put(catalog, "REPLACE INTO healing VALUES (?, ?, ?, ?, ?, ?, ?)",
                     VALUES(INT(1), INT(s->parity), INT(s->heal), text_value(s->parity_dir),
                            text_value(s->parity_disk), text_value(s->mirror)));
}

_Static_assert(SUM_COUNT == 4, "the table comparison has two columns for each");

static int read_comparison(void *context, const struct value *row, bool intact)
{
    struct comparison *comparison = context;

    comparison->disagreements = (uint64_t)row[1].number;
    for_each_sum(id, SUMS_ALL) {
        comparison->bytes[id] = (uint64_t)row[2 + 2 * id].number;
        comparison->ns[id] = (uint64_t)row[3 + 2 * id].number;
    }
    return intact ? 0 : -ECATALOG;
}

int catalog_get_comparison(struct catalog *catalog, struct comparison *comparison)
{
    return query_rows(catalog, "SELECT * FROM comparison", NO_VALUES, read_comparison, comparison);
}

int catalog_put_comparison(struct catalog *catalog, const struct comparison *comparison)
{
    struct value row[2 + 2 * SUM_COUNT] = {INT(1), INT(comparison->disagreements)};

    for_each_sum(id, SUMS_ALL) {
        row[2 + 2 * id] = INT(comparison->bytes[id]);
        row[3 + 2 * id] = INT(comparison->ns[id]);
    }
    return query_put(catalog, "REPLACE INTO comparison VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                     (struct values){row, ARRAY_SIZE(row)});
}

static int read_scrub(void *context, const struct value *row, bool intact)
{
    *(struct scrub_row *)context = (struct scrub_row){
        .started = row[1].number,
        .ended = row[2].number,
        .complete = row[3].number,
        .files = (uint64_t)row[4].number,
        .bytes = (uint64_t)row[5].number,
    };
    return intact ? 0 : -ECATALOG;
}

int catalog_get_scrub(struct catalog *catalog, const char *path, struct scrub_row *scrub)
{
    return query_rows(catalog, "SELECT * FROM scrub WHERE path = ?", VALUES(text_value(path)),
                      read_scrub, scrub);
}

int catalog_put_scrub(struct catalog *catalog, const char *path, const struct scrub_row *scrub)
{
    return query_put(catalog, "REPLACE INTO scrub VALUES (?, ?, ?, ?, ?, ?, ?)",
                     VALUES(text_value(path), INT(scrub->started), INT(scrub->ended),
                            INT(scrub->complete), INT(scrub->files), INT(scrub->bytes)));
}
