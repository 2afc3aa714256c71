/* What crcfs-sum was asked to read: the arguments, and under -r the files below them. */
#pragma once

#include "common/log.h"

/* The bytes that --range asks for. Unlike the end of a range, `last` is included. */
struct selection {
    bool given;
    uint64_t first, last;
};

struct input {
    char *path; /* "-" for standard input */
    struct selection range;
};

/* A queue of inputs. One thread at a time. */
struct inputs;

/* Copies the arguments. With `recursive`, a directory stands for the regular files below it. */
struct inputs *inputs_new(const struct input *arguments, size_t count, bool recursive);
void inputs_free(struct inputs *inputs);

/* How many are left; SIZE_MAX if a directory has yet to be listed. */
size_t inputs_at_most(const struct inputs *inputs);

/*
 * Gives the next input, whose path the caller frees: in argument order, and in a directory by
 * name. Returns 1; 0 at the end; or a negative errno for a directory that cannot be listed.
 */
int inputs_next(struct inputs *inputs, struct input *input);

/* An input being read in order, from the start of its range. */
struct source {
    int fd;
    uint64_t left; /* of the range */
    bool bounded;
};

/* These return a negative errno, or -ERANGE if the input ends before its range does. */
int source_open(const struct input *input, struct source *source);
ssize_t source_read(struct source *source, void *buffer, size_t size); /* short only at the end */

/* Follows every source_open(), even one that failed. */
void source_close(struct source *source);

/* Logs why an input failed. */
void input_complain(const struct input *input, int code);
