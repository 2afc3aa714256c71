/* A copy that repair reads, given with --from or the mirror, and the answers about it. */
#pragma once

#include "fs/jobs/job.h"
#include "fs/jobs/memo.h"
#include "fs/jobs/repair/questions.h"
#include "tools/walk.h"

/* A folder of the volume, and where the copy has it. */
struct renaming {
    char *in_volume, *in_copy;
};

/* What shows that the copy was given at the wrong level. */
struct level {
    char *lacked;     /* the last path that it did not have */
    uint64_t had;     /* how many it did have */
    char *root;       /* the directory that mirrors the volume's root, or NULL */
    uint64_t matches; /* how many files were seen there */
    char *folder;     /* of the volume, that the copy itself mirrors; or NULL */
};

struct from {
    const char *name;
    bool is_dir;
    bool is_mirror; /* so no link below it is followed, and it has no wrong level */
    int dir_fd;
    struct cancel cancel;

    /* The last two files that were opened: one at its own path, and one that a search found. */
    struct {
        char *path;
        int fd;
    } open[2];
    DIR *listing;

    struct memo memo;
    bool walked;
    struct renaming renaming; /* that led to the last find */
    struct level level;
};

/* ---- from.c ---- */

/* Ends the program with a usage error if `name` cannot be a copy. */
struct from from_open(const char *name);
void from_close(struct from *from);

/* With a count of bytes or a negative errno. `volume` is the volume's root. */
ssize_t from_answer(struct from *from, const char *volume, const struct question *question);
ssize_t from_identity(struct from *from, const char *path, struct identity *out);

/* ---- from_mirror.c ---- */

struct from_mirror;

/*
 * As from_answer(), of the mirror that the question names; -ENOENT once that has hung, or if the
 * question is foreign. `*mirror` is NULL at first. Closing accepts NULL, and does not wait for one
 * that hangs.
 */
ssize_t from_mirror_answer(struct from_mirror **mirror, const struct question *question,
                           const struct cancel *cancel);
void from_mirror_close(struct from_mirror *mirror);

/* ---- from_search.c. `path` is the volume's, and `room` holds PATHS_ROOM bytes. ---- */

ssize_t from_find(struct from *from, const char *path, const struct probe *probe, char *room);
ssize_t from_likely(struct from *from, const char *path, const struct probe *probes, size_t count,
                    char *room);

/* Whether the open file has the probe's sums. */
bool probe_matches(struct from *from, int fd, const struct probe *probe);

/* ---- from_level.c ---- */

/* Looks whether a directory above the copy has the file. `volume` is the volume's root. */
void level_look_above(struct from *from, const char *volume, const char *path,
                      const struct probe *probe);

/* A search has found the volume's `path` as `found`. */
void level_note_find(struct from *from, const char *path, const char *found);

/* Says so, if the copy seems to be at the wrong level. */
void level_tell(const struct from *from, bool failed);
