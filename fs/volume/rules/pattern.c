#include "fs/volume/rules/pattern.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "common/text.h"
#include "fs/volume/store/spelling.h"

#define ANY_NAMES "**"

struct parts parts_of(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    struct parts parts = {xcalloc(strlen(path) / 2 + 1, sizeof(char *))};

    for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
        if (*name && strcmp(name, ".") != 0)
            parts.items[parts.count++] = spelling_composed(name);
    return parts;
}

void parts_clear(struct parts *parts)
{
    while (parts->count)
        free(parts->items[--parts->count]);
    free(parts->items);
    parts->items = NULL;
}

/* What people type by the habits of a shell, of Windows or of git, and would never match. */
static const struct {
    const char *looks_like; /* a glob, for a pattern whose escaped characters are all x */
    const char *cause;
} mistakes[] = {
    {"!*", "begins with !; for an exception use the action protect, and for the character \\!"},
    {"[\"']*", "is in quotes; leave them out, even if it has spaces"},
    {"\u201c*", "is in quotes; leave them out, even if it has spaces"},
    {"[=:] *", "begins with a stray sign; only blanks go between the action and the pattern"},
    {"~/*", "begins with ~/, but a pattern begins at the top of the volume"},
    {"*\\\\*", "has a stray backslash; put / between names, and write \\\\ for the character"},
    {"*[ \t,;]\\*.*", "looks like a list; give each pattern a line of its own"},
    {"*[ \t]/*", "looks like a list; give each pattern a line of its own"},
    {"*{*,*}*", "has braces, which only a shell expands; give each pattern a line of its own"},
    {"../*", "has .. in it, but a pattern cannot leave the volume"},
    {"*/../*", "has .. in it, but a pattern cannot leave the volume"},
};

static const char *find_mistake(const char *text)
{
    AUTO_FREE char *bare = xasprintf("%s/", text);

    for (char *at = bare; (at = strchr(at, '\\')); at++)
        if (at[1] != '/' && !isalnum((unsigned char)at[1]))
            at[0] = at[1] = 'x';
    for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++)
        if (fnmatch(mistakes[i].looks_like, bare, 0) == 0)
            return mistakes[i].cause;

    const char *bracket = strrchr(bare, '[');
    return bracket && !strchr(bracket, ']') ? "has a [ with no ]; write \\[ for the character"
                                            : NULL;
}

int pattern_parse(const char *text, struct pattern *pattern, struct error *error)
{
    const char *mistake = find_mistake(text), *slash = strchr(text, '/');
    bool is_anchored = slash && (slash == text || slash[1]);
    AUTO_FREE char *full = xasprintf("%s/%s", is_anchored ? "" : ANY_NAMES, text);

    *pattern = (struct pattern){parts_of(full), text[strlen(text) - 1] == '/'};

    /* At the end it means whatever is inside, and that is not the directory itself. */
    char *last = pattern->globs.count ? pattern->globs.items[pattern->globs.count - 1] : NULL;
    if (last && !strcmp(last, ANY_NAMES))
        last[1] = '\0';
    return mistake ? fail(error, -EINVAL, "%s %s", quoted(text), mistake) : 0;
}

/* After a mismatch only the latest "**" need take another name, so no pattern is slow. */
enum fit pattern_fit(const struct pattern *pattern, const struct parts *path, bool is_dir)
{
    size_t count = path->count - (path->count && pattern->only_directories && !is_dir);
    size_t glob = 0, name = 0, glob_after_any = 0, name_after_any = 0;

    while (glob < pattern->globs.count) {
        if (!strcmp(pattern->globs.items[glob], ANY_NAMES)) {
            glob_after_any = ++glob;
            name_after_any = name;
        } else if (name == count) {
            return FITS_BELOW;
        } else if (fnmatch(pattern->globs.items[glob], path->items[name], 0) == 0) {
            glob++;
            name++;
        } else if (glob_after_any) {
            glob = glob_after_any;
            name = ++name_after_any;
        } else {
            return FITS_NOTHING;
        }
    }
    return FITS_ALL;
}

bool pattern_is_one_name(const struct pattern *pattern)
{
    return pattern->globs.count == 2 && !strcmp(pattern->globs.items[0], ANY_NAMES);
}
