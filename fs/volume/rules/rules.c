#include "fs/volume/rules/rules.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "fs/volume/rules/pattern.h"

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct item {
    enum action action;
    unsigned line;
    char *written;
    struct pattern pattern;
};

struct rules {
    char *text;
    size_t count;
    struct item items[RULES_MAX];
};

static const char *const action_names[ACTION_COUNT] = {
    [ACTION_PROTECT] = "protect", [ACTION_NOPARITY] = "noparity", [ACTION_LOG] = "log",
    [ACTION_ADOPT] = "adopt",     [ACTION_IGNORE] = "ignore",
};

const char *action_name(enum action action)
{
    return action_names[action];
}

bool action_excuses_changes(enum action action)
{
    return action == ACTION_ADOPT || action == ACTION_IGNORE;
}

enum action action_of_both(enum action a, enum action b)
{
    if (a == ACTION_IGNORE)
        return b;
    return b == a || b == ACTION_IGNORE ? a : ACTION_PROTECT;
}

/* ---- Reading ---- */

static int parse_action(const char *word, enum action *action, struct error *error)
{
    for (*action = 0; *action < ACTION_COUNT; ++*action)
        if (!strcasecmp(word, action_names[*action]))
            return 0;
    return fail(error, -EINVAL,
                "%s is not an action; a line is ignore, adopt, log, noparity or protect, and then "
                "a pattern",
                quoted(word));
}

/*
 * Cuts off blanks and a comment. Names have # in them too, as in "#recycle" and "Disc #2", and a
 * wrong guess at which is meant would make a rule cover other files than its author thinks.
 */
static int trim_pattern(char *pattern, struct error *error)
{
    char *end = pattern;

    for (char *at = pattern; *at; at++) {
        if (*at == '#' && (at == pattern || at > end)) {
            if (at[1] && !strchr(BLANKS "#", at[1]))
                return fail(error, -EINVAL,
                            "%s may be a name or a comment; write \\# in a name, and put a space "
                            "after the # of a comment",
                            quoted(at));
            break;
        }
        if (*at == '\\' && at[1])
            end = ++at + 1;
        else if (!strchr(BLANKS, *at))
            end = at + 1;
    }
    *end = '\0';
    return 0;
}

static int check_characters(const char *line, struct error *error)
{
    for (const char *at = line; *at; at++)
        if (iscntrl((unsigned char)*at) && *at != '\t')
            return fail(error, -EINVAL, "it has a control character; write ? to match one");
    return 0;
}

static bool has_no_break_space(const char *line)
{
    for (const char *at = line; (at = strstr(at, NO_BREAK_SPACE)); at++)
        if (at == line || at[-1] != '\\')
            return true;
    return false;
}

static int parse_rule(struct item *item, char *text, struct error *error)
{
    const char *word = strsep(&text, BLANKS);
    int err = parse_action(word, &item->action, error);

    if (err)
        return err;

    item->written = xstrdup(text ? text + strspn(text, BLANKS) : "");
    err = trim_pattern(item->written, error);
    if (!err && !*item->written)
        err = fail(error, -EINVAL, "%s needs a pattern, such as *.tmp or /inbox/", word);
    return err ? err : pattern_parse(item->written, &item->pattern, error);
}

static int parse_line(struct rules *rules, char *line, unsigned number, struct error *error)
{
    int err = check_characters(line, error);

    line += strspn(line, BLANKS);
    if (err || !*line || *line == '#')
        return err;
    if (has_no_break_space(line))
        return fail(error, -EINVAL,
                    "it has a no-break space, as from a web page; use a plain one, or if a name "
                    "has it, put a backslash before it");
    if (rules->count == RULES_MAX)
        return fail(error, -E2BIG, "a volume can have %d rules, and this is one more", RULES_MAX);

    struct item *item = &rules->items[rules->count++];
    item->line = number;
    return parse_rule(item, line, error);
}

