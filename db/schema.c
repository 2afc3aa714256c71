/* The tables and views. docs/format.md explains each column. */
#include "common/text.h"
#include "db/query.h"
#include "db/rows.h"

#define APPLICATION_ID 0x43524346 /* "CRCF" */

/* No crcfs will ever have a format above this, so such a number has rotted. */
#define FORMAT_LIMIT 255

_Static_assert(CHUNK_SEGMENTS == 128, "segment_sums spells this out");

/* A JSON array of `count` items, for json_each() to count over in any build of SQLite. */
#define SERIES(count) \
    "json_each('[' || substr(replace(hex(zeroblob(" count ")), '00', ',0'), 2) || ']')"
#define SEGMENT_COUNT "((r.size + v.segment_size - 1) / v.segment_size)"
#define EACH_CHUNK SERIES("(" SEGMENT_COUNT " + 127) / 128")
#define EACH_SEGMENT_OF_CHUNK SERIES("min(128, " SEGMENT_COUNT " - n.key * 128)")

/* Whether chunk n.key is in b.value, a range of `blank` as JSON. */
#define IN_RANGE_BY_JSON \
    "n.key\n      BETWEEN json_extract(b.value, '$[0]') AND json_extract(b.value, '$[1]') - 1"

/* The same where trusted_schema is off, and a view may not call json_extract(). */
#define IN_RANGE_BY_TEXT                             \
    "n.key >= CAST(substr(b.value, 2) AS INTEGER)\n" \
    "      AND n.key < CAST(substr(b.value, instr(b.value, ',') + 1) AS INTEGER)"

#define SEGMENT_SUMS(in_range)                                                                 \
    "CREATE VIEW segment_sums(path, segment, crc32) AS\n"                                      \
    "  SELECT f.path, n.key * 128 + s.key, CASE\n"                                             \
    "    WHEN n.key * 128 + s.key = r.size / v.segment_size\n"                                 \
    "      THEN nullif(lower(hex(substr(r.tail, 2, 4))), '')\n"                                \
    "    WHEN c.length IS NULL AND EXISTS (SELECT 1 FROM json_each(r.blank) b WHERE " in_range \
    ")\n"                                                                                      \
    "      THEN NULL\n"                                                                        \
    "    WHEN c.length IS NULL OR s.key >= c.length THEN v.zero_crc32\n"                       \
    "    WHEN substr(c.known, s.key + 1, 1) = x'00' THEN NULL\n"                               \
    "    ELSE nullif(lower(hex(substr(c.sums, 2 + 4 * s.key, 4))), '') END\n"                  \
    "  FROM file_record f CROSS JOIN record r ON r.id = f.record CROSS JOIN volume v\n"        \
    "  CROSS JOIN " EACH_CHUNK " n\n"                                                          \
    "  LEFT JOIN chunk c ON c.record = r.id AND c.number = n.key\n"                            \
    "  CROSS JOIN " EACH_SEGMENT_OF_CHUNK " s;\n"

/*
 * For blobs as packed.h has them. A value is there if the `set` has its `bit`, and those of the
 * lower bits come before it.
 */
#define SET_OF(blob) "unicode(CAST(substr(" blob ", 1, 1) AS TEXT))"
#define PACKED(blob, set, bit, start, bytes)                                                \
    "\n    CASE WHEN " set " & " #bit " THEN lower(hex(substr(" blob ", " start ", " #bytes \
    "))) END"

#define SUM(bit, start, bytes) PACKED("total", "s", bit, start, bytes)
#define AT_CRC32C "2 + 4 * (s & 1)"
#define AT_CRC64NVME AT_CRC32C " + 2 * (s & 2)"
#define AT_XXH3 AT_CRC32C " + 2 * (s & 6)"

#define DIGEST(bit, start, bytes) PACKED("digests", "d", bit, start, bytes)
#define AT_SHA512 "2 + 32 * (d & 1)"
#define AT_SHA1 "2 + 32 * (d & 3)"
#define AT_MD5 AT_SHA1 " + 5 * (d & 4)"
#define AT_SHA224 AT_MD5 " + 2 * (d & 8)"
#define AT_SHA384 AT_SHA224 " + 7 * (d & 16) / 4"

#define AS_TIME(seconds) "strftime('%Y-%m-%dT%H:%M:%SZ', nullif(" seconds ", 0), 'unixepoch')"

