/* The verdict and the next steps; then the figures, behind labels that scripts look for. */
#include <stdio.h>

#include "tools/ctl/status.h"

#define BAR_WIDTH 20

static void print_name(const char *label, json_object *status, const char *key)
{
    AUTO_FREE char *name = json_name(status, key);

    if (name)
        printf("%-12s%s\n", label, quoted(name));
}

static void print_share(const char *label, json_object *status, const char *files,
                        const char *bytes)
{
    printf("%-12s%s, %s", label, format_files(json_int(status, files)).text,
           format_size((uint64_t)json_int(status, bytes)).text);
}

static void print_detail(const char *label, json_object *object, const char *files,
                         const char *bytes)
{
    printf("%-12s%-18s%s, %s\n", "", label, format_files(json_int(object, files)).text,
           format_size((uint64_t)json_int(object, bytes)).text);
}

static void print_verdict(json_object *status)
{
    json_object *steps = json_array(status, "next");

    printf("%s: %s.\n\n", verdict_title(status_verdict(status)), json_text(status, "reason"));
    for (size_t i = 0; i < json_length(steps); i++) {
        json_object *step = json_object_array_get_idx(steps, i);
        printf("%-12s%s:\n%-14s%s\n", i ? "Then" : "Next", json_text(step, "why"), "",
               json_text(step, "command"));
    }
    if (!json_length(steps))
        printf("%-12s%s\n", "Next", words_for_no_step(status));
}

static void print_progress(json_object *scrubs)
{
    for (size_t i = 0; i < json_length(scrubs); i++) {
        json_object *scrub = json_object_array_get_idx(scrubs, i);
        AUTO_FREE char *words = words_for_progress(scrub);
        int percent = (int)json_int(scrub, "percent");

        printf("%-12s", "Scrubbing");
        if (json_object_object_get(scrub, "percent"))
            printf("[%-*.*s] %d%%, ", BAR_WIDTH, percent * BAR_WIDTH / 100, "####################",
                   percent);
        puts(words);
    }
}

static void print_settings(json_object *status)
{
    checksum_set sums = checksum_names_from_json(json_array(status, "sums"));
    checksum_set digests = checksum_names_from_json(json_array(status, "digests"));
    int64_t lacking = json_int(status, "files_without_digests");

    printf("%-12s%s in segments of %s; outside=%s\n", "Sums", checksum_names(sums, ", ").text,
           format_size((uint64_t)json_int(status, "segment_size")).text,
           json_text(status, "outside"));
    if (json_int(status, "rules"))
        printf("%-12s%lld; crcfs-ctl rules lists them\n", "Rules",
               (long long)json_int(status, "rules"));
    if (digests)
        printf("%-12s%s; %s without%s\n", "Digests", checksum_names(digests, ", ").text,
               format_files(lacking).text, lacking ? ", until a scrub makes them" : "");
}

static void print_healing(json_object *status)
{
    long long percent = json_int(status, "parity"),
              lacking = json_int(status, "files_without_parity");
    long long healed = json_int(status, "healed");
    bool has_mirror = json_text(status, "mirror");

    printf("%-12s", "Parity");
    if (percent)
        printf("%lld%%, in %s; %s without%s\n", percent,
               format_size((uint64_t)json_int(status, "parity_bytes")).text,
               format_files(lacking).text, lacking ? ", until a scrub or the mount makes it" : "");
    else
        puts("none");
    if (percent && json_object_object_get(status, "with_parity_files"))
        print_detail("with parity", status, "with_parity_files", "with_parity_bytes");
    if (percent && json_int(status, "noparity_files"))
        print_detail("none, by rule", status, "noparity_files", "noparity_bytes");
    if (has_mirror)
        print_name("Mirror", status, "mirror");
    if (percent || has_mirror || healed)
        printf("%-12s%lld time%s; heal=%s\n", "Healed", healed, healed == 1 ? "" : "s",
               json_text(status, "heal"));
}

static void print_last_scrub(json_object *scrub)
{
    AUTO_FREE char *end = words_for_scrub_end(scrub);

    printf("%-12s", "Last scrub");
    if (!scrub)
        puts("never");
    else if (!json_text(scrub, "ended"))
        printf("began %s, and has not ended\n", json_text(scrub, "started"));
    else
        printf("%s, %s\n", json_text(scrub, "ended"), end);
}

static void print_comparison(json_object *figures)
{
    printf("%-12s%lld segments passed one sum and failed another\n", "Comparison",
           (long long)json_int(figures, "disagreements"));
    json_object_object_foreach(json_object_object_get(figures, "hashes"), name, hash) {
        int64_t bytes = json_int(hash, "bytes"), ns = json_int(hash, "nanoseconds");
        printf("  %-10s%s in %.3fs", name, format_size((uint64_t)bytes).text,
               (double)ns / NS_PER_S);
        if (bytes && ns)
            printf(", %.1f GB/s", (double)bytes / (double)ns);
        putchar('\n');
    }
}

