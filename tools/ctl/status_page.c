/*
 * The status as a page. Every string of the event goes through page_text() or page_name(), since a
 * file's name may hold markup, and the event may come from another user's daemon.
 */
#include <ctype.h>
#include <stdio.h>

#include "tools/ctl/page.h"
#include "tools/ctl/status.h"

#define MAX_AGES 5
#define MAX_MONTHS 12

static const char *const icons[] = {
    [VERDICT_SAFE] = "&#10003;", [VERDICT_PENDING] = "&#8230;", [VERDICT_WATCH] = "!",
    [VERDICT_UNKNOWN] = "?",     [VERDICT_FINDINGS] = "&#215;",
};

static void put_name_of(json_object *object, const char *key)
{
    AUTO_FREE char *name = json_name(object, key);

    page_name(name);
}

static void put_time(const char *time)
{
    char day[11], minute[6];

    if (time && sscanf(time, "%10[-0-9]T%5[:0-9]", day, minute) == 2)
        printf("<time>%s %s UTC</time>", day, minute);
}

static void put_capitalized(const char *words)
{
    AUTO_FREE char *copy = xstrdup(words);

    *copy = (char)toupper((unsigned char)*copy);
    page_text(copy);
}

static void begin_card(const char *id, const char *heading)
{
    printf("<section class=\"card\" data-part=\"%s\">\n<h2>%s</h2>\n", id, heading);
}

static void end_card(void)
{
    puts("</section>");
}

static void put_verdict(enum verdict verdict, const char *reason)
{
    printf("<header class=\"card hero %s\">\n<span class=\"icon\" aria-hidden=\"true\">%s</span>\n"
           "<div><h1>%s</h1>\n<p>",
           verdict_name(verdict), icons[verdict], verdict_title(verdict));
    put_capitalized(reason);
    puts(".</p></div>\n</header>");
}

static void put_steps(json_object *status)
{
    json_object *steps = json_array(status, "next");

    begin_card("next", "What to do next");
    if (!json_length(steps))
        printf("<p>%s.</p>\n", words_for_no_step(status));
    else
        puts(json_length(steps) > 1 ? "<ol>" : "<ol style=\"list-style:none;padding:0\">");
    for (size_t i = 0; i < json_length(steps); i++) {
        json_object *step = json_object_array_get_idx(steps, i);
        fputs("<li>", stdout);
        page_text(json_text(step, "why"));
        fputs(".\n<pre>", stdout);
        page_text(json_text(step, "command"));
        puts("</pre></li>");
    }
    if (json_length(steps))
        puts("</ol>");
    end_card();
}

static void put_progress(json_object *scrub)
{
    AUTO_FREE char *words = words_for_progress(scrub);
    int percent = (int)json_int(scrub, "percent");
    bool has_percent = json_object_object_get(scrub, "percent");
    AUTO_FREE char *heading = has_percent ? xasprintf("Scrubbing: %d%%", percent) : NULL;

    begin_card("scrub", heading ? heading : "Scrubbing");
    if (has_percent)
        page_progress(percent);
    printf("<p class=\"legend\">%s. <span class=\"soft\">It began at ", words);
    put_time(json_text(scrub, "started"));
    puts(".</span></p>");
    end_card();
}

/* ---- Figures ---- */

static void put_tile(const char *label, const char *figure, const char *note, bool alarms)
{
    printf("<div class=\"card\"><span class=\"soft\">%s</span> <b%s>%s</b> "
           "<span class=\"soft\">%s</span></div>\n",
           label, alarms ? " class=\"alarm\"" : "", figure, note);
}

/* By bytes, and rounded down: it is 100% only if no file is left out. */
static void put_share_tile(const char *label, const struct slice *part, const struct slice *whole)
{
    double share = whole->bytes ? (double)part->bytes / (double)whole->bytes : 0;
    int percent = part->files && part->files == whole->files ? 100 : MIN((int)(share * 100), 99);
    AUTO_FREE char *figure = xasprintf("%d%%", percent);
    AUTO_FREE char *note =
        xasprintf("%lld of %s", (long long)part->files, format_files(whole->files).text);

    put_tile(label, figure, note, false);
}

static struct slice slice_of(json_object *object, const char *prefix, const char *colour,
                             const char *label)
{
    AUTO_FREE char *files = xasprintf("%sfiles", prefix);
    AUTO_FREE char *bytes = xasprintf("%sbytes", prefix);

    return (struct slice){colour, label, json_int(object, files), json_int(object, bytes)};
}

static struct slice without(struct slice whole, struct slice part)
{
    return (struct slice){whole.colour, whole.label, whole.files - part.files,
                          whole.bytes - part.bytes};
}

static struct slice findings_slice(json_object *status)
{
    return (struct slice){"bad", "with findings", json_int(status, "findings"),
                          json_int(status, "findings_bytes")};
}

