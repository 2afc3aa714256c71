/* The tables of nodes and names. reach.c gets from a node to its inode. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/volume/internal.h"

/* A name holds a reference to its directory, and none to its node. */
struct name {
    struct hash_link link;
    struct node *dir, *node;
    struct name *next; /* of the same node */
    char text[];
};

static uint64_t name_hash(const struct node *dir, const char *text)
{
    return hash_key((uintptr_t)dir, text, strlen(text));
}

static uint64_t inode_hash(const struct inode *inode)
{
    return hash_key(inode->st.st_dev, &inode->st.st_ino, sizeof(inode->st.st_ino));
}

/* Some stores number a directory by its path, so that it changes in a rename. */
static bool known_by_name(const struct tree *tree, const struct inode *inode)
{
    return S_ISDIR(inode->st.st_mode) && (!tree->volume->store.local || inode->foreign);
}

bool node_is_local(const struct node *node)
{
    return node->tree->volume->store.local && !node->foreign;
}

bool node_known_by_name(const struct node *node)
{
    return node->type == S_IFDIR && !node_is_local(node);
}

bool node_is(const struct node *node, const struct inode *inode)
{
    if (node->type != (inode->st.st_mode & S_IFMT))
        return false;
    return known_by_name(node->tree, inode) ||
           (node->device == inode->st.st_dev && hint_equal(node->hint, hint_of(inode)));
}

static struct name *find_name(struct node *dir, const char *text)
{
    for (struct hash_link *link = hash_find(&dir->tree->names, name_hash(dir, text)); link;
         link = hash_find_next(link)) {
        struct name *name = container_of(link, struct name, link);
        if (name->dir == dir && !strcmp(name->text, text))
            return name;
    }
    return NULL;
}

static struct node *find_node(struct tree *tree, const struct inode *inode)
{
    for (struct hash_link *link = hash_find(&tree->nodes, inode_hash(inode)); link;
         link = hash_find_next(link)) {
        struct node *node = container_of(link, struct node, link);
        if (!node->deleted && node_is(node, inode)) /* a deleted one's number is free again */
            return node;
    }
    return NULL;
}

static struct node *new_node(struct tree *tree, const struct inode *inode)
{
    struct node *node = xcalloc(1, sizeof(*node));

    node->tree = tree;
    node->device = inode->st.st_dev;
    node->hint = hint_of(inode);
    node->type = inode->st.st_mode & S_IFMT;
    node->foreign = inode->foreign;
    node->fd = -1;
    if (node->type == S_IFREG)
        node->seen = stamp_digest(inode);
    hash_insert(&tree->nodes, &node->link, inode_hash(inode));
    return node;
}

/* Returns the directory, with the reference that the name had. */
static struct node *free_name(struct name *name)
{
    struct name **slot = &name->node->names;
    struct node *dir = name->dir;

    while (*slot != name)
        slot = &(*slot)->next;
    *slot = name->next;
    hash_remove(&dir->tree->names, &name->link);
    free(name);
    return dir;
}

/* Returns its descriptor, to be closed. */
static int free_node(struct node *node)
{
    int fd = node_take_fd(node);

    hash_remove(&node->tree->nodes, &node->link);
    free(node);
    return fd;
}

/* Directories that only this name kept go with it. */
static void drop_name(struct name *name)
{
    struct node *dir = free_name(name);

    while (dir && --dir->refs == 0) {
        struct node *above = dir->names ? free_name(dir->names) : NULL;
        int fd = free_node(dir);
        close_if_open(&fd);
        dir = above;
    }
}

/* Whether so many references leave nobody who could open the node. */
static bool is_abandoned_with(const struct node *node, uint64_t refs)
{
    return refs == 0 || (refs == 1 && node->deleted && node->unsynced);
}

/* Returns a descriptor to close outside the lock: closing a pin may delete a large file. */
static int release(struct node *node, uint64_t count)
{
    node->refs -= count;
    if (node->refs > 0)
        return is_abandoned_with(node, node->refs) ? node_take_fd(node) : -1;

    while (node->names)
        drop_name(node->names); // NOLINT(clang-analyzer-unix.Malloc): it unlinks what it frees
    return free_node(node);
}

