/* The ways in to binding: by a node that is to be used, and by a name that is looked up. */
#include <fcntl.h>
#include <string.h>

#include "common/path.h"
#include "fs/volume/binding/facts.h"

struct binder *binder_open(struct home *home, struct rulebook *rules, struct tree *tree,
                           struct journal *journal, struct files *files)
{
    struct binder *binder = xcalloc(1, sizeof(*binder));

    *binder = (struct binder){home,
                              home_catalog(home),
                              rules,
                              tree,
                              journal,
                              files,
                              .matching = LOCK_INIT(LOCK_MATCHING),
                              .lock = LOCK_INIT(LOCK_NAMES),
                              .unclaimed = PTHREAD_COND_INITIALIZER,
                              .next_spare = random_number()};
    node_set_tag(tree_root(tree), ROOT_RECORD);
    return binder;
}

void binder_close(struct binder *binder)
{
    hash_free(&binder->ties_by_node);
    hash_free(&binder->ties_by_record);
    free(binder);
}

/* As bind_name(), for a node that may be an alias. */
static int bind_either(struct binder *binder, struct node *node, const struct place *place,
                       const struct inode *inode, enum bind_reach reach, struct bound *bound)
{
    AUTO_NODE struct node *shared = node_alias(node) ? node_twin(node, inode, NO_ALIAS) : NULL;

    return bind_name(binder, shared ? shared : node, place, inode, reach, bound);
}

int bind_file(struct binder *binder, struct node *node, const struct place *place,
              const struct inode *inode, bool create, struct file **out)
{
    bool alias = node_alias(node);
    struct bound bound;
    int err = bind_either(binder, node, place, inode,
                          alias    ? BIND_OWN
                          : create ? BIND_CREATE
                                   : BIND_EXISTING,
                          &bound);

    if (bound.apart && !alias) { /* it has come apart since it was looked up */
        tree_begin_move(binder->tree);
        node_set_name(place->dir, place->name, NULL);
        tree_end_move(binder->tree);
    }
    *out = alias ? bound.apart : bound.of_inode;
    file_put(alias ? bound.of_inode : bound.apart);
    if (*out && place->dir)
        number_keep(binder, node, file_id(*out));
    return !*out && (!err || (alias && err == -ENOENT)) ? -ESTALE : err;
}

/* At `place` if the node is still there, and otherwise wherever it is now. */
static int bind_wherever(struct binder *binder, struct node *node, const struct inode *inode,
                         struct use use, struct file **out)
{
    bool lost_name = true;
    int err = -ESTALE;

    if (use.place->dir && node_is_at(node, use.place)) {
        err = bind_file(binder, node, use.place, inode, use.create, out);
        lost_name = !node_is_at(node, use.place);
    }
    while (err == -ESTALE && lost_name) {
        struct place now = {0};
        struct inode fresh;
        AUTO_CLOSE int fd = node_open(node, O_PATH, &fresh, &now);
        err = fd < 0 && (fd != -ESTALE || !inode)
                  ? fd
                  : bind_file(binder, node, &now, fd < 0 ? inode : &fresh, use.create, out);
        lost_name = now.dir && !node_is_at(node, &now);
        place_clear(&now);
    }
    return err;
}

/* Takes the result of binding a node that may be given a record. */
static int tie_up(struct binder *binder, struct node *node, int err, struct file **out)
{
    if (err == -EIGNORED)
        *out = file_without_record(binder->files);
    else if (err)
        return err;
    tie_add(binder, node, *out);
    return 0;
}

static int try_use(struct binder *binder, struct node *node, const struct inode *inode,
                   struct use use, struct file **out)
{
    binder_lock_for(binder, &(struct claim){{node, use.place->dir}});
    struct file *file = tied_file(binder, node), *ignored = tied_without_record(binder, node);
    int err = 0;
    if (ignored && use.create)
        *out = file_hold(ignored);
    else if (ignored)
        err = -ENOENT;
    else if (file && (!use.by_that_name || node_alias(node)))
        *out = file_hold(file);
    else
        err = bind_wherever(binder, node, inode, use, out);
    err = tie_up(binder, node, err, out);
    if (!err && inode && !file && file_has_record(*out) && !node_alias(node))
        ruling_enter_links(binder, node, inode);
    binder_unlock(binder);
    return err;
}

int bind_use(struct binder *binder, struct node *node, const struct inode *inode, struct use use,
             struct file **out)
{
    int err = try_use(binder, node, inode, use, out);

    if (err != -EUNMATCHED)
        return err;
    err = bind_match_links(binder);
    return err ? err : try_use(binder, node, inode, use, out);
}

int bind_give_record(struct binder *binder, struct node *node, const struct inode *inode,
                     struct use use)
{
    struct file *bound = NULL;

    binder_lock_for(binder, &(struct claim){{node, use.place->dir}});
    struct file *file = tied_without_record(binder, node);
    int err = file ? bind_wherever(binder, node, inode, use, &bound) : 0;
    if (!err && file && bound == file)
        ruling_enter_links(binder, node, inode);
    binder_unlock(binder);
    file_put(bound);
    if (err == -EUNMATCHED || (!err && bound != file))
        return -EBUSY;
    return err == -EIGNORED ? 0 : err; /* it has just been moved back */
}