static void put_tiles(json_object *status)
{
    struct slice all = slice_of(status, "", NULL, NULL), findings = findings_slice(status);
    struct slice verified =
        without(without(all, findings), slice_of(status, "unverified_", NULL, NULL));
    struct slice with_parity = slice_of(status, "with_parity_", NULL, NULL);
    struct slice wanted = without(all, slice_of(status, "noparity_", NULL, NULL));
    AUTO_FREE char *open = xasprintf("%lld", (long long)findings.files);
    AUTO_FREE char *healed = xasprintf("%lld healed so far", (long long)json_int(status, "healed"));

    puts("<div class=\"tiles\" data-part=\"figures\">");
    put_tile("Recorded", format_size((uint64_t)all.bytes).text, format_files(all.files).text,
             false);
    put_share_tile("Verified as good", &verified, &all);
    if (json_int(status, "parity"))
        put_share_tile("With parity", &with_parity, &wanted);
    else
        put_tile("Parity", "Off", json_text(status, "mirror") ? "has a mirror" : "no healing",
                 false);
    put_tile("Open findings", open, healed, findings.files);
    puts("</div>");
}

static void put_ages(json_object *status)
{
    static const char *const colours[MAX_AGES] = {"age0", "age1", "age2", "age3", "age4"};
    json_object *ages = json_array(status, "verified_by_age");
    struct short_text labels[MAX_AGES];
    struct slice slices[MAX_AGES + 2];
    size_t count;

    for (count = 0; count < MIN(json_length(ages), MAX_AGES); count++) {
        json_object *group = json_object_array_get_idx(ages, count);
        labels[count] = words_for_age(ages, count);
        slices[count] = slice_of(group, "", colours[count], labels[count].text);
    }
    slices[count++] = slice_of(status, "unverified_", "none", "not yet");
    slices[count++] = findings_slice(status);
    page_bar(slices, count);
}

static void put_coverage(json_object *status)
{
    struct slice summed = slice_of(status, "summed_", "good", "with sums");
    struct slice sums[] = {summed, without(slice_of(status, "", "none", "not yet"), summed)};
    struct slice with = slice_of(status, "with_parity_", "blue", "with parity");
    struct slice exempt = slice_of(status, "noparity_", "exempt", "none, by rule");
    struct slice parity[] = {
        with, exempt, without(without(slice_of(status, "", "none", "without"), with), exempt)};

    begin_card("coverage", "Coverage");
    puts("<h3>Last verified</h3>");
    put_ages(status);
    puts("<h3>Sums</h3>");
    page_bar(sums, ARRAY_SIZE(sums));
    if (json_int(status, "parity")) {
        printf("<h3>Parity <span class=\"soft\">of %lld%%, which takes %s</span></h3>\n",
               (long long)json_int(status, "parity"),
               format_size((uint64_t)json_int(status, "parity_bytes")).text);
        page_bar(parity, ARRAY_SIZE(parity));
    }
    end_card();
}

/* ---- Findings and damage ---- */

static void put_findings(json_object *status)
{
    json_object *named = json_array(status, "first_findings");
    long long more = json_int(status, "findings") - (long long)json_length(named);

    begin_card("findings", "Findings");
    for (size_t i = 0; i < json_length(named); i++) {
        json_object *file = json_object_array_get_idx(named, i);
        fputs("<div class=\"row\"><span class=\"state\">", stdout);
        page_text(json_text(file, "state"));
        fputs("</span>\n<div>", stdout);
        put_name_of(file, "path");
        fputs("\n<p class=\"soft\">Found ", stdout);
        put_time(json_text(file, "first_seen"));
        printf("%s%s</p></div></div>\n", json_flag(file, "mendable") ? "; repair can mend it" : "",
               words_after_finding(file));
    }
    if (more > 0)
        printf("<p class=\"row soft\">And %lld more; crcfs-ctl findings lists them all.</p>\n",
               more);
    end_card();
}

static int64_t worst_month(json_object *disks)
{
    int64_t most = 0;

    for (size_t i = 0; i < json_length(disks); i++) {
        json_object *months = json_array(json_object_array_get_idx(disks, i), "months");
        for (size_t n = 0; n < json_length(months); n++)
            most = MAX(most, json_int(json_object_array_get_idx(months, n), "found"));
    }
    return most;
}

static void put_disk(json_object *disk, int64_t most)
{
    json_object *months = json_array(disk, "months");
    AUTO_FREE char *name = words_for_disk(disk);
    AUTO_FREE char *words = words_for_damage(disk);
    struct short_text labels[MAX_MONTHS];
    struct column columns[MAX_MONTHS];
    size_t count;

    for (count = 0; count < MIN(json_length(months), MAX_MONTHS); count++) {
        json_object *month = json_object_array_get_idx(months, count);
        labels[count] = words_for_month(month);
        columns[count] = (struct column){labels[count].text, json_int(month, "found"),
                                         json_int(month, "healed")};
    }
    fputs("<div class=\"disk\"><h3>", stdout);
    page_name(name);
    fputs("</h3>\n<p class=\"soft\">", stdout);
    page_text(words);
    puts(".</p>");
    page_columns(columns, count, most);
    puts("</div>");
}

