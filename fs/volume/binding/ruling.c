/*
 * Which rule holds for a file. Rules speak of paths, and a file can have several: a download that
 * is linked into a library is as precious as the rest of that, so the strictest of them decides.
 */
#include "common/path.h"
#include "fs/volume/binding/inside.h"

/* Each open looks at them all, so a file that has more is simply protected. */
#define MAX_NAMES 64

/* A node keeps its earlier names, even one that a rename outside the mount has taken. */
static bool still_leads_to(struct binder *binder, const char *path, const struct node *node)
{
    struct inode inode;
    int err = store_stat_path(home_store(binder->home), path, &inode);

    return err ? err != -ENOENT : node_is(node, &inode);
}

static char *path_of(const struct place *place)
{
    AUTO_FREE char *dir = node_path(place->dir);

    return path_join(dir, place->name);
}

/* False if it has no name. */
static bool strictest_of_node(struct binder *binder, struct node *node, enum action *strictest)
{
    struct place place;
    size_t i = 0;

    for (*strictest = ACTION_IGNORE;
         *strictest != ACTION_PROTECT && node_nth_place(node, i, &place); i++) {
        AUTO_FREE char *path = path_of(&place);
        enum action action = i < MAX_NAMES ? rulebook_action(binder->rules, path) : ACTION_PROTECT;

        if (action != *strictest && (i == 0 || still_leads_to(binder, path, node)))
            *strictest = action_of_both(*strictest, action);
        place_clear(&place);
    }
    return i > 0;
}

static enum action of_entry(struct binder *binder, const struct entry *entry)
{
    AUTO_FREE char *path = NULL;

    return catalog_entry_path(binder->catalog, entry, &path) ? ACTION_PROTECT
                                                             : rulebook_action(binder->rules, path);
}

/* `strictest` is that of some of its names, which for nearly every file are all of them. */
static enum action strictest_of_record(struct binder *binder, struct file *file,
                                       enum action strictest)
{
    struct entry name = {0};

    if (!(file_view(file).condition.flags & RECORD_LINKED))
        return strictest;
    for (size_t i = 0; strictest != ACTION_PROTECT; i++) {
        int err = catalog_next_name(binder->catalog, file_id(file), &name);
        if (err == -ENOENT)
            break;

        enum action action = err || i == MAX_NAMES ? ACTION_PROTECT : of_entry(binder, &name);
        strictest = action_of_both(strictest, action);
    }
    return strictest;
}

bool ruling_ignores(struct binder *binder, struct node *node)
{
    enum action action;

    return rulebook_has(binder->rules, ACTION_IGNORE) && strictest_of_node(binder, node, &action) &&
           action == ACTION_IGNORE;
}

bool bind_uncovers(struct binder *binder, const struct place *from, const struct place *to,
                   bool is_dir)
{
    if (!rulebook_has(binder->rules, ACTION_IGNORE))
        return false;

    AUTO_FREE char *old = path_of(from), *new = path_of(to);
    if (!is_dir)
        return rulebook_ignores(binder->rules, old, false) &&
               !rulebook_ignores(binder->rules, new, false);

    bool may = rules_may_uncover(rulebook_borrow(binder->rules), old, new);
    rulebook_return(binder->rules);
    return may;
}

bool bind_has_ignored_name(struct binder *binder, struct node *node)
{
    bool may_have = rulebook_has(binder->rules, ACTION_IGNORE), has = false;
    struct place place;

    for (size_t i = 0; may_have && !has && i < MAX_NAMES && node_nth_place(node, i, &place); i++) {
        AUTO_FREE char *path = path_of(&place);
        has = rulebook_ignores(binder->rules, path, false);
        place_clear(&place);
    }
    return has;
}

void ruling_enter_links(struct binder *binder, struct node *node, const struct inode *inode)
{
    struct place place;

    if (inode->st.st_nlink == 1 || !rulebook_has(binder->rules, ACTION_IGNORE))
        return;
    for (size_t i = 0; i < MAX_NAMES && node_nth_place(node, i, &place); i++) {
        AUTO_FREE char *path = path_of(&place);
        struct file *file = NULL;

        if (rulebook_ignores(binder->rules, path, false) && still_leads_to(binder, path, node))
            bind_file(binder, node, &place, inode, false, &file);
        file_put(file);
        place_clear(&place);
    }
}

enum action bind_action(struct binder *binder, struct file *file, const char *path)
{
    return action_in_force(file_view(file).condition,
                           strictest_of_record(binder, file, rulebook_action(binder->rules, path)));
}

enum action ruling_of_entry(struct binder *binder, struct file *file, const struct entry *entry)
{
    AUTO_FREE char *path = NULL;

    return rulebook_is_empty(binder->rules) || catalog_entry_path(binder->catalog, entry, &path)
               ? ACTION_PROTECT
               : bind_action(binder, file, path);
}

/* A file that has been deleted while it is open stays as it was. */
void ruling_apply(struct binder *binder, struct node *node, struct file *file)
{
    enum action action;

    if (rulebook_is_empty(binder->rules))
        file_set_action(file, ACTION_PROTECT);
    else if (strictest_of_node(binder, node, &action))
        file_set_action(file, strictest_of_record(binder, file, action));
}
