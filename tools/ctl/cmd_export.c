#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/jobs/manifest/lines.h"
#include "fs/jobs/manifest/manifest.h"
#include "fs/jobs/manifest/parts.h"
#include "fs/jobs/manifest/writing.h"
#include "tools/ctl/command.h"

#define HASHDEEP_DIGESTS (SUM_BIT(DIGEST_MD5) | SUM_BIT(DIGEST_SHA1) | SUM_BIT(DIGEST_SHA256))

enum {
    FORMAT = OPTION_OWN,
    SUM,
    PART_SIZE,
    ETAG,
};

struct exporter {
    const struct format *format;
    struct checksum_list columns;
    checksum_set kept; /* by the volume */
    bool begun, incomplete;
    int64_t lacking; /* files */
};

/* A file's event, taken apart. */
struct row {
    json_object *event;
    char *path;
    struct fixity fixity;
};

struct format {
    const char *name;
    checksum_set allowed;
    bool has_one_column, is_report; /* a report has every file, whatever it lacks */
    void (*begin)(const struct exporter *e);
    const char *(*print)(const struct exporter *e,
                         const struct row *row); /* NULL, or why it cannot */
};

/* ---- The formats ---- */

static void begin_sfv(const struct exporter *e)
{
    (void)e;
    puts(SFV_SIGNATURE);
}

static const char *print_sfv(const struct exporter *e, const struct row *row)
{
    AUTO_FREE char *name = sfv_name(row->path);

    (void)e;
    if (name)
        printf("%s %08X\n", name,
               (unsigned)checksums_to_sums(&row->fixity.sums).sums.value[SUM_CRC32]);
    return name ? NULL : "SFV cannot hold this name";
}

static const char *print_lines(const struct exporter *e, const struct row *row)
{
    AUTO_FREE char *name = unmistakable_name(row->path);

    write_sums(stdout, &(struct line_style){e->columns, .tag = !e->format->has_one_column},
               &row->fixity.sums, name);
    return NULL;
}

static void print_names(const struct exporter *e)
{
    for (size_t i = 0; i < e->columns.count; i++)
        printf("%s,", checksum_name(e->columns.ids[i]));
}

static void print_values(const struct exporter *e, const struct checksums *sums)
{
    for (const checksum_id *id = e->columns.ids; id < e->columns.ids + e->columns.count; id++)
        printf("%s,", sums->known & SUM_BIT(*id) ? checksum_hex(sums, *id).text : "");
}

static void begin_hashdeep(const struct exporter *e)
{
    fputs("%%%% HASHDEEP-1.0\n%%%% size,", stdout);
    print_names(e);
    puts("filename");
}

static const char *print_hashdeep(const struct exporter *e, const struct row *row)
{
    AUTO_FREE char *name = hashdeep_name(row->path);

    if (!name || !row->fixity.has_size)
        return name ? "its true size is not known" : "hashdeep cannot hold this name";
    printf("%llu,", (unsigned long long)row->fixity.size);
    print_values(e, &row->fixity.sums);
    puts(name);
    return NULL;
}

/* Without the byte-order mark, Excel does not take it for UTF-8. */
static void begin_csv(const struct exporter *e)
{
    fputs(UTF8_BOM "path,size,", stdout);
    print_names(e);
    fputs("recorded,verified,state\r\n", stdout);
}

static const char *print_csv(const struct exporter *e, const struct row *row)
{
    const char *recorded = json_text(row->event, "recorded");
    const char *verified = json_text(row->event, "verified");
    AUTO_FREE char *name = csv_name(row->path);

    printf("%s,", name);
    if (row->fixity.has_size)
        printf("%llu", (unsigned long long)row->fixity.size);
    putchar(',');
    print_values(e, &row->fixity.sums);
    printf("%s,%s,%s\r\n", recorded ? recorded : "", verified ? verified : "",
           json_text(row->event, "state"));
    return NULL;
}

static const struct format formats[] = {
    {"sfv", SUM_BIT(SUM_CRC32), true, false, begin_sfv, print_sfv},
    {"json"},
    {"sum", CHECKSUMS_ALL, true, false, NULL, print_lines},
    {"tag", CHECKSUMS_ALL, false, false, NULL, print_lines},
    {"hashdeep", HASHDEEP_DIGESTS, false, false, begin_hashdeep, print_hashdeep},
    {"csv", CHECKSUMS_ALL, false, true, begin_csv, print_csv},
};

static const struct format *find_format(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (!strcmp(name, formats[i].name))
            return &formats[i];
    cli_usage_error("--format: %s is not sfv, json, sum, tag, hashdeep or csv", quoted(name));
}

/* ---- Printing ---- */

/* A manifest gets the volume's digests, or failing those the first sum that the format has. */
static void choose_columns(struct exporter *e)
{
    const struct format *format = e->format;
    checksum_set set = e->kept & format->allowed & (format->is_report ? ~0U : DIGESTS_ALL);

    if (!set || format->has_one_column)
        set = SUM_BIT(__builtin_ctz(set ? set : format->allowed));
    for_each_checksum(id, set)
        checksum_list_add(&e->columns, id);
}

static bool take_volume(struct session *session, json_object *event)
{
    struct exporter *e = session->context;
    bool is_volume = !strcmp(json_text(event, "type"), "volume");

    if (is_volume)
        e->kept = checksum_names_from_json(json_array(event, "checksums"));
    return is_volume;
}

/* No scrub gives a sum to a file that has a finding. */
static void note_lacking(struct exporter *e, const struct row *row)
{
    if (!json_text(row->event, "state")) {
        e->lacking++;
        return;
    }
    log_error("%s: left out, as it has no %s until it is repaired or accepted", quoted(row->path),
              checksum_names(e->columns.set & ~row->fixity.sums.known, " or ").text);
    e->incomplete = true;
}