static void put_damage(json_object *disks)
{
    int64_t most = worst_month(disks);

    begin_card("damage", "Damage by disk");
    for (size_t i = 0; i < json_length(disks); i++)
        put_disk(json_object_array_get_idx(disks, i), most);
    puts(json_length(disks)
             ? "<p class=\"legend\"><span class=\"key\"><i class=\"healed\"></i>healed</span>\n"
               "<span class=\"key\"><i class=\"bad\"></i>not healed</span></p>"
             : "<p>None was found in the last 12 months.</p>");
    end_card();
}

/* ---- Details ---- */

static void begin_detail(const char *label)
{
    printf("<div class=\"row\"><dt>%s</dt><dd>", label);
}

static void end_detail(void)
{
    puts("</dd></div>");
}

static void put_place(const char *label, json_object *status, const char *key)
{
    if (!json_text(status, key))
        return;
    begin_detail(label);
    put_name_of(status, key);
    end_detail();
}

static void put_last_scrub(json_object *scrub)
{
    const char *ended = json_text(scrub, "ended");
    AUTO_FREE char *end = words_for_scrub_end(scrub);

    begin_detail("Last scrub");
    fputs(!scrub ? "Never" : ended ? "" : "Began ", stdout);
    put_time(ended ? ended : json_text(scrub, "started"));
    if (ended)
        printf(", %s", end);
    else if (scrub)
        fputs(", and has not ended", stdout);
    end_detail();
}

static void put_backup(json_object *status)
{
    json_object *backup = json_object_object_get(status, "backup");

    begin_detail("Catalog backup");
    if (backup)
        put_time(json_text(backup, "time"));
    else
        put_capitalized(words_for_no_backup(status));
    printf("%s<br>", words_after_backup(status));
    if (backup)
        put_name_of(backup, "file");
    end_detail();
}

static void put_details(json_object *status)
{
    checksum_set sums = checksum_names_from_json(json_array(status, "sums")) |
                        checksum_names_from_json(json_array(status, "digests"));
    struct slice ignored = slice_of(status, "ignored_", NULL, NULL);

    begin_card("details", "Details");
    puts("<dl>");
    put_last_scrub(json_object_object_get(status, "last_scrub"));
    put_backup(status);
    put_place("Volume", status, "source");
    put_place("Mounted at", status, "mountpoint");
    put_place("Catalog", status, "catalog");
    put_place("Mirror", status, "mirror");
    begin_detail("Checksums");
    page_text(checksum_names(sums, ", ").text);
    end_detail();
    if (json_int(status, "rules")) {
        begin_detail("Rules");
        printf("%lld; crcfs-ctl rules lists them", (long long)json_int(status, "rules"));
        end_detail();
    }
    if (ignored.files) {
        begin_detail("Ignored, by rule");
        printf("%s, %s", format_files(ignored.files).text,
               format_size((uint64_t)ignored.bytes).text);
        end_detail();
    }
    puts("</dl>");
    end_card();
}

static void put_status(json_object *status)
{
    json_object *scrubs = json_array(status, "scrubs");

    fputs("<article>\n<p class=\"top soft\"><b>crcfs</b> &#183; ", stdout);
    put_name_of(status, "location");
    fputs(" &#183; ", stdout);
    put_time(json_text(status, "time"));
    puts("</p>");
    put_verdict(status_verdict(status), json_text(status, "reason"));
    if (!status_is_outdated(status)) {
        put_steps(status);
        for (size_t i = 0; i < json_length(scrubs); i++)
            put_progress(json_object_array_get_idx(scrubs, i));
        put_tiles(status);
        if (json_int(status, "findings"))
            put_findings(status);
        if (json_int(status, "files"))
            put_coverage(status);
        put_damage(json_array(status, "damage"));
        put_details(status);
    }
    puts("</article>");
}

static void put_failure(size_t unanswered)
{
    AUTO_FREE char *reason =
        xasprintf("crcfs-ctl status failed for %zu path%s; run it in a terminal to see why",
                  unanswered, unanswered == 1 ? "" : "s");

    fputs("<article>\n<p class=\"top soft\"><b>crcfs</b> &#183; ", stdout);
    put_time(format_time(realtime_ns() / NS_PER_S).text);
    puts("</p>");
    put_verdict(VERDICT_UNKNOWN, reason);
    puts("</article>");
}

/* The worst news comes first, where nobody has to scroll to it. */
void status_print_page(json_object *statuses, size_t unanswered)
{
    enum verdict worst = unanswered ? VERDICT_UNKNOWN : VERDICT_SAFE;

    for (size_t i = 0; i < json_length(statuses); i++)
        worst = MAX(worst, status_verdict(json_object_array_get_idx(statuses, i)));

    AUTO_FREE char *title = xasprintf("%s - crcfs status", verdict_title(worst));
    page_begin(title);
    for (int verdict = (int)worst; verdict >= 0; verdict--) {
        if (verdict == VERDICT_UNKNOWN && unanswered)
            put_failure(unanswered);
        for (size_t i = 0; i < json_length(statuses); i++)
            if ((int)status_verdict(json_object_array_get_idx(statuses, i)) == verdict)
                put_status(json_object_array_get_idx(statuses, i));
    }
    page_end();
}
