#include "tools/verify/shard_output.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/hash.h"

bool shard_output_is_valid(const struct shard_output *output)
{
    return output->number >= 1 && output->number <= output->count && output->count <= MAX_SHARDS;
}

/* One volume may be mounted anywhere. Several are told apart by their roots. */
void shard_output_add_plan(struct shard_output *output, const struct session *session,
                           const char *digest)
{
    output->plan = hash_key(output->plan, digest, strlen(digest));
    if (session->several_volumes)
        output->plan = hash_key(output->plan, session->root, strlen(session->root));
    free(output->volume);
    output->volume = xstrdup(session->root);
}

void shard_output_seal(const struct shard_output *output, json_object *summary, int status,
                       int64_t elapsed_ns)
{
    AUTO_FREE char *plan = xasprintf("%016" PRIx64, output->plan);
    json_object *seal = json_object_new_object();

    json_set_int(seal, "number", (int64_t)output->number);
    json_set_int(seal, "count", (int64_t)output->count);
    json_set_text(seal, "plan", plan);
    json_set_name(seal, "volume", output->volume);
    json_set_int(seal, "lines", (int64_t)output->lines);
    json_set_int(seal, "status", status);
    json_set_int(seal, "milliseconds", elapsed_ns / NS_PER_MS);
    json_object_object_add(summary, "shard", seal);
}

static bool is_file_line(json_object *line)
{
    const char *type = json_text(line, "type"), *name = json_text(line, "state");
    AUTO_FREE char *path = json_name(line, "path");
    enum state state;

    return type && !strcmp(type, "file") && path && name && state_find(name, &state);
}

struct reading {
    uint64_t lines;    /* "file" lines in a row, from the start */
    json_object *last; /* the line after them, if it is JSON and ends the file; owned */
};

static int read_stream(FILE *stream, line_visitor *visit, void *context, struct reading *reading)
{
    AUTO_FREE char *text = NULL;
    size_t room = 0;

    for (ssize_t length; (length = getline(&text, &room, stream)) > 0; reading->lines++) {
        AUTO_JSON json_object *line = text[length - 1] == '\n' ? json_tokener_parse(text) : NULL;
        if (!is_file_line(line)) {
            reading->last = getc(stream) == EOF ? json_object_get(line) : NULL;
            break;
        }
        if (visit)
            visit(context, line);
    }
    return ferror(stream) ? -errno : 0;
}

static int read_file(const char *file, line_visitor *visit, void *context, struct reading *reading,
                     struct error *error)
{
    struct stat st;

    if (!stat(file, &st) && !S_ISREG(st.st_mode)) /* it is read twice */
        return fail(error, -EINVAL, "%s: is not a regular file; give one for each shard's output",
                    quoted(file));

    FILE *stream = fopen(file, "re");
    int err = stream ? read_stream(stream, visit, context, reading) : -errno;
    if (stream)
        fclose(stream);
    return err ? fail(error, err, "%s: %s", quoted(file), error_text(err)) : 0;
}

static bool unseal(struct shard_output *output)
{
    json_object *seal = json_object_object_get(output->summary, "shard");
    const char *plan = json_text(seal, "plan"), *type = json_text(output->summary, "type");

    if (!plan || !type || strcmp(type, "summary") != 0)
        return false;
    output->number = (uint64_t)json_int(seal, "number");
    output->count = (uint64_t)json_int(seal, "count");
    output->plan = strtoull(plan, NULL, 16);
    output->volume = json_name(seal, "volume");
    output->lines = (uint64_t)json_int(seal, "lines");
    output->status = (int)(json_int(seal, "status") & (EXIT_FINDINGS | EXIT_TROUBLE));
    output->milliseconds = MIN(MAX(json_int(seal, "milliseconds"), 0), INT64_MAX / NS_PER_MS / 2);
    json_object_object_del(output->summary, "shard");
    return output->volume && shard_output_is_valid(output);
}

static int fail_lines(const struct shard_output *output, uint64_t lines, struct error *error)
{
    return fail(error, -EBADMSG,
                "%s: has %" PRIu64 " lines of files where its shard printed %" PRIu64,
                quoted(output->file), lines, output->lines);
}

static int check(struct shard_output *output, uint64_t lines, struct error *error)
{
    if (!unseal(output))
        return fail(error, -EBADMSG,
                    "%s: line %" PRIu64 " is not the summary that ends a shard's output; the shard "
                    "failed, was killed or still runs, or this is not from --shard with --json",
                    quoted(output->file), lines + 1);
    if (lines != output->lines)
        return fail_lines(output, lines, error);
    if (!json_flag(output->summary, "complete"))
        return fail(error, -EINTR, "%s: its shard was stopped before its end",
                    quoted(output->file));
    return 0;
}

int shard_output_load(const char *file, struct shard_output *output, struct error *error)
{
    struct reading reading = {0};
    int err = read_file(file, NULL, NULL, &reading, error);

    *output = (struct shard_output){.file = file, .summary = reading.last};
    if (err || (err = check(output, reading.lines, error)))
        shard_output_clear(output);
    return err;
}

void shard_output_clear(struct shard_output *output)
{
    json_object_put(output->summary);
    free(output->volume);
    *output = (struct shard_output){0};
}

int shard_output_replay(const struct shard_output *output, line_visitor *visit, void *context,
                        struct error *error)
{
    struct reading reading = {0};
    int err = read_file(output->file, visit, context, &reading, error);

    json_object_put(reading.last);
    return err || reading.lines == output->lines ? err : fail_lines(output, reading.lines, error);
}
