/*
 * In a copy of a volume, a record's hint is outdated until one of its names is bound. A hard link
 * that has no entry cannot find its record by that, and would start another from unchecked bytes.
 */
#include "fs/volume/internal.h"
#include "fs/volume/record/bind.h"

static int bind_if_linked(struct volume *volume, const struct entry *name)
{
    AUTO_NODE struct node *dir = NULL;
    AUTO_NODE struct node *node = NULL;
    AUTO_FREE char *path = NULL;
    struct file *file = NULL;
    struct inode inode;
    int err = catalog_record_path(volume->catalog, name->parent, &path);

    /* A name that is out of reach is for a scrub to report, and no reason to refuse another. */
    if (err || node_resolve(volume, path, &dir, &inode) ||
        node_lookup(dir, name->name, &node, &inode))
        return err;

    struct place place = {dir, (char *)name->name};
    if (node->type == S_IFREG && inode.st.st_nlink > 1)
        err = bind_file(node, &place, &inode, BIND_EXISTING, &file);
    file_put(file);
    return err;
}

static int tolerate(int err)
{
    return err == -ENOENT || err == -ECATALOG ? 0 : err;
}

static int bind_names(struct volume *volume, int64_t id)
{
    struct entry name = {0};
    int err = 0;

    while (!err && !(err = catalog_next_name(volume->catalog, id, &name)) && !name.is_dir)
        err = tolerate(bind_if_linked(volume, &name));
    return tolerate(err);
}

int bind_outdated_links(struct volume *volume)
{
    int64_t id = 0;
    int err = 0;

    volume->has_outdated_links = false;
    while (!err &&
           !(err = catalog_next_outdated(volume->catalog, volume->settings.generation, id, &id)))
        err = bind_names(volume, id);
    err = tolerate(err);
    volume->has_outdated_links = err;
    return err;
}
