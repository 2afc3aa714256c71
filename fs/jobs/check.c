#include "fs/jobs/check.h"

#include "fs/volume/content/digests.h"

int check_open(struct job *job, const char *path, unsigned flags, struct handle **handle)
{
    struct open_options options = {
        OPEN_DAMAGED | OPEN_NOATIME | OPEN_UNCACHED | OPEN_STRICTLY | flags, .cancel = job->cancel};
    AUTO_NODE struct node *node = NULL;
    struct inode inode;
    int err = volume_resolve(job->volume, path, &node, &inode);

    if (!err && node_type(node) != S_IFREG)
        err = node_type(node) == S_IFDIR ? -EISDIR : -ENOENT;
    return err ? err : volume_open_file(job->volume, node, &options, handle);
}

bool check_would_forestall_adoption(struct job *job, const char *path)
{
    AUTO_NODE struct node *node = NULL;
    struct file_status status;
    struct entry entry;
    struct inode inode;

    if (!volume_adopts(job->volume, path) || volume_resolve(job->volume, path, &node, &inode) ||
        node_type(node) != S_IFREG || volume_find(job->volume, path, false, &entry) ||
        entry_status(job->volume, &entry, &status))
        return false;
    ranges_clear(&status.finding.ranges);

    struct stamp now = stamp_of(&inode);
    return !state_is_finding(status.state) &&
           (status.touched || now.size != status.size || now.mtime != status.mtime);
}

int check_whole(struct job *job, struct handle *handle, slice_visitor *visit, void *context)
{
    int err =
        handle_verify_range(handle, (struct range){0, TO_THE_END}, &job->cancel, visit, context);

    if (!err)
        err = handle_finish_digests(handle, &job->cancel, NULL, NULL);
    return err ? err : handle_conclude(handle, &job->cancel);
}

int check_file(struct job *job, const char *path)
{
    struct handle *handle;
    int err = check_open(job, path, 0, &handle);

    if (err)
        return err;
    handle_begin_digests(handle, false);
    err = check_whole(job, handle, NULL, NULL);
    handle_close(handle);
    return err;
}
