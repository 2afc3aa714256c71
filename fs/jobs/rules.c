/*
 * Replaces a volume's rules, and tells them.
 *
 * Request: "text", if they are to be replaced. Event: "rules", with the "text" and a list, "rules".
 */
#include "fs/jobs/rules.h"

#include <string.h>

#include "common/path.h"

/* Records of files that are ignored now. */
struct leftovers {
    struct job *job;
    int64_t findings, others;
};

static int count_leftover(void *context, const struct entry *entry, const char *path)
{
    struct leftovers *leftovers = context;
    struct volume *volume = leftovers->job->volume;
    struct file_status status;

    if (entry->is_dir || !rulebook_ignores(volume_rules(volume), path, false) ||
        entry_status(volume, entry, &status))
        return 0;
    ++*(state_is_finding(status.state) ? &leftovers->findings : &leftovers->others);
    ranges_clear(&status.finding.ranges);
    return job_cancelled(leftovers->job) ? -ECANCELED : 0;
}

static void tell_leftovers(struct job *job)
{
    struct leftovers leftovers = {job};

    if (!rulebook_has(volume_rules(job->volume), ACTION_IGNORE) ||
        volume_walk(job->volume, "", count_leftover, &leftovers))
        return;
    if (leftovers.findings)
        job_notice(job, NULL,
                   "no rule ends a finding, so one stays open for %s under an ignore rule; "
                   "crcfs-ctl accept ends it",
                   format_files(leftovers.findings).text);
    if (leftovers.others)
        job_notice(job, NULL,
                   "the catalog still has sums for %s under an ignore rule; crcfs-ctl accept "
                   "--state ignored drops them",
                   format_files(leftovers.others).text);
}

/* The volume may well have such a directory, and then the pattern is taken at its word. */
static void warn_of_full_path(struct job *job, struct rule rule, const char *top)
{
    const char *below = top && top[1] ? path_below(rule.pattern, top) : NULL;
    AUTO_NODE struct node *node = NULL;
    struct inode inode;

    if (below && volume_resolve(job->volume, top + 1, &node, &inode))
        job_warning(job, NULL,
                    "line %u: a pattern begins at the top of the volume, so %s matches nothing; "
                    "leave out %s",
                    rule.line, quoted(rule.pattern), quoted(top));
}

static void replace(struct job *job, const char *text)
{
    const char *source = volume_info(job->volume).source;
    struct rules *rules;
    struct error error;

    if (rules_parse(text, strlen(text), &rules, &error)) {
        job_error(job, NULL, "%s; the rules are as they were", error.text);
        return;
    }
    for (size_t i = 0; i < rules_count(rules); i++) {
        warn_of_full_path(job, rules_nth(rules, i), source);
        if (job->mountpoint && strcmp(job->mountpoint, source) != 0)
            warn_of_full_path(job, rules_nth(rules, i), job->mountpoint);
    }

    bool removes_all = !rules_count(rules) && !rulebook_is_empty(volume_rules(job->volume));
    AUTO_FREE char **served = NULL;
    int err = volume_set_rules(job->volume, rules, &served);
    for (char **path = served; *path; path++) {
        job_drop_pages(job, *path);
        free(*path);
    }
    if (err) {
        job_error(job, "", "cannot store the rules in the catalog: %s", error_text(err));
        return;
    }
    if (removes_all)
        job_notice(job, NULL, "that has no rules in it, so the volume's have been removed");
    if (*job->paths[0])
        job_notice(job, "", "the rules are for all of this volume, and patterns begin at its top");
    tell_leftovers(job);
}

static json_object *rule_json(struct rule rule)
{
    json_object *object = json_object_new_object();

    json_set_int(object, "line", rule.line);
    json_set_text(object, "action", action_name(rule.action));
    json_set_name(object, "pattern", rule.pattern);
    return object;
}

static json_object *rules_event(const struct rules *rules)
{
    json_object *event = event_new("rules", NULL), *list = json_object_new_array();

    for (size_t i = 0; i < rules_count(rules); i++)
        json_object_array_add(list, rule_json(rules_nth(rules, i)));
    json_set_name(event, "text", rules_text(rules));
    json_object_object_add(event, "rules", list);
    return event;
}

void rules_job(struct job *job)
{
    struct rulebook *book = volume_rules(job->volume);
    AUTO_FREE char *text = json_name(job->request, "text");
    struct error error;

    if (!job_path_exists(job, job->paths[0]))
        return;
    if (text && volume_info(job->volume).scratch)
        job_error(job, "", "is on a read-only medium, so its rules cannot be changed");
    else if (text)
        replace(job, text);
    else if (volume_check_rules(job->volume, &error))
        job_error(job, NULL, "%s", error.text);
    if (job->result)
        return;

    json_object *event = rules_event(rulebook_borrow(book));
    rulebook_return(book);
    job_emit(job, event);
}

void add_rule(json_object *event, struct volume *volume, const char *path, enum action action)
{
    struct rule rule = rules_match(rulebook_borrow(volume_rules(volume)), path);

    if (rule.line) {
        json_object *object = rule_json(rule);
        json_set_bool(object, "in_force", rule.action == action);
        json_object_object_add(event, "rule", object);
    }
    rulebook_return(volume_rules(volume));
}

bool is_ignored_file(struct job *job, const char *path)
{
    AUTO_NODE struct node *node = NULL;
    struct inode inode;

    return rulebook_ignores(volume_rules(job->volume), path, false) &&
           !volume_resolve(job->volume, path, &node, &inode) && node_type(node) == S_IFREG;
}

json_object *ignored_event(struct job *job, const char *path)
{
    json_object *event = event_new("show", path);

    json_set_text(event, "state", state_name(STATE_IGNORED));
    json_object_object_add(event, "sums", json_object_new_object());
    add_rule(event, job->volume, path, ACTION_IGNORE);
    return event;
}
