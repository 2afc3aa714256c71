/* What the layers above hang on a node. */
#include "fs/volume/node/inside.h"

/* With tree.lock held. */
static size_t climb_tags(struct node *node, int64_t tags[static ANCESTRY_MAX])
{
    struct node *dir = node->type == S_IFDIR ? node : node->names ? node->names->dir : NULL;
    size_t count = 0;

    for (; dir && dir->tag && count < ANCESTRY_MAX; dir = dir->names ? dir->names->dir : NULL)
        tags[count++] = dir->tag;
    return count;
}

size_t node_ancestry(struct node *node, int64_t tags[static ANCESTRY_MAX])
{
    lock_take(&node->tree->lock);
    size_t count = climb_tags(node, tags);
    lock_drop(&node->tree->lock);
    return count;
}

int64_t node_tag(struct node *dir)
{
    struct tree *tree = dir->tree;
    int64_t tags[ANCESTRY_MAX];

    lock_take(&tree->lock);
    size_t count = dir->era == tree->era || dir == tree->root ? climb_tags(dir, tags) : 0;
    bool holds = count == ANCESTRY_MAX || (count && tags[count - 1] == tree->root->tag);
    lock_drop(&tree->lock);
    return holds ? tags[0] : 0;
}

void node_set_tag(struct node *dir, int64_t tag)
{
    assert(dir->type == S_IFDIR);
    lock_take(&dir->tree->lock);
    dir->tag = tag;
    dir->era = dir->tree->era;
    lock_drop(&dir->tree->lock);
}

void tree_drop_tags(struct tree *tree)
{
    lock_take(&tree->lock);
    tree->era++;
    lock_drop(&tree->lock);
}

static struct node *find_numbered(struct tree *tree, uint64_t value)
{
    for (struct hash_link *link = hash_find(&tree->numbers, hash_key(value, NULL, 0)); link;
         link = hash_find_next(link))
        if (container_of(link, struct node, by_number)->number == value)
            return container_of(link, struct node, by_number);
    return NULL;
}

bool node_take_number(struct node *node, struct number number)
{
    struct tree *tree = node->tree;

    lock_take(&tree->lock);
    assert(!node->number && number.value);
    bool is_free = !find_numbered(tree, number.value);
    if (is_free) {
        node->number = number.value;
        node->generation = number.generation;
        hash_insert(&tree->numbers, &node->by_number, hash_key(number.value, NULL, 0));
    }
    lock_drop(&tree->lock);
    return is_free;
}

struct number node_number(struct node *node)
{
    lock_take(&node->tree->lock);
    struct number number = {node->number, node->generation};
    lock_drop(&node->tree->lock);
    return number;
}

struct node *tree_get_numbered(struct tree *tree, uint64_t value)
{
    lock_take(&tree->lock);
    struct node *node = find_numbered(tree, value);
    if (node)
        node->refs++;
    lock_drop(&tree->lock);
    return node;
}

struct node *tree_numbered(struct tree *tree, uint64_t value)
{
    lock_take(&tree->lock);
    struct node *node = find_numbered(tree, value);
    lock_drop(&tree->lock);
    return node;
}

void node_keep(struct node *node, void *kept)
{
    struct tree *tree = node->tree;

    lock_take(&tree->lock);
    void *old = node->kept;
    node->kept = kept;
    node->releasing += old != NULL;
    lock_drop(&tree->lock);
    if (!old)
        return;

    tree->release(old);
    lock_take(&tree->lock);
    node->releasing--;
    lock_drop(&tree->lock);
}

void *node_kept(struct node *node)
{
    lock_take(&node->tree->lock);
    void *kept = node->kept;
    lock_drop(&node->tree->lock);
    return kept;
}

bool node_is_gone(struct node *node)
{
    lock_take(&node->tree->lock);
    bool gone = node->deleted && !node->kept && !node->releasing;
    lock_drop(&node->tree->lock);
    return gone;
}

void tree_release_kept(struct tree *tree)
{
    for (struct hash_link *link = NULL; (link = hash_walk(&tree->nodes, link));)
        node_keep(container_of(link, struct node, link), NULL);
}

uint64_t node_set_seen(struct node *node, uint64_t digest)
{
    return atomic_exchange(&node->seen, digest);
}

void node_follow_seen(struct node *node, const struct inode *before, const struct inode *after)
{
    uint64_t expected = stamp_digest(before);

    atomic_compare_exchange_strong(&node->seen, &expected, stamp_digest(after));
    node_note_likeness(node, after);
}

bool node_changed_while_open(struct node *node, const struct inode *inode)
{
    return node->type == S_IFREG && node->seen != stamp_digest(inode) && node_any_fd(node);
}

void node_set_whole_size(struct node *node, uint64_t size)
{
    node->whole_size = size;
}

uint64_t node_whole_size(const struct node *node)
{
    return node->type == S_IFREG ? node->whole_size : 0;
}

bool node_claim_sync(struct node *node)
{
    lock_take(&node->tree->lock);
    bool claimed = !node->unsynced;
    node->unsynced = true;
    node->refs += claimed;
    lock_drop(&node->tree->lock);
    return claimed;
}

void node_release_sync(struct node *node)
{
    lock_take(&node->tree->lock);
    node->unsynced = false;
    lock_drop(&node->tree->lock);
}
