#include "fs/jobs/check.h"

int check_open(struct job *job, const char *path, struct handle **handle)
{
    struct open_options options = {OPEN_DAMAGED | OPEN_NOATIME | OPEN_UNCACHED | OPEN_STRICTLY};
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    int err = node_resolve(volume_root(job->volume)->tree, path, &node, &inode);

    if (!err && node->type != S_IFREG)
        err = node->type == S_IFDIR ? -EISDIR : -ENOENT;
    return err ? err : handle_open(node, &options, handle);
}

int check_whole(struct job *job, struct handle *handle, slice_visitor *visit, void *context)
{
    struct pipeline *pipeline = volume_pipeline(job->volume);
    uint32_t segment_size = volume_info(job->volume).segment_size;
    uint8_t *buffer = pipeline_get_buffer(pipeline);
    struct range slice = {0};
    int err = 0;

    while (!err && !(err = handle_next_slice(handle, slice.end, &slice)) &&
           slice.start < slice.end) {
        err = job_cancelled(job) ? -ECANCELED : handle_verify(handle, slice, buffer);
        if (!err && visit)
            err = visit(context, slice, buffer + slice.start % segment_size);
    }
    pipeline_put_buffer(pipeline, buffer);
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
