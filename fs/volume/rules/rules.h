/*
 * Rules say how parts of the tree are treated. Each is a line with an action and a pattern, and the
 * last that matches a path decides:
 *
 *     ignore   .cache/
 *     adopt    /inbox/
 *     protect  /inbox/contracts/
 *
 * Nothing here looks at a disk. docs/rules.md is the user's account.
 */
#pragma once

#include "common/log.h"

#define RULES_MAX 1000

enum action {
    ACTION_PROTECT,
    ACTION_NOPARITY,
    ACTION_LOG,
    ACTION_ADOPT,
    ACTION_IGNORE,
    ACTION_COUNT,
};

const char *action_name(enum action action);

/* Whether it lets a change outside the mount, or a removal, pass with no finding. */
bool action_excuses_changes(enum action action);

/* What two names of one file both allow. `ignore` allows all, and the others one thing each. */
enum action action_of_both(enum action a, enum action b);

struct rule {
    enum action action;
    unsigned line;       /* from 1; or 0, for a path that no rule matches */
    const char *pattern; /* as it was written */
};

struct rules;

/* `text` is `size` bytes as an editor saved them. An error begins with the number of its line. */
int rules_parse(const char *text, size_t size, struct rules **out, struct error *error);
void rules_free(struct rules *rules);

/* What these return lasts as long as `rules`. The text has its comments, and plain line ends. */
const char *rules_text(const struct rules *rules);
size_t rules_count(const struct rules *rules);
struct rule rules_nth(const struct rules *rules, size_t index);

/* The one that decides for the file at `path`, which is relative to the volume. */
struct rule rules_match(const struct rules *rules, const char *path);

/* Whether they ignore every file that there can be below a directory. */
bool rules_ignore_all_below(const struct rules *rules, const char *dir);

/* Whether renaming a directory may bring something in it out from under an `ignore` rule. */
bool rules_may_uncover(const struct rules *rules, const char *from, const char *to);

/* The text of rules that let no change or absence pass, and are otherwise the same. Free it. */
char *rules_strict_text(const struct rules *rules);
