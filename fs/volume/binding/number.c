#include "fs/volume/binding/number.h"

#include "fs/volume/binding/inside.h"

/* From the top: whether it is spare, and if not, some of the salt and then the id. */
#define SPARE ((uint64_t)1 << 63)
#define ID_MASK (((uint64_t)1 << 40) - 1)

/* The birth time keeps a file that has taken over a name, and so its record, from its handles. */
static struct number make_number(const struct node *node, uint64_t value, uint64_t salt)
{
    int64_t birth = node_hint(node).birth;

    return (struct number){value, (uint32_t)hash_key(value ^ salt, &birth, sizeof(birth))};
}

/* False if the catalog cannot say. */
static bool number_of_record(struct binder *binder, const struct node *node, int64_t id,
                             struct number *number)
{
    uint64_t value, salt = 0;
    int err = catalog_get_number(binder->catalog, id, &value);

    if (err == -ENOENT && (uint64_t)id <= ID_MASK) {
        err = journal_salt(binder->journal, id, &salt);
        value = (salt & ~SPARE & ~ID_MASK) | (uint64_t)id;
    }
    *number = make_number(node, value, salt);
    return !err;
}

/* It only makes a handle last longer, so it gives way on a full disk, and fails nothing. */
void number_keep(struct binder *binder, struct node *node, int64_t id)
{
    uint64_t value = node_number(node).value, kept;

    if (!(value & SPARE) || (!catalog_get_number(binder->catalog, id, &kept) && kept == value) ||
        catalog_admit(binder->catalog, DEMAND_GROW))
        return;
    catalog_put_number(binder->catalog, id, value);
    journal_request(binder->journal);
}

/* A file with other names is not bound for this: the name would then be missed if it went. */
static int find_file(struct binder *binder, struct node *node, const struct inode *inode,
                     int64_t *id)
{
    struct place place = {0};
    struct file *file = NULL;
    int64_t parent;
    int err = node_nth_place(node, 0, &place) ? bind_recorded_directory(binder, place.dir, &parent)
                                              : -ENOENT;

    if (!err) {
        err = catalog_get_entry(binder->catalog, parent, place.name, false, id);
        if (err == -ENOENT && inode->st.st_nlink == 1)
            err = bind_file(binder, node, &place, inode, false, &file);
    }
    if (file)
        *id = file_id(file);
    file_put(file);
    place_clear(&place);
    return err;
}

/* Makes no record. */
static int find_record(struct binder *binder, struct node *node, const struct inode *inode,
                       int64_t *id)
{
    if (node_type(node) != S_IFREG)
        return node_type(node) == S_IFDIR ? bind_recorded_directory(binder, node, id) : -ENOENT;

    struct file *file = tied_file(binder, node);
    if (!file)
        return find_file(binder, node, inode, id);
    *id = file_id(file);
    return 0;
}

/* With no birth time, only its size and mtime say that it is the file that had the number. */
static bool may_be_another(struct binder *binder, int64_t id, const struct inode *inode)
{
    struct file *file = NULL;

    if (inode->birth || !S_ISREG(inode->st.st_mode) || file_get(binder->files, id, &file))
        return false;

    struct stamp recorded = file_view(file).record.stamp, now = stamp_of(inode);
    file_put(file);
    return now.size != recorded.size || now.mtime != recorded.mtime;
}

/* The record's may still be that of the inode that had its name before. */
static struct number give_number(struct binder *binder, struct node *node,
                                 const struct inode *inode)
{
    struct number number = node_number(node);
    int64_t id;

    if (number.value)
        return number;

    bool recorded = !find_record(binder, node, inode, &id);
    if (recorded && !may_be_another(binder, id, inode) &&
        number_of_record(binder, node, id, &number) && node_take_number(node, number))
        return number;
    do
        number = make_number(node, SPARE | binder->next_spare++, 0);
    while (!node_take_number(node, number));
    if (recorded)
        number_keep(binder, node, id);
    return number;
}

struct number bind_number(struct binder *binder, struct node *node, const struct inode *inode)
{
    struct number number = node_number(node);

    if (number.value)
        return number;

    AUTO_NODE struct node *dir = node_parent(node);
    binder_lock_for(binder, &(struct claim){{node, dir}});
    number = give_number(binder, node, inode);
    binder_unlock(binder);
    return number;
}

int bind_renumber(struct binder *binder, struct node *node, struct file *file)
{
    if (node_hint(node).birth)
        return 0;
    binder_lock(binder);
    uint64_t value = node_number(node).value;
    int err = catalog_put_number(binder->catalog, file_id(file),
                                 value & SPARE ? value : SPARE | binder->next_spare++);
    binder_unlock(binder);
    return err;
}

static int look_at_name(struct binder *binder, const struct entry *name, uint64_t value,
                        struct node **out, struct inode *inode)
{
    AUTO_NODE struct node *dir = NULL;
    AUTO_NODE struct node *node = NULL;
    AUTO_FREE char *path = NULL;
    int err = catalog_record_path(binder->catalog, name->parent, &path);

    if (!err)
        err = node_resolve(tree_root(binder->tree), path, &dir, inode);
    if (!err)
        err = bind_lookup_locked(binder, &(struct place){dir, (char *)name->name}, &node, inode);
    if (!err && give_number(binder, node, inode).value != value)
        err = -ESTALE;
    if (!err)
        *out = node_get(node);
    return err == -ENOENT || err == -ENOTDIR ? -ESTALE : err;
}

static int find_by_record(struct binder *binder, uint64_t value, struct node **node,
                          struct inode *inode)
{
    int64_t id = (int64_t)(value & ID_MASK);
    struct entry name = {0};
    int err = value & SPARE ? catalog_find_number(binder->catalog, value, &id) : 0;

    while (!err) {
        err = catalog_next_name(binder->catalog, id, &name);
        if (err)
            break;
        err = look_at_name(binder, &name, value, node, inode);
        if (err != -ESTALE)
            return err;
        err = 0;
    }
    return err == -ENOENT || err == -ECATALOG ? -ESTALE : err;
}

int bind_find_number(struct binder *binder, uint64_t value, struct node **node, struct inode *inode)
{
    AUTO_NODE struct node *in_hand = tree_get_numbered(binder->tree, value);
    int err = !in_hand ? 0 : node_is_deleted(in_hand) ? -ESTALE : node_stat(in_hand, inode);

    if (in_hand) {
        *node = err ? NULL : node_get(in_hand);
        return err;
    }
    binder_lock(binder);
    err = find_by_record(binder, value, node, inode);
    binder_unlock(binder);
    return err;
}