static void set_name(struct node *dir, const char *text, struct node *node)
{
    struct name *old = find_name(dir, text);

    if (old && old->node == node)
        return;
    if (old)
        drop_name(old);
    if (!node)
        return;
    if (node->type == S_IFDIR) {
        node->record = 0;
        if (node->names)
            drop_name(node->names);
    }

    struct name *name = xcalloc(1, sizeof(*name) + strlen(text) + 1);
    *name = (struct name){.dir = dir, .node = node, .next = node->names};
    memcpy(name->text, text, strlen(text) + 1);
    node->names = name;
    dir->refs++;
    hash_insert(&dir->tree->names, &name->link, name_hash(dir, text));
}

static struct node *parent_of(const struct node *node)
{
    return node->names ? node->names->dir : NULL;
}

static bool is_within(const struct node *inner, const struct node *outer)
{
    while (inner && inner != outer)
        inner = parent_of(inner);
    return inner;
}

int node_found(struct node *dir, const char *text, const struct inode *inode, uint32_t changes,
               struct node **out)
{
    struct tree *tree = dir->tree;
    int err = 0;

    busy_mutex_lock(&tree->mutex);
    struct name *name = find_name(dir, text);
    struct node *node = name && node_is(name->node, inode) ? name->node : NULL;
    if (!node && !known_by_name(tree, inode))
        node = find_node(tree, inode);

    if (changes != dir->changes) {
        err = -EAGAIN;
    } else if (node && node->type == S_IFDIR && is_within(dir, node)) {
        err = -ELOOP; /* a bind mount of an ancestor */
    } else {
        *out = node ? node : new_node(tree, inode);
        (*out)->refs++;
        set_name(dir, text, *out);
    }
    pthread_mutex_unlock(&tree->mutex);
    return err;
}

uint32_t node_changes(struct node *dir)
{
    busy_mutex_lock(&dir->tree->mutex);
    uint32_t changes = dir->changes;
    pthread_mutex_unlock(&dir->tree->mutex);
    return changes;
}

struct node *node_enter(struct node *dir, const char *name, const struct inode *inode)
{
    struct node *node = NULL;

    if (name) {
        node_found(dir, name, inode, node_changes(dir), &node);
        return node;
    }
    busy_mutex_lock(&dir->tree->mutex);
    node = new_node(dir->tree, inode);
    node->refs = 1;
    node->deleted = true;
    pthread_mutex_unlock(&dir->tree->mutex);
    return node;
}

void node_set_name(struct node *dir, const char *name, struct node *node)
{
    busy_mutex_lock(&dir->tree->mutex);
    set_name(dir, name, node);
    dir->changes++;
    pthread_mutex_unlock(&dir->tree->mutex);
}

void node_unlinked(struct node *node, int pin, bool deleted, struct file *record)
{
    int unused = pin;

    busy_mutex_lock(&node->tree->mutex);
    node->deleted |= deleted;
    if (!node->names && pin >= 0) {
        int held = node_take_fd(node); /* which may be borrowed, and will do as well */
        node->fd = held < 0 ? pin : held;
        unused = held < 0 ? -1 : pin;
    }
    if (record && node->fd >= 0 && !node->kept) {
        node->kept = record;
        record = NULL;
    }
    pthread_mutex_unlock(&node->tree->mutex);
    file_put(record);
    close_if_open(&unused);
}

struct node *node_get(struct node *node)
{
    busy_mutex_lock(&node->tree->mutex);
    node->refs++;
    pthread_mutex_unlock(&node->tree->mutex);
    return node;
}

/* Under volume.names, so that a checkpoint never finds the record there and the node without it. */
static void node_drop_kept(struct node *node)
{
    struct tree *tree = node->tree;

    busy_mutex_lock(&tree->volume->names);
    busy_mutex_lock(&tree->mutex);
    struct file *kept = node->kept;
    node->kept = NULL;
    pthread_mutex_unlock(&tree->mutex);
    file_put(kept);
    pthread_mutex_unlock(&tree->volume->names);
}

void node_unpin(struct node *node)
{
    node_drop_kept(node);
    busy_mutex_lock(&node->tree->mutex);
    int pin = node_take_fd(node);
    pthread_mutex_unlock(&node->tree->mutex);
    close_if_open(&pin);
}

void node_put(struct node *node, uint64_t count)
{
    struct tree *tree = node->tree;

    busy_mutex_lock(&tree->mutex);
    if (node->type == S_IFREG && node->kept && is_abandoned_with(node, node->refs - count)) {
        pthread_mutex_unlock(&tree->mutex);
        node_drop_kept(node);
        busy_mutex_lock(&tree->mutex);
    }
    int fd = release(node, count);
    pthread_mutex_unlock(&tree->mutex);
    close_if_open(&fd);
}

