/*
 * Putting a file back as its record has it.
 *
 * The sums never change, and only bytes that match them are written, over bytes that do not. So a
 * repair needs no intent: cut short anywhere, it leaves a finding that is no larger, and that the
 * next check closes as far as it can.
 */
#pragma once

#include "fs/volume/content/handle.h"
#include "fs/volume/sources/sources.h"

struct mending;

/*
 * To mend the file at `handle` in place; or, if that is NULL, to write all of `file` into a new
 * one, which mending_set_draft() gives before the first write. Nothing is written yet. If the
 * file is edited outside the mount after `handle` was opened, writing gives -ECHANGED.
 */
int mending_open(struct content *content, struct file *file, struct handle *handle,
                 struct mending **out);
void mending_close(struct mending *mending);

/* `fd` stays the caller's. */
void mending_set_draft(struct mending *mending, int fd);

/* Whether the file's size or mtime says that somebody has changed it; or it is overwritten. */
int handle_was_edited(struct handle *handle, bool *edited);

/* For the segments of the file `id`. `handle` is NULL if that is missing. */
struct search content_search(struct content *content, int64_t id, struct handle *handle);

/* Steps `bad`, at first all zeros, to the next. -ENOENT at the end. */
int mending_next(struct mending *mending, struct bad_segment *bad);

/* The one way that bytes from any source get into a file. -EDAMAGE unless they match the record. */
int mending_put(struct mending *mending, const struct bad_segment *bad, const void *data);

/*
 * Makes what was put durable. If that was `all` of the bad segments, the file gets its size too.
 * In place, it then reads them back, and takes those that the disk has kept out of the finding.
 */
int mending_commit(struct mending *mending, bool all);

/* That last step for a draft, once it has been given its name and opened. */
int mending_confirm_draft(struct mending *mending, struct handle *handle);