/* Step N takes a catalog from format N to format N + 1. A released step never changes. */
static const char *const steps[CATALOG_FORMAT] = {
    "CREATE TABLE volume(one INTEGER PRIMARY KEY, id, segment_size, zero_crc32, sums, adopt,\n"
    "  generation, marker_inode, marker_birth, durable_below, source, location, chk);\n"
    "CREATE TABLE comparison(one INTEGER PRIMARY KEY, disagreements, crc32_bytes, crc32_ns,\n"
    "  crc32c_bytes, crc32c_ns, crc64nvme_bytes, crc64nvme_ns, xxh3_bytes, xxh3_ns, chk);\n"
    "CREATE TABLE record(id INTEGER PRIMARY KEY, inode, birth, generation, flags,\n"
    "  size, mtime, ctime, mode, uid, gid, total, tail, blank, chunk_count,\n"
    "  verified, attempted, resume, begun, chk);\n"
    "CREATE INDEX record_by_inode ON record(inode);\n"
    "CREATE TABLE entry(parent INTEGER, name TEXT, record INTEGER, chk,\n"
    "  PRIMARY KEY(parent, name)) WITHOUT ROWID;\n"
    "CREATE INDEX entry_by_record ON entry(record);\n"
    "CREATE TABLE chunk(record INTEGER, number INTEGER, length, known, sums, chk,\n"
    "  UNIQUE(record, number));\n"
    "CREATE TABLE orphan(record INTEGER PRIMARY KEY, chk);\n"
    "CREATE TABLE finding(record INTEGER PRIMARY KEY, state, ranges, first_seen,\n"
    "  last_verified, chk);\n"
    "CREATE TABLE history(serial INTEGER PRIMARY KEY, state, ranges, first_seen,\n"
    "  last_verified, path, reason, closed, chk);\n"
    "CREATE TABLE intent(serial INTEGER PRIMARY KEY, kind, flags, record, start, stop,\n"
    "  name, path, chk);\n"
    "CREATE TABLE scrub(path TEXT PRIMARY KEY, started, ended, complete, files, bytes, chk)\n"
    "  WITHOUT ROWID;\n"

    /* CROSS JOIN fixes the order: a test of the path comes before any lookup of a record. */
    "CREATE VIEW file_record(path, record) AS\n"
    "  WITH RECURSIVE dir(id, path) AS (\n"
    "    SELECT 1, '' UNION ALL\n"
    "    SELECT e.record, dir.path || e.name FROM dir CROSS JOIN entry e ON e.parent = dir.id\n"
    "    WHERE substr(e.name, -1) = '/')\n"
    "  SELECT dir.path || e.name, e.record FROM dir CROSS JOIN entry e ON e.parent = dir.id\n"
    "  WHERE substr(e.name, -1) <> '/';\n"
    "CREATE VIEW file_sums(path, size, crc32) AS\n"
    "  SELECT f.path, r.size, nullif(lower(hex(substr(r.total, 2, 4))), '')\n"
    "  FROM file_record f CROSS JOIN record r ON r.id = f.record;\n" SEGMENT_SUMS(IN_RANGE_BY_JSON),

    "CREATE TABLE era(first INTEGER PRIMARY KEY, salt, chk);\n"
    "CREATE TABLE number(record INTEGER PRIMARY KEY, number INTEGER UNIQUE, chk);\n"
    "CREATE TABLE vanished(parent INTEGER, name TEXT, record, since, chk,\n"
    "  PRIMARY KEY(parent, name)) WITHOUT ROWID;\n"
    "DROP VIEW IF EXISTS segment_sums;\n" SEGMENT_SUMS(IN_RANGE_BY_TEXT),

    "CREATE TABLE healing(one INTEGER PRIMARY KEY, parity, heal, parity_dir, parity_disk, mirror,\n"
    "  chk);\n"
    "CREATE TABLE stripe(record INTEGER, number INTEGER, size, sums, blocks, percent,\n"
    "  pack, start, length, crc, chk, PRIMARY KEY(record, number)) WITHOUT ROWID;\n"
    "CREATE INDEX stripe_by_pack ON stripe(pack, start, length);\n"
    "CREATE TABLE scar(record INTEGER, start INTEGER, crcs, chk, UNIQUE(record, start));\n"
    "CREATE TABLE due(record INTEGER PRIMARY KEY, since, chk);\n",

    // clang-format off
    "ALTER TABLE record ADD COLUMN recorded;\n"
    "ALTER TABLE record ADD COLUMN origin;\n"
    "ALTER TABLE record ADD COLUMN digests;\n"
    "ALTER TABLE history ADD COLUMN record;\n"
    "ALTER TABLE history ADD COLUMN sums_before;\n"
    "ALTER TABLE history ADD COLUMN sums_after;\n"
    "ALTER TABLE history ADD COLUMN partial;\n"
    "CREATE TABLE scrub_log(started INTEGER PRIMARY KEY, ended, complete, files, bytes, path,\n"
    "  selective, deep, findings, healed, undigested, chk);\n"
    "DROP VIEW IF EXISTS file_sums;\n"
    "CREATE VIEW file_sums(path, size, crc32) AS\n"
    "  SELECT f.path, r.size," PACKED("total", SET_OF("total"), 1, "2", 4) "\n"
    "  FROM file_record f CROSS JOIN record r ON r.id = f.record;\n"
    "CREATE VIEW file_fixity(path, size, crc32, crc32c, crc64nvme, xxh3,\n"
    "  sha256, sha512, sha1, md5, sha224, sha384, recorded, verified) AS\n"
    "  SELECT path, size,"
         SUM(1, "2", 4) ","
         SUM(2, AT_CRC32C, 4) ","
         SUM(4, AT_CRC64NVME, 8) ","
         SUM(8, AT_XXH3, 8) ","
         DIGEST(1, "2", 32) ","
         DIGEST(2, AT_SHA512, 64) ","
         DIGEST(4, AT_SHA1, 20) ","
         DIGEST(8, AT_MD5, 16) ","
         DIGEST(16, AT_SHA224, 28) ","
         DIGEST(32, AT_SHA384, 48) ",\n"
    "    " AS_TIME("recorded") ",\n"
    "    " AS_TIME("verified * is_current") "\n"
    "  FROM (SELECT f.path, r.*, r.generation = v.generation AS is_current,\n"
    "    " SET_OF("total") " AS s, " SET_OF("digests") " AS d\n"
    "    FROM file_record f CROSS JOIN record r ON r.id = f.record CROSS JOIN volume v);\n",
    // clang-format on

    "CREATE TABLE timeline(one INTEGER PRIMARY KEY, commits, time, chk);\n"
    "CREATE TABLE rewind(one INTEGER PRIMARY KEY, back_to, restored, chk);\n"
    "CREATE TABLE backup_settings(one INTEGER PRIMARY KEY, count, dir, disk, chk);\n"
    "CREATE TABLE rules(one INTEGER PRIMARY KEY, text, chk);\n"
    "CREATE TABLE incident(day INTEGER, disk TEXT, device, found, healed, latest, chk,\n"
    "  PRIMARY KEY(day, disk)) WITHOUT ROWID;\n"
    "CREATE TABLE round(path TEXT PRIMARY KEY, started, unrecorded, chk) WITHOUT ROWID;\n",
};

