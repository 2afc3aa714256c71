/*
 * What a job or a tool has to remember of any number of files: notes, filed under keys.
 *
 * They are kept in a roster, on the disk, so they take a fixed amount of memory. All zeros is an
 * empty memo. After a failure it finds nothing and takes nothing, and `err` says why.
 */
#pragma once

#include "common/text.h"

struct memo {
    struct roster *roster;
    int err;
};

struct memo_key {
    char text[34];
};

struct note {
    const char *text;
    int64_t number;
    char *row; /* owns `text`, in a note that was read */
};

/* Frees what a local variable holds when it leaves its scope. */
#define AUTO_NOTE __attribute__((cleanup(note_clear)))
void note_clear(struct note *note);

void memo_close(struct memo *memo);

/* A digest of the formatted text, too long for two texts to share by chance. */
struct memo_key memo_key(const char *format, ...) PRINTF_LIKE(1, 2);

/* Replaces any note that has the same key and text. */
void memo_put(struct memo *memo, struct memo_key key, struct note note);

/* Steps `note`, at first all zeros, through the key's in the order of their texts' bytes. */
bool memo_next(struct memo *memo, struct memo_key key, struct note *note);

/* Whether the key has a note. The second gives it one, and says whether that is its first. */
bool memo_has(struct memo *memo, struct memo_key key);
bool memo_mark(struct memo *memo, struct memo_key key);

/* Adds to a number that starts at 0, and returns the result. */
int64_t memo_count(struct memo *memo, struct memo_key key, int64_t step);
