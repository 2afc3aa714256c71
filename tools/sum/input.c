#include "tools/sum/input.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/path.h"
#include "common/text.h"

struct pending {
    struct input input;
    bool directory;
};

/* A stack: a directory is replaced by its entries, the last name first. */
struct inputs {
    struct pending *stack;
    size_t count, capacity;
};

static bool is_stdin(const struct input *input)
{
    return strcmp(input->path, "-") == 0;
}

static void push(struct inputs *inputs, struct pending pending)
{
    if (inputs->count == inputs->capacity) {
        inputs->capacity = 2 * inputs->capacity + 16;
        inputs->stack = xrealloc(inputs->stack, inputs->capacity, sizeof(pending));
    }
    inputs->stack[inputs->count++] = pending;
}

struct inputs *inputs_new(const struct input *arguments, size_t count, bool recursive)
{
    struct inputs *inputs = xcalloc(1, sizeof(*inputs));

    while (count) {
        const struct input *argument = &arguments[--count];
        struct stat st;
        bool directory = recursive && !is_stdin(argument) && stat(argument->path, &st) == 0 &&
                         S_ISDIR(st.st_mode);

        push(inputs, (struct pending){{xstrdup(argument->path), argument->range}, directory});
    }
    return inputs;
}

void inputs_free(struct inputs *inputs)
{
    while (inputs->count)
        free(inputs->stack[--inputs->count].input.path);
    free(inputs->stack);
    free(inputs);
}

size_t inputs_at_most(const struct inputs *inputs)
{
    for (size_t i = 0; i < inputs->count; i++)
        if (inputs->stack[i].directory)
            return SIZE_MAX;
    return inputs->count;
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int last_name_first(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*b)->d_name, (*a)->d_name);
}

/* An entry that cannot be examined passes for a file, so that opening it reports the cause. */
static int type_of(const struct dirent *entry, const char *path)
{
    struct stat st;

    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type;
    return lstat(path, &st) == 0 ? (int)IFTODT(st.st_mode) : DT_REG;
}

static int push_entries(struct inputs *inputs, const struct input *directory)
{
    struct dirent **entries;
    int count = scandir(directory->path, &entries, is_child, last_name_first);

    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        char *path = path_join(directory->path, entries[i]->d_name);
        int type = type_of(entries[i], path);

        if (type == DT_REG || type == DT_DIR)
            push(inputs, (struct pending){{path, directory->range}, type == DT_DIR});
        else
            free(path);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

int inputs_next(struct inputs *inputs, struct input *input)
{
    while (inputs->count) {
        struct pending next = inputs->stack[--inputs->count];
        int result = next.directory ? push_entries(inputs, &next.input) : 1;

        if (result != 0) {
            *input = next.input;
            return result;
        }
        free(next.input.path);
    }
    return 0;
}

static int skip(int fd, uint64_t bytes)
{
    char discarded[64 * KIB];

    if (lseek(fd, (off_t)bytes, SEEK_CUR) >= 0)
        return 0;
    if (errno != ESPIPE)
        return errno == EINVAL ? -ERANGE : -errno;
    while (bytes) {
        ssize_t count = read_full(fd, discarded, MIN(bytes, sizeof(discarded)));
        if (count <= 0)
            return count ? (int)count : -ERANGE;
        bytes -= (uint64_t)count;
    }
    return 0;
}

int source_open(const struct input *input, struct source *source)
{
    const struct selection *range = &input->range;
    struct stat st;

    source->bounded = range->given;
    source->left = range->given ? range->last - range->first + 1 : UINT64_MAX;
    source->fd = is_stdin(input) ? dup(STDIN_FILENO) : open(input->path, O_RDONLY | O_NOCTTY);
    if (source->fd < 0 || fstat(source->fd, &st) < 0)
        return -errno;
    if (S_ISDIR(st.st_mode))
        return -EISDIR;
    return range->first ? skip(source->fd, range->first) : 0;
}

ssize_t source_read(struct source *source, void *buffer, size_t size)
{
    size_t wanted = MIN(size, source->left);
    ssize_t count = read_full(source->fd, buffer, wanted);

    if (count < 0)
        return count;
    bool ended = (size_t)count < wanted;
    source->left = ended ? 0 : source->left - wanted;
    return ended && source->bounded ? -ERANGE : count;
}

void source_close(struct source *source)
{
    close_if_open(&source->fd);
}

void input_complain(const struct input *input, int code)
{
    const char *name = is_stdin(input) ? "standard input" : quoted(input->path);

    if (code == -ERANGE && input->range.given)
        log_error("%s: ends before byte %" PRIu64 ", the last of --range; bytes count from 0", name,
                  input->range.last);
    else if (code == -ERANGE)
        log_error("%s: shrank while it was being read; try again", name);
    else
        log_error("%s: %s%s", name, strerror(-code),
                  code == -EISDIR ? "; -r sums the files below it" : "");
}