/* With no byte-order mark, and with a newline at the end of each line. */
static char *tidy(const char *text, size_t size)
{
    const char *end = text + size;
    char *result = xcalloc(size + 2, 1), *to = result;

    while (text < end) {
        size_t length = 0, mark = strlen(BYTE_ORDER_MARK);

        if ((size_t)(end - text) >= mark && !memcmp(text, BYTE_ORDER_MARK, mark))
            text += mark; /* on any line, since files get joined */
        while (text + length < end && !strchr("\r\n", text[length]))
            length++;
        to = mempcpy(to, text, length);
        *to++ = '\n';
        text += length;
        text += text < end && *text == '\r';
        text += text < end && *text == '\n';
    }
    return result;
}

int rules_parse(const char *text, size_t size, struct rules **out, struct error *error)
{
    if (memchr(text, '\0', size))
        return fail(error, -EINVAL, "it has zero bytes, as UTF-16 does; save it as UTF-8");

    struct rules *rules = xcalloc(1, sizeof(*rules));
    rules->text = tidy(text, size);

    AUTO_FREE char *copy = xstrdup(rules->text);
    unsigned number = 1;
    for (char *rest = copy; rest; number++) {
        struct error cause;
        int err = parse_line(rules, strsep(&rest, "\n"), number, &cause);
        if (err) {
            rules_free(rules);
            return fail(error, err, "line %u: %s", number, cause.text);
        }
    }
    *out = rules;
    return 0;
}

void rules_free(struct rules *rules)
{
    for (struct item *item = rules->items; item < rules->items + rules->count; item++) {
        free(item->written);
        parts_clear(&item->pattern.globs);
    }
    free(rules->text);
    free(rules);
}

/* ---- Asking ---- */

const char *rules_text(const struct rules *rules)
{
    return rules->text;
}

size_t rules_count(const struct rules *rules)
{
    return rules->count;
}

struct rule rules_nth(const struct rules *rules, size_t index)
{
    const struct item *item = &rules->items[index];

    return (struct rule){item->action, item->line, item->written};
}

struct rule rules_match(const struct rules *rules, const char *path)
{
    AUTO_PARTS struct parts names = parts_of(path);

    for (size_t i = rules->count; i--;)
        if (pattern_fit(&rules->items[i].pattern, &names, false) == FITS_ALL)
            return rules_nth(rules, i);
    return (struct rule){ACTION_PROTECT};
}

bool rules_ignore_all_below(const struct rules *rules, const char *dir)
{
    AUTO_PARTS struct parts names = parts_of(dir);

    for (size_t i = rules->count; i--;) {
        enum fit fit = pattern_fit(&rules->items[i].pattern, &names, true);
        bool ignores = rules->items[i].action == ACTION_IGNORE;

        if (ignores ? fit == FITS_ALL : fit != FITS_NOTHING)
            return ignores;
    }
    return false;
}

bool rules_may_uncover(const struct rules *rules, const char *from, const char *to)
{
    AUTO_PARTS struct parts names = parts_of(from);

    for (const struct item *item = rules->items; item < rules->items + rules->count; item++) {
        enum fit fit = item->action == ACTION_IGNORE ? pattern_fit(&item->pattern, &names, true)
                                                     : FITS_NOTHING;
        if (fit == FITS_ALL || (fit == FITS_BELOW && !pattern_is_one_name(&item->pattern)))
            return !rules_ignore_all_below(rules, to);
    }
    return false;
}

char *rules_strict_text(const struct rules *rules)
{
    char *text = xcalloc(strlen(rules->text) + rules->count * sizeof("protect") + 1, 1);
    char *end = text;

    for (const struct item *item = rules->items; item < rules->items + rules->count; item++)
        end += sprintf(
            end, "%s %s\n",
            action_name(action_excuses_changes(item->action) ? ACTION_PROTECT : item->action),
            item->written);
    return text;
}
