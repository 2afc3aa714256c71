#include "fs/jobs/check.h"

int check_open(struct job *job, const char *path, struct handle **handle)
{
    struct open_options options = {OPEN_DAMAGED | OPEN_NOATIME | OPEN_UNCACHED | OPEN_STRICTLY};
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    int err = node_resolve(job->volume, path, &node, &inode);

    if (!err && node->type != S_IFREG)
        err = node->type == S_IFDIR ? -EISDIR : -ENOENT;
    return err ? err : handle_open(node, &options, handle);
}

struct checking {
    struct job *job;
    slice_visitor *visit;
    void *context;
};

static int visit_unless_cancelled(void *context, struct range slice, void *data)
{
    const struct checking *checking = context;

    if (job_cancelled(checking->job))
        return -ECANCELED;
    return checking->visit ? checking->visit(checking->context, slice, data) : 0;
}

int check_whole(struct job *job, struct handle *handle, slice_visitor *visit, void *context)
{
    int err = handle_verify_range(handle, (struct range){0, TO_THE_END}, visit_unless_cancelled,
                                  &(struct checking){job, visit, context});

    return err ? err : handle_conclude(handle);
}

int check_file(struct job *job, const char *path)
{
    struct handle *handle;
    int err = check_open(job, path, &handle);

    if (err)
        return err;
    err = check_whole(job, handle, NULL, NULL);
    handle_close(handle);
    return err;
}
