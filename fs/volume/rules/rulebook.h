/* The rules of an open volume, which can be replaced while it is in use. Any thread may call. */
#pragma once

#include "db/catalog.h"
#include "fs/volume/rules/rules.h"

struct rulebook;

/* If the catalog cannot give them there are none, and rulebook_failure() says why. */
struct rulebook *rulebook_open(struct catalog *catalog);
void rulebook_close(struct rulebook *book);
int rulebook_failure(struct rulebook *book);

/* Takes over `rules`. They are durable when it returns 0. */
int rulebook_replace(struct rulebook *book, struct rules *rules);

/* Between these the rules stay as they are. Take no other lock meanwhile. */
const struct rules *rulebook_borrow(struct rulebook *book);
void rulebook_return(struct rulebook *book);

/* Whether any rule has that action; and whether none has any but `protect`. These take no lock. */
bool rulebook_has(struct rulebook *book, enum action action);
bool rulebook_is_empty(struct rulebook *book);

/* That of the file at `path`. */
enum action rulebook_action(struct rulebook *book, const char *path);

/* Whether a file is ignored; or, of a directory, all that can be in it. */
bool rulebook_ignores(struct rulebook *book, const char *path, bool is_dir);

/* Applies rules_strict_text() to a catalog that no volume has open. */
int stored_rules_make_strict(struct catalog *catalog);
