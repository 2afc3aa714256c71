/* The tables of nodes and names. reach.c gets from a node to its inode. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "fs/volume/home/marker.h"
#include "fs/volume/node/inside.h"

static uint64_t name_hash(const struct node *dir, const char *text)
{
    return hash_key((uintptr_t)dir, text, strlen(text));
}

mode_t node_type(const struct node *node)
{
    return node->type;
}

dev_t node_device(const struct node *node)
{
    return node->device;
}

struct hint node_hint(const struct node *node)
{
    return (struct hint){node->inode, node->birth};
}

bool node_is_local(const struct node *node)
{
    return node->local;
}

bool node_is_mount_root(const struct node *node)
{
    return node->mount_root;
}

bool node_is_foreign(const struct node *node)
{
    return node->foreign;
}

enum alias node_alias(const struct node *node)
{
    return node->alias;
}

bool node_hides(const struct node *dir, const char *name)
{
    bool is_home = dir == dir->tree->root &&
                   !(node_folds_case(dir) ? strcasecmp(name, HOME_NAME) : strcmp(name, HOME_NAME));

    return is_home || home_has_draft(dir->tree->home, name) ||
           home_has_catalog_file(dir->tree->home, dir->device, dir->inode, name);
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

static struct node *new_node(struct tree *tree, const struct inode *inode)
{
    struct node *node = xcalloc(1, sizeof(*node));

    node->tree = tree;
    node_identify(node, inode);
    node->local = inode->local;
    node->foreign = inode->foreign;
    node->fd = -1;
    if (node->type == S_IFREG)
        node->seen = stamp_digest(inode);
    return node;
}

/* Returns the directory, with the reference that the name had. */
static struct node *free_name(struct name *name)
{
    struct node *dir = name->dir;

    *name->slot = name->next;
    if (name->next)
        name->next->slot = name->slot;
    hash_remove(&dir->tree->names, &name->link);
    free(name);
    return dir;
}

/* Returns its descriptor, to be closed. */
static int free_node(struct node *node)
{
    int fd = node_take_fd(node);

    hash_remove(&node->tree->nodes, &node->link);
    if (node->number)
        hash_remove(&node->tree->numbers, &node->by_number);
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
        node->tag = 0;
        if (node->names)
            drop_name(node->names);
    }

    struct name *name = xcalloc(1, sizeof(*name) + strlen(text) + 1);
    *name = (struct name){.dir = dir, .node = node, .next = node->names, .slot = &node->names};
    if (name->next)
        name->next->slot = &name->next;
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

bool node_is_below(struct node *node, const struct node *dir)
{
    bool is_below = false;

    lock_take(&node->tree->lock);
    for (struct name *name = node->names; name && !is_below; name = name->next)
        is_below = is_within(name->dir, dir);
    lock_drop(&node->tree->lock);
    return is_below;
}

int node_found(struct node *dir, const char *text, const struct inode *inode, uint32_t changes,
               struct node **out)
{
    struct tree *tree = dir->tree;
    int err = 0;

    lock_take(&tree->lock);
    struct name *name = find_name(dir, text);
    struct node *named = name ? name->node : NULL;
    struct node *node = changes == dir->changes ? tree_match(tree, named, inode) : NULL;

    if (changes != dir->changes) {
        err = -ECHANGED;
    } else if (node && node != named && node->type == S_IFDIR && is_within(dir, node)) {
        err = -ELOOP; /* a bind mount of an ancestor */
    } else {
        *out = node ? node : new_node(tree, inode);
        (*out)->refs++;
        (*out)->mount_root = inode->mount_root;
        if (!inode->local &&
            inode->st.st_dev == dir->device) /* a whole disk folds, or none of it */
            (*out)->folding |= dir->folding & (FOLDS_CASE | FOLDS_FORM);
        set_name(dir, text, *out);
    }
    lock_drop(&tree->lock);
    return err;
}

uint32_t node_changes(struct node *dir)
{
    lock_take(&dir->tree->lock);
    uint32_t changes = dir->changes;
    lock_drop(&dir->tree->lock);
    return changes;
}

struct node *node_enter(struct node *dir, const char *name, const struct inode *inode)
{
    struct node *node = NULL;

    lock_take(&dir->tree->lock);
    struct name *known = name ? find_name(dir, name) : NULL; /* if a lookup has been quicker */
    if (!known || !node_is(known->node, inode))
        tree_reclaim_number(dir->tree, inode, true);
    if (name) {
        folding_note(dir, name, true);
    } else {
        node = new_node(dir->tree, inode);
        node->refs = 1;
        node->deleted = true;
    }
    lock_drop(&dir->tree->lock);
    if (name)
        node_found(dir, name, inode, node_changes(dir), &node);
    return node;
}

struct node *node_twin(struct node *node, const struct inode *inode, enum alias alias)
{
    struct tree *tree = node->tree;