int bind_made(struct binder *binder, struct node *node, const struct place *place,
              const struct inode *inode, struct file **out)
{
    /* A store with no birth times may have reused the number of a file that is still open. */
    if (tied_file(binder, node) || tied_without_record(binder, node))
        return -ESTALE;
    return tie_up(binder, node, bind_new(binder, node, place, inode, out), out);
}

void bind_release(struct binder *binder, struct node *node, struct file *file)
{
    lock_take(&binder->lock); /* this binds no name, so no claim is in its way */
    tie_remove(binder, node);
    binder_unlock(binder);
    file_put(file);
}

int bind_alias(struct binder *binder, struct node *alias, struct file **rival)
{
    struct place place = {0};
    struct bound bound = {0};
    struct inode inode;

    binder_lock(binder);
    AUTO_CLOSE int fd = node_open(alias, O_PATH, &inode, &place);
    int err = fd < 0 ? fd : bind_either(binder, alias, &place, &inode, BIND_OWN, &bound);
    binder_unlock(binder);
    if (rival && bound.apart)
        *rival = bound.of_inode;
    else
        file_put(bound.of_inode);
    file_put(bound.apart);
    place_clear(&place);
    return err == -ENOENT || (!err && !bound.apart) ? -ESTALE : err;
}

/*
 * Only an inode that has another name, or is open, can be another file's. Nearly always the name's
 * record says that it is not, which takes no lock to see.
 */
static bool may_be_apart(struct binder *binder, const struct place *place, struct node *node,
                         const struct inode *inode)
{
    struct record record = {0};
    int64_t id;

    if (!S_ISREG(inode->st.st_mode) || node_alias(node))
        return node_alias(node);
    if (inode->st.st_nlink == 1 && !node_any_fd(node))
        return false;

    int64_t parent = node_tag(place->dir);
    if (!parent)
        return true;

    int err = catalog_get_entry(binder->catalog, parent, place->name, false, &id);
    if (!err)
        err = catalog_get_record(binder->catalog, id, &record);
    ranges_clear(&record.blank);
    return err != -ENOENT && !has_hint_of(binder, &record, node);
}

/* Swaps the node for an alias, or the reverse. An error is left for an open to meet. */
static void choose_node(struct binder *binder, const struct place *place, struct node **node,
                        const struct inode *inode)
{
    struct bound bound;
    int err = bind_either(binder, *node, place, inode, BIND_LOOK, &bound);

    file_put(bound.of_inode);
    file_put(bound.apart);
    if ((err && err != -ENOENT) || bound.alias == node_alias(*node))
        return;

    AUTO_NODE struct node *old = *node;
    *node = node_twin(old, inode, bound.alias);
    tree_begin_move(binder->tree);
    node_set_name(place->dir, place->name, *node);
    tree_end_move(binder->tree);
}

/* As node_lookup(). It points `place` at the spelling that the node has, which `*spelled` owns. */
static int look_up(struct place *place, char **spelled, struct node **node, struct inode *inode)
{
    int err = node_lookup(place->dir, place->name, node, inode);

    if (!err && node_folds(place->dir) && !node_is_at(*node, place))
        node_spell(place->dir, place->name, spelled);
    place->name = *spelled ? *spelled : place->name;
    return err;
}

int bind_lookup_locked(struct binder *binder, const struct place *asked, struct node **node,
                       struct inode *inode)
{
    AUTO_FREE char *spelled = NULL;
    struct place place = *asked;
    int err = look_up(&place, &spelled, node, inode);

    if (!err && may_be_apart(binder, &place, *node, inode))
        choose_node(binder, &place, node, inode);
    return err;
}

int bind_lookup(struct binder *binder, struct node *dir, const char *name, struct node **node,
                struct inode *inode)
{
    AUTO_FREE char *spelled = NULL;
    struct place place = {dir, (char *)name};
    int err = look_up(&place, &spelled, node, inode);

    if (err || !may_be_apart(binder, &place, *node, inode))
        return err;
    binder_lock_for(binder, &(struct claim){{*node, dir}});
    if (node_is_at(*node, &place)) {
        choose_node(binder, &place, node, inode);
    } else {
        node_put(*node, 1);
        *node = NULL;
        err = bind_lookup_locked(binder, &place, node, inode);
    }
    binder_unlock(binder);
    return err;
}

int bind_resolve(struct binder *binder, const char *path, struct node **node, struct inode *inode)
{
    AUTO_FREE char *above = path_parent(path);
    AUTO_NODE struct node *dir = NULL;

    int err = node_resolve(tree_root(binder->tree), above, *path ? &dir : node, inode);
    if (err || !*path)
        return err;
    return node_type(dir) == S_IFDIR ? bind_lookup(binder, dir, basename(path), node, inode)
                                     : -ENOENT;
}
