/* While a file is open its node keeps its record, whatever happens to its names. */
#include "fs/volume/binding/inside.h"

struct tie {
    struct hash_link by_node, by_record;
    struct node *node;
    struct file *file;
    unsigned uses;
};

static uint64_t address_hash(const void *address)
{
    return hash_key((uintptr_t)address, NULL, 0);
}

static struct tie *find_tie(struct binder *binder, const struct node *node)
{
    assert(lock_is_held(LOCK_NAMES));
    for (struct hash_link *link = hash_find(&binder->ties_by_node, address_hash(node)); link;
         link = hash_find_next(link))
        if (container_of(link, struct tie, by_node)->node == node)
            return container_of(link, struct tie, by_node);
    return NULL;
}

void tie_add(struct binder *binder, struct node *node, struct file *file)
{
    struct tie *tie = find_tie(binder, node);

    if (!tie) {
        tie = xcalloc(1, sizeof(*tie));
        *tie = (struct tie){.node = node, .file = file};
        hash_insert(&binder->ties_by_node, &tie->by_node, address_hash(node));
        hash_insert(&binder->ties_by_record, &tie->by_record, address_hash(file));
    }
    assert(tie->file == file);
    tie->uses++;
    ruling_apply(binder, node, file);
}

void tie_remove(struct binder *binder, struct node *node)
{
    struct tie *tie = find_tie(binder, node);

    if (--tie->uses)
        return;
    hash_remove(&binder->ties_by_node, &tie->by_node);
    hash_remove(&binder->ties_by_record, &tie->by_record);
    free(tie);
}

struct file *tied_file(struct binder *binder, const struct node *node)
{
    struct tie *tie = find_tie(binder, node);

    return tie && file_has_record(tie->file) ? tie->file : NULL;
}

struct file *tied_without_record(struct binder *binder, const struct node *node)
{
    struct tie *tie = find_tie(binder, node);

    return tie && !file_has_record(tie->file) ? tie->file : NULL;
}

void bind_apply_rules(struct binder *binder, struct node *node)
{
    if (node && rulebook_is_empty(binder->rules))
        return;
    if (node && node_type(node) != S_IFDIR) {
        struct tie *tie = find_tie(binder, node);
        if (tie)
            ruling_apply(binder, node, tie->file);
        return;
    }
    for (struct hash_link *link = NULL; (link = hash_walk(&binder->ties_by_node, link));) {
        struct tie *tie = container_of(link, struct tie, by_node);
        bool has_links = file_view(tie->file).condition.flags & RECORD_LINKED;
        if (!node || has_links || node_is_below(tie->node, node))
            ruling_apply(binder, tie->node, tie->file);
    }
}

char **bind_lenient_paths(struct binder *binder)
{
    char **paths = xcalloc(binder->ties_by_node.count + 1, sizeof(*paths)), **next = paths;

    assert(lock_is_held(LOCK_NAMES));
    for (struct hash_link *link = NULL; (link = hash_walk(&binder->ties_by_node, link));) {
        struct tie *tie = container_of(link, struct tie, by_node);
        enum action action = file_action(tie->file);
        if (file_has_record(tie->file) && (action == ACTION_LOG || action == ACTION_IGNORE))
            *next++ = node_path(tie->node);
    }
    return paths;
}

bool is_tied_elsewhere(struct binder *binder, struct file *file, const struct node *node,
                       const struct inode *inode)
{
    for (struct hash_link *link = hash_find(&binder->ties_by_record, address_hash(file)); link;
         link = hash_find_next(link)) {
        const struct tie *tie = container_of(link, struct tie, by_record);
        bool is_here = tie->node == node || (node_alias(tie->node) && node_is(tie->node, inode));
        if (tie->file == file && !is_here)
            return true;
    }
    return false;
}

struct node *bind_any_in_use(struct binder *binder)
{
    struct hash_link *link = hash_walk(&binder->ties_by_node, NULL);

    return link ? container_of(link, struct tie, by_node)->node : NULL;
}