void node_put_if_held(struct node **node)
{
    if (*node)
        node_put(*node, 1);
}

void place_clear(struct place *place)
{
    node_put_if_held(&place->dir);
    free(place->name);
    *place = (struct place){0};
}

bool node_nth_place(struct node *node, size_t index, struct place *place)
{
    busy_mutex_lock(&node->tree->mutex);
    struct name *name = node->names;
    while (name && index--)
        name = name->next;
    if (name) {
        *place = (struct place){name->dir, xstrdup(name->text)};
        name->dir->refs++;
    }
    pthread_mutex_unlock(&node->tree->mutex);
    return name;
}

bool node_is_at(struct node *node, const struct place *place)
{
    busy_mutex_lock(&node->tree->mutex);
    struct name *name = find_name(place->dir, place->name);
    bool is_at = name && name->node == node;
    pthread_mutex_unlock(&node->tree->mutex);
    return is_at;
}

char *node_path(struct node *node)
{
    char *path = xstrdup("");

    busy_mutex_lock(&node->tree->mutex);
    for (struct name *name = node->names; name; name = name->dir->names) {
        AUTO_FREE char *below = path;
        path = path_join(name->text, below);
    }
    pthread_mutex_unlock(&node->tree->mutex);
    return path;
}

size_t node_ancestry(struct node *node, int64_t records[static ANCESTRY_MAX])
{
    struct tree *tree = node->tree;
    size_t count = 0;

    busy_mutex_lock(&tree->mutex);
    struct node *dir = node->type == S_IFDIR ? node : parent_of(node);
    for (; dir && dir->record && count < ANCESTRY_MAX; dir = parent_of(dir))
        records[count++] = dir->record;
    pthread_mutex_unlock(&tree->mutex);
    return count;
}

bool node_changed_while_open(struct node *node, const struct inode *inode)
{
    return node->type == S_IFREG && node->seen != stamp_digest(inode) && node_is_open(node);
}

bool node_claim_sync(struct node *node)
{
    busy_mutex_lock(&node->tree->mutex);
    bool claimed = !node->unsynced;
    node->unsynced = true;
    node->refs += claimed;
    pthread_mutex_unlock(&node->tree->mutex);
    return claimed;
}

void node_release_sync(struct node *node)
{
    busy_mutex_lock(&node->tree->mutex);
    node->unsynced = false;
    pthread_mutex_unlock(&node->tree->mutex);
}

void node_set_deleted(struct node *node, bool deleted)
{
    busy_mutex_lock(&node->tree->mutex);
    node->deleted = deleted;
    pthread_mutex_unlock(&node->tree->mutex);
}

bool node_is_deleted(struct node *node)
{
    busy_mutex_lock(&node->tree->mutex);
    bool deleted = node->deleted;
    pthread_mutex_unlock(&node->tree->mutex);
    return deleted;
}

int tree_init(struct tree *tree, struct volume *volume)
{
    struct inode inode;
    int err = store_stat(&volume->store, volume->store.root_fd, "", &inode);

    *tree = (struct tree){volume, PTHREAD_MUTEX_INITIALIZER};
    if (err)
        return err;
    tree->root = new_node(tree, &inode);
    tree->root->refs = 1;
    tree->root->record = ROOT_RECORD;
    tree->root->fd = fd_reopen(volume->store.root_fd, O_PATH);
    return MIN(tree->root->fd, 0);
}

void tree_drop_kept(struct tree *tree)
{
    for (struct hash_link *link = NULL; (link = hash_walk(&tree->nodes, link));) {
        struct node *node = container_of(link, struct node, link);
        if (node->type == S_IFREG && node->kept)
            node_drop_kept(node);
    }
}

/* The kernel does not give back its references at an unmount. */
void tree_destroy(struct tree *tree)
{
    struct hash_table *nodes = &tree->nodes, *names = &tree->names;

    for (struct hash_link *link = hash_walk(nodes, NULL), *next; link; link = next) {
        struct node *node = container_of(link, struct node, link);
        next = hash_walk(nodes, link);
        close_if_open(&node->fd);
        free(node);
    }
    for (struct hash_link *link = hash_walk(names, NULL), *next; link; link = next) {
        next = hash_walk(names, link);
        free(container_of(link, struct name, link));
    }
    hash_free(names);
    hash_free(nodes);
}