/* The steps commit together, so a catalog that has no room for them stays as it was. */
static int upgrade(struct catalog *catalog, int64_t format, struct error *clash)
{
    AUTO_FREE char *sql = xasprintf("BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d;",
                                    APPLICATION_ID, CATALOG_FORMAT);
    int err;

    if (format == CATALOG_FORMAT)
        return 0;
    do {
        err = query_script(catalog, sql);
        for (int64_t step = format; step < CATALOG_FORMAT && !err; step++)
            err = query_script(catalog, steps[step]);
        if (err == -ECATALOG && strstr(sqlite3_errmsg(catalog->db), "already"))
            fail(clash, err, "%s", sqlite3_errmsg(catalog->db));
        if (!err)
            err = transaction_commit_reserved(catalog);
        if (err)
            query_script(catalog, "ROLLBACK");
    } while (err == -ENOSPC && ballast_release(&catalog->ballast));
    return err;
}

int schema_prepare(struct catalog *catalog, bool create, const char *label, struct error *error)
{
    int64_t application = 0, format = 0, tables = 0;
    struct error clash = {""};
    int err = query_number(catalog, "PRAGMA application_id", NO_VALUES, &application);

    if (!err)
        err = query_number(catalog, "PRAGMA user_version", NO_VALUES, &format);
    if (!err)
        err = query_number(catalog, "SELECT count(*) FROM sqlite_schema", NO_VALUES, &tables);
    if (!err && !(create && tables == 0 && format == 0)) {
        if (application != APPLICATION_ID || format < 1 || format > FORMAT_LIMIT)
            return fail(error, -ECATALOG, "%s: not a crcfs catalog, or a damaged one",
                        quoted(label));
        if (format > CATALOG_FORMAT)
            return fail(error, -EPROTO,
                        "%s: the catalog has format %lld, from a newer crcfs; this one reads up "
                        "to format %d, so upgrade it",
                        quoted(label), (long long)format, CATALOG_FORMAT);
    }
    if (!err)
        err = upgrade(catalog, format, &clash);
    if (*clash.text) /* a flipped bit in the format's number looks the same */
        return fail(error, err,
                    "%s: cannot be upgraded, as %s. If you added that, drop it with sqlite3; if "
                    "not, the catalog is damaged",
                    quoted(label), clash.text);
    return err ? fail(error, err, "%s: %s", quoted(label), error_text(err)) : 0;
}