    lock_take(&tree->lock);
    struct node *twin = alias ? NULL : tree_find(tree, inode);
    if (!twin) {
        twin = new_node(tree, inode);
        twin->alias = (uint8_t)alias;
    }
    twin->refs++;
    lock_drop(&tree->lock);
    return twin;
}

void tree_begin_move(struct tree *tree)
{
    shared_lock_read(&tree->moves);
}

void tree_end_move(struct tree *tree)
{
    shared_lock_drop(&tree->moves);
}

void node_set_name(struct node *dir, const char *name, struct node *node)
{
    assert(lock_is_held(LOCK_MOVES));
    lock_take(&dir->tree->lock);
    set_name(dir, name, node);
    folding_note(dir, name, node);
    dir->changes++;
    lock_drop(&dir->tree->lock);
}

void node_unlinked(struct node *node, int pin, bool deleted)
{
    int unused = pin;

    lock_take(&node->tree->lock);
    node->deleted |= deleted;
    if (!node->names && pin >= 0) {
        int held = node_take_fd(node); /* which may be in use, and will do as well */
        node->fd = held < 0 ? pin : held;
        unused = held < 0 ? -1 : pin;
    }
    lock_drop(&node->tree->lock);
    close_if_open(&unused);
}

void node_relinked(struct node *node)
{
    node_keep(node, NULL);
    lock_take(&node->tree->lock);
    int pin = node_take_fd(node);
    lock_drop(&node->tree->lock);
    close_if_open(&pin);
}

struct node *node_get(struct node *node)
{
    lock_take(&node->tree->lock);
    node->refs++;
    lock_drop(&node->tree->lock);
    return node;
}

void node_put(struct node *node, uint64_t count)
{
    struct tree *tree = node->tree;

    lock_take(&tree->lock);
    assert(node->refs >= count);
    while (node->kept && is_abandoned_with(node, node->refs - count)) {
        lock_drop(&tree->lock);
        node_keep(node, NULL);
        lock_take(&tree->lock);
    }
    int fd = release(node, count);
    lock_drop(&tree->lock);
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
    lock_take(&node->tree->lock);
    struct name *name = node->names;
    while (name && index--)
        name = name->next;
    if (name) {
        *place = (struct place){name->dir, xstrdup(name->text)};
        name->dir->refs++;
    }
    lock_drop(&node->tree->lock);
    return name;
}

struct node *node_parent(struct node *node)
{
    lock_take(&node->tree->lock);
    struct node *dir = parent_of(node);
    if (dir)
        dir->refs++;
    lock_drop(&node->tree->lock);
    return dir;
}

bool node_is_at(struct node *node, const struct place *place)
{
    lock_take(&node->tree->lock);
    struct name *name = find_name(place->dir, place->name);
    bool is_at = name && name->node == node;
    lock_drop(&node->tree->lock);
    return is_at;
}

char *node_path(struct node *node)
{
    size_t size = 0;

    lock_take(&node->tree->lock);
    for (struct name *name = node->names; name; name = name->dir->names)
        size += strlen(name->text) + 1;

    char *path = xcalloc(size + 1, 1), *start = path + size;
    for (struct name *name = node->names; name; name = name->dir->names) {
        size_t length = strlen(name->text);
        start -= length + 1;
        *(char *)mempcpy(start, name->text, length) = name == node->names ? '\0' : '/';
    }
    lock_drop(&node->tree->lock);
    return path;
}

void node_set_deleted(struct node *node, bool deleted)
{
    lock_take(&node->tree->lock);
    node->deleted = deleted;
    lock_drop(&node->tree->lock);
}

bool node_is_deleted(struct node *node)
{
    lock_take(&node->tree->lock);
    bool deleted = node->deleted;
    lock_drop(&node->tree->lock);
    return deleted;
}

int tree_open(const struct home *home, void (*release_kept)(void *kept), struct tree **out)
{
    const struct store *store = home_store(home);
    struct tree *tree = *out = xcalloc(1, sizeof(*tree));
    struct inode inode;

    *tree = (struct tree){home,
                          store,
                          release_kept,
                          .modes = SHARED_LOCK_INIT(LOCK_MODES),
                          .moves = SHARED_LOCK_INIT(LOCK_MOVES),
                          .lock = LOCK_INIT(LOCK_TREE)};

    int err = store_stat(store, store->root_fd, "", &inode);
    if (err)
        return err;
    tree->root = new_node(tree, &inode);
    tree->root->refs = 1;
    tree->root->fd = fd_reopen(store->root_fd, O_PATH);
    node_take_number(tree->root, (struct number){ROOT_NUMBER});
    if (tree->root->fd < 0)
        return tree->root->fd;

    AUTO_FREE char *spelled = NULL;
    err = node_spell(tree->root, HOME_NAME, &spelled); /* finds out whether the store folds */
    return err == -ENOENT ? 0 : err;
}

struct node *tree_root(const struct tree *tree)
{
    return tree->root;
}

/* The kernel does not give back its references at an unmount. */
void tree_close(struct tree *tree)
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
    hash_free(&tree->numbers);
    folding_end(tree);
    free(tree);
}
