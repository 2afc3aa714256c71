/*
 * Which node a stat is of. On a local store the inode number and birth time say. Elsewhere a number
 * can change under a file, and pass to another, and the file's *likeness* has to help.
 */
#include "fs/volume/node/inside.h"

static uint64_t inode_hash(dev_t device, ino_t number)
{
    return hash_key(device, &number, sizeof(number));
}

/* Some stores number a directory by its path, so that it changes in a rename. */
static bool known_by_name(const struct inode *inode)
{
    return S_ISDIR(inode->st.st_mode) && !inode->local;
}

bool node_is(const struct node *node, const struct inode *inode)
{
    if (node->type != (inode->st.st_mode & S_IFMT))
        return false;
    return known_by_name(inode) ||
           (node->device == inode->st.st_dev && hint_equal(node_hint(node), hint_of(inode)));
}

struct node *tree_find(struct tree *tree, const struct inode *inode)
{
    for (struct hash_link *link =
             hash_find(&tree->nodes, inode_hash(inode->st.st_dev, inode->st.st_ino));
         link; link = hash_find_next(link)) {
        struct node *node = container_of(link, struct node, link);
        if (!node->deleted && !node->alias && node_is(node, inode))
            return node;
    }
    return NULL;
}

static uint32_t likeness_of(const struct inode *inode)
{
    const struct stat *st = &inode->st;
    struct stamp stamp = stamp_of(inode);
    uint64_t facts[] = {stamp.size, (uint64_t)stamp.mtime, st->st_mode, st->st_nlink, st->st_uid,
                        st->st_gid};

    return (uint32_t)hash_key(st->st_dev, facts, sizeof(facts));
}

void node_note_likeness(struct node *node, const struct inode *inode)
{
    if (!inode->local)
        node->likeness = likeness_of(inode);
}

static void set_inode(struct node *node, ino_t number)
{
    hash_remove(&node->tree->nodes, &node->link);
    node->inode = number;
    hash_insert(&node->tree->nodes, &node->link, inode_hash(node->device, number));
}

void tree_reclaim_number(struct tree *tree, const struct inode *inode, bool is_new)
{
    struct node *node = inode->st.st_nlink == 1 ? tree_find(tree, inode) : NULL;

    if (node && !node->open_fds && (is_new || node->likeness != likeness_of(inode)))
        set_inode(node, 0);
}

/* With tree.lock held. */
static bool recognise(struct node *node, const struct inode *inode)
{
    if (node_is(node, inode)) {
        node_note_likeness(node, inode);
        return true;
    }
    if (inode->local || node->type != S_IFREG || inode->st.st_nlink != 1 || node->open_fds ||
        node->deleted || node->likeness != likeness_of(inode) || tree_find(node->tree, inode))
        return false;
    set_inode(node, inode->st.st_ino);
    return true;
}

bool node_recognise(struct node *node, const struct inode *inode)
{
    if (inode->local)
        return node_is(node, inode);
    lock_take(&node->tree->lock);
    bool recognised = recognise(node, inode);
    lock_drop(&node->tree->lock);
    return recognised;
}

void node_identify(struct node *node, const struct inode *inode)
{
    node->device = inode->st.st_dev;
    node->inode = inode->st.st_ino;
    node->birth = inode->birth;
    node->type = inode->st.st_mode & S_IFMT;
    node_note_likeness(node, inode);
    hash_insert(&node->tree->nodes, &node->link, inode_hash(node->device, node->inode));
}

struct node *tree_match(struct tree *tree, struct node *named, const struct inode *inode)
{
    if (named && recognise(named, inode))
        return named;
    if (known_by_name(inode))
        return NULL;
    if (!inode->local)
        tree_reclaim_number(tree, inode, false);
    return tree_find(tree, inode);
}