static void print(struct session *session, json_object *event)
{
    struct exporter *e = session->context;
    AUTO_FREE char *path = json_name(event, "path");
    struct row row = {event, path};
    struct error error;

    if (!e->columns.count)
        choose_columns(e);
    if (fixity_from_json(event, &row.fixity, &error) ||
        (e->columns.set & ~row.fixity.sums.known && !e->format->is_report)) {
        note_lacking(e, &row);
        return;
    }
    if (!e->begun && e->format->begin)
        e->format->begin(e);
    e->begun = true;

    const char *why_not = e->format->print(e, &row);
    if (why_not)
        log_error("%s: left out, as %s; use --format json", quoted(path), why_not);
    e->incomplete |= why_not != NULL;
}

static void tell_lacking(const struct exporter *e)
{
    checksum_set unkept = e->columns.set & ~e->kept, all = e->kept | e->columns.set;
    bool is_digest = unkept & DIGESTS_ALL;
    AUTO_FREE char *advice =
        unkept & (SUMS_CRC | DIGESTS_OF_VOLUMES)
            ? xasprintf(
                  "give the volume %s=%s with crcfs-ctl set, run crcfs-verify, and export again",
                  is_digest ? "digests" : "sums",
                  checksum_names(all & (is_digest ? DIGESTS_OF_VOLUMES : SUMS_CRC), ":").text)
            : xstrdup(unkept ? "no volume keeps that for every file"
                             : "run crcfs-verify, and export again");

    log_error("left out %s for want of %s; %s", format_files(e->lacking).text,
              checksum_names(e->columns.set, " or ").text, advice);
}

/* ---- The command ---- */

static void take_option(struct session *session, int option, const char *value)
{
    if (option == PART_SIZE) {
        uint64_t size = cli_size("--part-size", value);
        if (!size)
            cli_usage_error("--part-size: cannot be 0");
        json_set_int(session->request, "part_size", (int64_t)size);
    } else if (option == ETAG) {
        json_set_bool(session->request, "etag", true);
    } else if (option == SUM) {
        json_set_text(session->request, "sum", value);
    } else {
        json_set_text(session->request, "format", value);
        session->json = !find_format(value)->print;
    }
}

/* Other stores take other sizes. An ETag, though, is asked for only with S3 in mind. */
static void check_parts(const struct session *session)
{
    uint64_t size = (uint64_t)json_int(session->request, "part_size");
    bool is_for_s3 = json_flag(session->request, "etag");

    if (is_for_s3 && !size)
        cli_usage_error("--etag needs --part-size; the ETag of an upload in one piece is its md5");
    if (size && !session->json)
        cli_usage_error("--part-size needs --format json");
    if (size && (size < S3_MIN_PART || size > S3_MAX_PART))
        (is_for_s3 ? cli_usage_error : log_error)(
            "--part-size: S3 takes parts of 5 MiB to 5 GiB, and would refuse those of %s",
            format_size(size).text);
}

static void choose_format(struct session *session, struct exporter *e)
{
    const char *name = json_text(session->request, "format");
    const char *sums = json_text(session->request, "sum");

    e->format = find_format(session->json ? "json" : name ? name : sums ? "sum" : "sfv");
    if (sums && session->json)
        cli_usage_error("--sum cannot go with JSON, which has every sum that is known");
    if (sums)
        cli_checksums("--sum", sums, e->format->allowed, &e->columns);
    if (e->format->has_one_column && e->columns.count > 1)
        cli_usage_error("--format %s holds one sum; tag, hashdeep and csv hold several",
                        e->format->name);
    json_set_bool(session->request, "announce", !session->json);
    json_set_bool(session->request, "report", e->format->is_report);
}

/* A manifest that is being written into the tree must not list itself. */
static void skip_own_output(struct session *session)
{
    AUTO_FREE char *output = realpath(fd_path(STDOUT_FILENO).text, NULL);
    struct location location;
    struct error error;
    struct stat st;

    if (!output || stat(output, &st) < 0 || !S_ISREG(st.st_mode) ||
        location_find(output, &(struct volume_options){0}, &location, &error))
        return;
    json_set_name(session->request, "skip", location.path);
    json_set_int(session->request, "skip_inode", (int64_t)st.st_ino);
    location_clear(&location);
}

static int run(struct session *session, char **args, int count)
{
    struct exporter e = {0};

    check_parts(session);
    choose_format(session, &e);
    session->context = &e;
    session->intercept = take_volume;
    skip_own_output(session);

    int status = session_run(session, args, count);
    if (e.lacking)
        tell_lacking(&e);
    return status | (e.incomplete || e.lacking ? EXIT_TROUBLE : 0);
}

const struct command cmd_export = {
    .name = "export",
    .arguments = "PATH",
    .summary = "Print a manifest of the recorded sums, with names relative to PATH.",
    .options_help =
        "      --format FORMAT   sfv (the default), json, sum (as sha256sum), tag (as BSD),\n"
        "                        hashdeep, or csv (a fixity report)\n"
        "      --sum SUM[,SUM]   which sums or digests; by default the volume's digests\n"
        "      --part-size SIZE  with json: add the sums of a multipart upload\n"
        "      --etag            with that: add its MD5s and S3's ETag, by reading each file\n",
    .shorts = "h",
    .longs = (const struct option[]){{"format", required_argument, NULL, FORMAT},
                                     {"sum", required_argument, NULL, SUM},
                                     {"part-size", required_argument, NULL, PART_SIZE},
                                     {"etag", no_argument, NULL, ETAG},
                                     COMMON_OPTIONS},
    .take_option = take_option,
    .print = print,
    .run = run,
    .argument_count = 1,
};
