#include <stdio.h>

#include "tools/ctl/command.h"

static void take_option(struct session *session, int option, const char *value)
{
    (void)option;
    json_set_int(session->request, "max_age", (int64_t)cli_duration("--max-age", value));
}

static void print_name(const char *label, json_object *status, const char *key)
{
    AUTO_FREE char *name = json_name(status, key);

    printf("%-12s%s\n", label, name ? quoted(name) : "no");
}

static void print_share(const char *label, json_object *status, const char *files,
                        const char *bytes)
{
    printf("%-12s%s, %s", label, format_files(json_int(status, files)).text,
           format_size((uint64_t)json_int(status, bytes)).text);
}

static void print_settings(json_object *status)
{
    checksum_set sums = checksum_names_from_json(json_array(status, "sums"));
    checksum_set digests = checksum_names_from_json(json_array(status, "digests"));
    int64_t lacking = json_int(status, "files_without_digests");

    printf("%-12s%s in segments of %s; outside=%s\n", "Sums", checksum_names(sums, ", ").text,
           format_size((uint64_t)json_int(status, "segment_size")).text,
           json_text(status, "outside"));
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
    if (has_mirror)
        print_name("Mirror", status, "mirror");
    if (percent || has_mirror || healed)
        printf("%-12s%lld time%s; heal=%s\n", "Healed", healed, healed == 1 ? "" : "s",
               json_text(status, "heal"));
}

static void print_last_scrub(json_object *scrub)
{
    printf("%-12s", "Last scrub");
    if (!scrub)
        puts("never");
    else if (!json_text(scrub, "ended"))
        printf("began %s, and has not ended\n", json_text(scrub, "started"));
    else
        printf("%s, %s: %s, %s\n", json_text(scrub, "ended"),
               json_flag(scrub, "complete") ? "complete" : "stopped early",
               format_files(json_int(scrub, "files")).text,
               format_size((uint64_t)json_int(scrub, "bytes")).text);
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

static void print(struct session *session, json_object *status)
{
    AUTO_FREE char *path = session_path(session, status);
    const char *oldest = json_text(status, "oldest_verified");
    long long findings = json_int(status, "findings");

    printf("%-12s%s\n", "Path", quoted(path));
    print_name("Volume", status, "source");
    print_name("Catalog", status, "catalog");
    print_name("Mounted", status, "mountpoint");
    print_settings(status);
    print_share("Recorded", status, "files", "bytes");
    print_share("\nSummed      ", status, "summed_files", "summed_bytes");
    print_share("\nVerified    ", status, "verified_files", "verified_bytes");
    printf("%s%s\n", oldest ? "; the oldest at " : "", oldest ? oldest : "");
    printf("%-12s%s at the longest\n", "Unscrubbed",
           format_duration((uint64_t)json_int(status, "longest_wait")).text);
    print_last_scrub(json_object_object_get(status, "last_scrub"));
    print_healing(status);
    printf("%-12s%lld%s\n", "Findings", findings,
           findings ? "; crcfs-ctl findings lists them" : "");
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

const struct command cmd_status = {
    .name = "status",
    .arguments = "PATH...",
    .summary = "Show what the catalog covers, when it was last scrubbed, and the findings.",
    .options_help = "      --max-age TIME    exit 2 if a file has waited longer for a scrub\n",
    .shorts = "h",
    .longs =
        (const struct option[]){{"max-age", required_argument, NULL, OPTION_OWN}, COMMON_OPTIONS},
    .take_option = take_option,
    .print = print,
};
