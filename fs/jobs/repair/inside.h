/* Inside fs/jobs/repair: a run, the file in hand, and the steps that its parts share. */
#pragma once

#include "fs/jobs/job.h"
#include "fs/jobs/memo.h"
#include "fs/jobs/repair/questions.h"
#include "fs/volume/upkeep/upkeep.h"

struct repair {
    struct job *job;
    int64_t given;      /* how many copies the tool has */
    int64_t copies;     /* those, and last the mirror if there is one */
    const char *mirror; /* its root; NULL if there is none, or it does not answer */
    bool mirror_probed;
    enum state only; /* STATE_OK for any */
    bool dry_run;
    bool any;          /* some file needed repair */
    const char *named; /* the request's path in hand */
    bool named_is_gone;
    uint8_t *buffer;
    struct memo memo;
};

/* A file in one of the copies, which may have the bytes of the file in hand. */
struct donor {
    struct repair *repair;
    int64_t copy;
    char *path;
    bool found;    /* by a search, rather than at the file's own path */
    bool absent;   /* so it is not asked for again */
    uint64_t turn; /* when it was last read, or 0 */
    uint64_t *clock;
};

/* Each copy's file at the same path, in the order of the copies; then what searches have found. */
struct donors {
    struct donor *items;
    size_t count;
    uint64_t clock;
    bool has_other_names, has_likely;
    struct donor origin; /* the last that gave right bytes; with no path if none has */
};

/* A file that is being repaired. */
struct target {
    const char *path;
    struct file *file;
    enum state state;
    bool edited;
    struct handle *handle; /* NULL if it is missing */
    struct draft *draft;   /* NULL if it is mended in place */
    struct mending *mending;
    struct donors donors;
    const char *lookalike; /* a file of the volume that should have the same bytes, or NULL */
    uint64_t segments, bytes, corrected_bits;
    unsigned origins;  /* of those bytes */
    uint64_t unmended; /* segments that no source has */
};

/* ---- donors.c ---- */

/* The start of one of the questions in questions.h. `flag` may be NULL. */
json_object *question_about(const char *flag, int64_t copy, const char *path);

/* As job_ask(), which it stands in for. A mirror that does not answer has nothing. */
ssize_t ask_copy(struct repair *r, struct question question);

void donors_open(struct repair *r, struct target *t);
void donors_close(struct target *t);

/* `context` is a struct donor. Returns the count, short at the file's end, or a negative errno. */
ssize_t read_copy(void *context, uint64_t offset, size_t length, void *buffer);

/* False unless the copy has a regular file there. */
bool ask_identity(struct repair *r, int64_t copy, const char *path, struct identity *identity);

/*
 * These return how many donors they have added, ahead of earlier finds; or -ECANCELED. The last
 * two add any only once: the file's other names, and files that may be damaged copies of it.
 */
int donors_find(struct repair *r, struct target *t, int64_t copy, struct probe probe);
int donors_add_other_names(struct repair *r, struct target *t);
int donors_add_likely(struct repair *r, struct target *t);

/*
 * The donor that was read last, if that was after the clock showed `since`, is the origin. Returns
 * FROM_MIRROR if that is in the mirror, and otherwise FROM_COPY.
 */
unsigned donors_credit(struct target *t, uint64_t since);

/* Finds an origin for a file that has needed no bytes. */
void donors_locate(struct repair *r, struct target *t);

/* ---- Putting a file back. These leave `unmended` above 0 if it cannot all be had. ---- */

/* segments.c: by the sums of its segments. */
int mend_by_segments(struct repair *r, struct target *t);

/* whole.c: by a manifest's sum. It may close the target's handle. */
int mend_by_total(struct repair *r, struct target *t);

/* ---- links.c ---- */

/* The keys under which the other names of a missing file are noted, by the best evidence first. */
struct family {
    struct memo_key keys[2];
    size_t count;
    struct memo_key likeness; /* shared by all linked files with this content, mtime and owner */
    bool linked;              /* it has had other names */
};

/* It has no keys if the file had no other name, or if nothing tells which. */
int family_find(struct repair *r, const struct target *t, struct family *family);

/* The name is back, or in a dry run could be. */
void family_add(struct repair *r, const struct family *family, const char *path);

/* A name that was `restored` so, or else one that never went; or NULL. The caller frees it. */
char *family_relative(struct repair *r, const struct family *family, const char *path,
                      bool *restored);

/* Likewise, a file that has the same sums and may or may not be a relative. */
char *family_lookalike(struct repair *r, const struct family *family);

/* ---- folders.c ---- */

/* The directory that is to hold the file, made anew where it has gone too. */
int reach_parent(struct repair *r, struct target *t, struct node **dir);

/* The file is back, or in a dry run could be. Its origin tells where a copy has its folders. */
void folders_note(struct repair *r, struct target *t);

/* If an earlier repair made this folder and left it bare, this one is to complete it. */
void folders_resume(struct repair *r, const char *folder);

/* Completes the folders that were made, once all their files have had their turn. */
void folders_finish(struct repair *r);

/* ---- furnish.c ---- */

#define BARE_MODE S_IRWXU

/* With a `model` that is NULL, it has that mode and its parent's owner. */
int make_directory(struct repair *r, struct node *parent, const char *path,
                   const struct ownership *model);
void shape_directory(struct repair *r, const char *path, const struct ownership *model);

/* Steps through a directory of a copy, as questions.h says. One listing at a time. */
struct copied_listing {
    int64_t copy;
    const char *path;
    bool all, begun;
    struct copied_child child;
};

bool copied_next(struct repair *r, struct copied_listing *listing);

/* Gives the folder the symbolic links and empty directories that `there` has in a copy. */
void furnish(struct repair *r, const char *folder, int64_t copy, const char *there);