static void print_coverage(json_object *status)
{
    json_object *ages = json_array(status, "verified_by_age");
    const char *oldest = json_text(status, "oldest_verified");

    print_share("Recorded", status, "files", "bytes");
    if (json_int(status, "ignored_files"))
        print_share("\nIgnored     ", status, "ignored_files", "ignored_bytes");
    print_share("\nSummed      ", status, "summed_files", "summed_bytes");
    print_share("\nVerified    ", status, "verified_files", "verified_bytes");
    printf("%s%s\n", oldest ? "; the oldest at " : "", oldest ? oldest : "");
    for (size_t i = 0; i < json_length(ages); i++) {
        json_object *group = json_object_array_get_idx(ages, i);
        if (json_int(group, "files"))
            print_detail(words_for_age(ages, i).text, group, "files", "bytes");
    }
    if (oldest && json_int(status, "unverified_files"))
        print_detail("not yet", status, "unverified_files", "unverified_bytes");
    if (oldest && json_int(status, "findings"))
        print_detail("with findings", status, "findings", "findings_bytes");
    printf("%-12s%s at the longest\n", "Unscrubbed",
           format_duration((uint64_t)json_int(status, "longest_wait")).text);
}

static void print_findings(struct session *session, json_object *status)
{
    json_object *named = json_array(status, "first_findings");
    long long findings = json_int(status, "findings");
    long long more = findings - (long long)json_length(named);

    printf("%-12s%lld%s\n", "Findings", findings,
           findings ? "; crcfs-ctl findings lists them" : "");
    for (size_t i = 0; i < json_length(named); i++) {
        json_object *file = json_object_array_get_idx(named, i);
        printf("%-12s", "");
        session_print_file(session, file);
        puts(words_after_finding(file));
    }
    if (named && more > 0)
        printf("%-12sand %lld more\n", "", more);
}

/* Two rows: the months' names, and what was found in each. */
static void print_months(json_object *months)
{
    printf("%-11s", "");
    for (size_t i = 0; i < json_length(months); i++)
        printf(" %4s", words_for_month(json_object_array_get_idx(months, i)).text);
    printf("\n%-11s", "");
    for (size_t i = 0; i < json_length(months); i++) {
        long long found = json_int(json_object_array_get_idx(months, i), "found");
        if (found)
            printf(" %4lld", found);
        else
            printf(" %4s", ".");
    }
    putchar('\n');
}

static void print_damage(json_object *disks)
{
    if (disks && !json_length(disks))
        printf("%-12snone found in 12 months\n", "Damage");
    for (size_t i = 0; i < json_length(disks); i++) {
        json_object *disk = json_object_array_get_idx(disks, i);
        AUTO_FREE char *name = words_for_disk(disk);
        AUTO_FREE char *words = words_for_damage(disk);

        printf("%-12son %s\n%-12s%s\n", "Damage", name, "", words);
        print_months(json_array(disk, "months"));
    }
}

static void print_backup(json_object *status)
{
    json_object *backup = json_object_object_get(status, "backup");
    AUTO_FREE char *file = json_name(backup, "file");

    if (!backup)
        printf("%-12s%s%s\n", "Backup", words_for_no_backup(status), words_after_backup(status));
    else
        printf("%-12sof the catalog, %s%s%s%s\n", "Backup", json_text(backup, "time"),
               file ? ": " : "", file ? quoted(file) : "", words_after_backup(status));
}

static void print_engine(json_object *status)
{
    printf("%-12s%s, with the %s kernel", "Engine", json_text(status, "engine"),
           json_text(status, "kernel"));
    if (json_flag(status, "mounted"))
        printf("; since mounting, %s on the CPU and %s on the GPU",
               format_size((uint64_t)json_int(status, "cpu_bytes")).text,
               format_size((uint64_t)json_int(status, "gpu_bytes")).text);
    putchar('\n');
    if (json_object_object_get(status, "compare"))
        print_comparison(json_object_object_get(status, "compare"));
}

void status_print(struct session *session, json_object *status)
{
    AUTO_FREE char *path = session_path(session, status);

    print_verdict(status);
    print_progress(json_array(status, "scrubs"));
    printf("\n%-12s%s\n", "Path", quoted(path));
    print_findings(session, status);
    print_coverage(status);
    print_last_scrub(json_object_object_get(status, "last_scrub"));
    print_healing(status);
    print_damage(json_array(status, "damage"));

    putchar('\n');
    print_name("Volume", status, "source");
    print_name("Catalog", status, "catalog");
    if (!status_is_outdated(status))
        print_backup(status);
    if (json_text(status, "mountpoint"))
        print_name("Mounted", status, "mountpoint");
    else /* a daemon names no path to a tool that can see only part of the volume */
        printf("%-12s%s\n", "Mounted", json_flag(status, "mounted") ? "yes" : "no");
    print_settings(status);
    print_engine(status);
}
