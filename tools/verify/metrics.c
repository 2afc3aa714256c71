#include "tools/verify/metrics.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/volume/volume.h"

static const struct {
    const char *key, *name, *help;
} of_paths[] = {
    {"findings", "crcfs_findings", "Open findings."},
    {"unverifiable", "crcfs_unverifiable_files", "Files whose record in the catalog is damaged."},
    {"files", "crcfs_files", "Files that have a record."},
    {"bytes", "crcfs_size_bytes", "The size of those files."},
    {"verified_bytes", "crcfs_verified_bytes", "The size of those that have been verified."},
    {"longest_wait", "crcfs_longest_wait_seconds", "The longest that a file has gone unverified."},
    {"parity_bytes", "crcfs_parity_bytes", "The space that their parity takes."},
    {"files_without_parity", "crcfs_files_without_parity", "Files that lack current parity."},
    {"healed", "crcfs_healed", "Healings in the history, by reads and by scrubs."},
};

struct page {
    FILE *out;
    const char *scrub; /* labels every series, so that the files of several scrubs do not clash */
    const char *name;  /* of the metric in hand */
};

static void put_label(FILE *out, const char *name, const char *value)
{
    fprintf(out, "%s=\"", name);
    for (size_t length; *value; value += MAX(length, 1)) {
        length = utf8_sequence(value);
        if (!length)
            fprintf(out, "\\\\x%02x", (unsigned char)*value);
        else if (strchr("\\\"\n", *value))
            fprintf(out, "\\%c", *value == '\n' ? 'n' : *value);
        else
            fwrite(value, 1, length, out);
    }
    fputc('"', out);
}

static void begin_metric(struct page *page, const char *name, const char *help)
{
    page->name = name;
    fprintf(page->out, "# HELP %s %s\n# TYPE %s gauge\n", name, help, name);
}

/* `label` may be NULL. */
static void put_sample(const struct page *page, const char *label, const char *text, double value)
{
    fprintf(page->out, "%s{", page->name);
    put_label(page->out, "scrub", page->scrub);
    if (label) {
        fputc(',', page->out);
        put_label(page->out, label, text);
    }
    fprintf(page->out, "} %.16g\n", value);
}

static void put_gauge(struct page *page, const char *name, const char *help, double value)
{
    begin_metric(page, name, help);
    put_sample(page, NULL, NULL, value);
}

static void put_metrics(struct page *page, const struct metrics *metrics)
{
    json_object *summary = metrics->summary;
    int64_t now = realtime_ns() / NS_PER_S;

    put_gauge(page, "crcfs_scrub_exit_status",
              "0 clean, 1 open findings, 2 could not check, 3 both.", metrics->status);
    put_gauge(page, "crcfs_scrub_end_timestamp_seconds", "When the scrub ended.", (double)now);
    put_gauge(page, "crcfs_scrub_duration_seconds", "How long it took.", metrics->seconds);
    put_gauge(page, "crcfs_scrub_complete", "1 if it reached every file that was due.",
              json_flag(summary, "complete"));
    put_gauge(page, "crcfs_scrub_checked_bytes", "What it checked.",
              (double)json_int(summary, "bytes"));
    begin_metric(page, "crcfs_scrub_files", "The files that it reported, by state.");
    for (enum state state = 0; state < STATE_COUNT; state++)
        put_sample(page, "state", state_name(state), (double)json_int(summary, state_name(state)));

    for (size_t i = 0; i < ARRAY_SIZE(of_paths); i++) {
        begin_metric(page, of_paths[i].name, of_paths[i].help);
        json_object_object_foreach(metrics->statuses, path, status) {
            put_sample(page, "path", path, (double)json_int(status, of_paths[i].key));
        }
    }
}

static int fail_on(const char *file, int err, struct error *error)
{
    return fail(error, err, "--metrics: cannot replace %s: %s", quoted(file), error_text(err));
}

int metrics_check(const char *file, struct error *error)
{
    AUTO_FREE char *dir = path_directory(file);
    struct stat st;

    if (!*basename(file) || (!stat(file, &st) && !S_ISREG(st.st_mode)))
        return fail(error, -EINVAL, "--metrics: %s must be a plain file", quoted(file));
    return access(dir, W_OK) < 0 ? fail_on(file, -errno, error) : 0;
}

int metrics_write(const char *file, const struct metrics *metrics, struct error *error)
{
    AUTO_FREE char *draft = xasprintf("%s.XXXXXX", file); /* the collector reads only *.prom */
    AUTO_FREE char *scrub = xstrdup(basename(file));
    char *extension = strrchr(scrub, '.');
    int fd = mkostemp(draft, O_CLOEXEC);

    if (fd < 0)
        return fail_on(file, -errno, error);
    if (extension && extension > scrub)
        *extension = '\0';

    struct page page = {fdopen(fd, "w"), scrub};
    if (page.out)
        put_metrics(&page, metrics);
    bool done = page.out && !fflush(page.out) && !ferror(page.out) && !fchmod(fd, 0644) &&
                !fsync(fd) && !rename(draft, file);
    int err = done ? 0 : fail_on(file, -errno, error);
    if (!done)
        unlink(draft);
    if (page.out)
        fclose(page.out);
    else
        close(fd);
    return err;
}
