#include "fs/mount/mount_table.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#define TABLE_PATH "/proc/self/mountinfo"

/* The kernel writes a space as \040, and likewise a tab, a newline and a backslash. */
static char *unescape(char *field)
{
    char *to = field;

    for (const char *from = field; *from; from++) {
        bool escaped = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        *to++ =
            (char)(escaped ? (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0') : *from);
        from += escaped ? 3 : 0;
    }
    *to = '\0';
    return field;
}

static bool split(char *text, char **fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fields[i] = strsep(&text, " ");
    return fields[count - 1];
}

/* ID PARENT MAJOR:MINOR ROOT POINT OPTIONS [TAG...] - TYPE SOURCE FS_OPTIONS */
static bool parse_line(char *text, struct mount_line *line)
{
    char *dash = strstr(text, " - "), *head[6], *tail[3], *colon;

    if (!dash || !split(dash + 3, tail, ARRAY_SIZE(tail)) || !split(text, head, ARRAY_SIZE(head)))
        return false;

    unsigned long high = strtoul(head[2], &colon, 10);
    *line = (struct mount_line){
        .device = makedev(high, *colon ? strtoul(colon + 1, NULL, 10) : 0),
        .point = unescape(head[4]),
        .type = tail[0],
        .source = unescape(tail[1]),
        .options = head[5],
        .fs_options = tail[2],
    };
    return true;
}

static int read_text(char **text)
{
    FILE *file = fopen(TABLE_PATH, "re");
    size_t size = 0;

    if (!file)
        return -errno;

    int err = getdelim(text, &size, '\0', file) < 0 ? -EIO : 0;
    fclose(file);
    return err;
}

int mount_table_read(struct mount_table *table, struct error *error)
{
    *table = (struct mount_table){0};

    int err = read_text(&table->text);
    if (err)
        return fail(error, err, TABLE_PATH ": %s; crcfs needs /proc", error_text(err));
    for (char *rest = table->text; rest;) {
        table->lines = xrealloc(table->lines, table->count + 1, sizeof(*table->lines));
        table->count += parse_line(strsep(&rest, "\n"), &table->lines[table->count]);
    }
    return 0;
}

void mount_table_free(struct mount_table *table)
{
    free(table->lines);
    free(table->text);
}

bool mount_line_has(const struct mount_line *line, const char *option)
{
    AUTO_FREE char *all = xasprintf(",%s,%s,", line->options, line->fs_options);
    AUTO_FREE char *wanted = xasprintf(",%s,", option);

    return strstr(all, wanted);
}
