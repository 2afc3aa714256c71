#include "fs/jobs/memo.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/hash.h"
#include "db/roster.h"

void note_clear(struct note *note)
{
    free(note->row);
    *note = (struct note){0};
}

void memo_close(struct memo *memo)
{
    if (memo->roster)
        roster_close(memo->roster);
    memo->roster = NULL;
}

struct memo_key memo_key(const char *format, ...)
{
    struct memo_key key;
    va_list args;

    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    snprintf(key.text, sizeof(key.text), "%016" PRIx64 "%016" PRIx64,
             hash_key(0, text, strlen(text)), hash_key(1, text, strlen(text)));
    return key;
}

/* The colon puts even an empty text after the bare key, which is where a search starts. */
void memo_put(struct memo *memo, struct memo_key key, struct note note)
{
    AUTO_FREE char *row = xasprintf("%s:%s", key.text, note.text);
    struct roster_item item = {row, .size = (uint64_t)note.number};

    if (!memo->err && !memo->roster)
        memo->err = roster_open(&memo->roster);
    if (!memo->err)
        memo->err = roster_update(memo->roster, &item);
    if (!memo->err)
        memo->err = roster_add(memo->roster, &item);
}

bool memo_next(struct memo *memo, struct memo_key key, struct note *note)
{
    struct roster_item item = {note->row ? note->row : xstrdup(key.text)};
    int err = memo->roster && !memo->err ? roster_next(memo->roster, &item) : -ENOENT;
    const char *rest = err ? NULL : after_prefix(item.path, key.text);

    if (err && err != -ENOENT)
        memo->err = err;
    *note = (struct note){rest ? rest + 1 : NULL, (int64_t)item.size, item.path};
    if (!rest)
        note_clear(note);
    return rest;
}

bool memo_has(struct memo *memo, struct memo_key key)
{
    AUTO_NOTE struct note note = {0};

    return memo_next(memo, key, &note);
}

bool memo_mark(struct memo *memo, struct memo_key key)
{
    return memo_count(memo, key, 1) == 1;
}

int64_t memo_count(struct memo *memo, struct memo_key key, int64_t step)
{
    AUTO_NOTE struct note note = {0};

    memo_next(memo, key, &note);
    if (step)
        memo_put(memo, key, (struct note){"", note.number + step});
    return note.number + step;
}
