/*
 * Bringing back folders, and finding what each is called in a copy.
 *
 * The catalog has only a folder's files. Its mode, symbolic links and empty directories come from a
 * copy, where it may have another name. Its files tell which: if new/b/f was found as old/b/f, that
 * is a vote for old/b as new/b, and for old as new. A file may have a twin in a stranger's folder,
 * as a licence has, so the votes are counted at the end, against all the files that the candidate
 * has. But a file at its own path settles the matter at once.
 *
 * A folder that is there is left alone, since its links may have been deleted on purpose. So one
 * that is made is first marked in the catalog as *bare*, until some repair has completed it.
 */
#include <inttypes.h>
#include <string.h>

#include "common/path.h"
#include "fs/jobs/repair/inside.h"

static void note_made(struct repair *r, const char *folder)
{
    memo_put(&r->memo, memo_key("folders"), (struct note){folder});
    memo_mark(&r->memo, memo_key("made %s", folder));
}

/* Without the mark a folder is only not completed later, so failing to set it stops nothing. */
static void mark_bare(struct repair *r, const char *folder, bool bare)
{
    struct entry entry;

    if (!r->dry_run && !volume_find(r->job->volume, folder, true, &entry))
        bind_set_bare(volume_binder(r->job->volume), entry.id, bare);
}

void folders_resume(struct repair *r, const char *folder)
{
    AUTO_NODE struct node *dir = NULL;
    struct entry entry;
    struct inode inode;

    if (volume_find(r->job->volume, folder, true, &entry) ||
        !bind_is_bare(volume_binder(r->job->volume), entry.id) ||
        memo_has(&r->memo, memo_key("made %s", folder)) ||
        volume_resolve(r->job->volume, folder, &dir, &inode) || node_type(dir) != S_IFDIR)
        return;
    note_made(r, folder);
    memo_mark(&r->memo, memo_key("resumed %s", folder));
    if ((inode.st.st_mode & ACCESSPERMS) == BARE_MODE) /* or else a copy or its user chose it */
        memo_mark(&r->memo, memo_key("shapeless %s", folder));
}

static bool is_unsettled(struct repair *r, const char *folder)
{
    return memo_has(&r->memo, memo_key("made %s", folder)) &&
           !memo_has(&r->memo, memo_key("settled %s", folder));
}

static bool ask_ownership(struct repair *r, int64_t copy, const char *path, bool found,
                          struct ownership *model)
{
    json_object *about = question_about("directory", copy, path);

    json_set_bool(about, "found", found);
    return ask_copy(r, (struct question){about, model, 0, sizeof(*model)}) == sizeof(*model);
}

static int make_folder(struct repair *r, struct node *parent, const char *path)
{
    struct ownership model;
    bool copied = false;

    for (int64_t copy = 0; copy < r->copies && !copied; copy++)
        copied = ask_ownership(r, copy, path, false, &model);
    mark_bare(r, path, true);

    int err = make_directory(r, parent, path, copied ? &model : NULL);
    if (!err)
        note_made(r, path);
    return err;
}

static struct memo_key votes_key(int64_t copy, const char *folder, const char *there)
{
    return memo_key("votes %" PRId64 " %zu %s %s", copy, strlen(folder), folder, there);
}

static bool is_recorded(struct repair *r, const char *path)
{
    struct entry entry;

    return !volume_find(r->job->volume, path, false, &entry) ||
           !volume_find(r->job->volume, path, true, &entry);
}

/* Whether the volume still has `there` as a folder of its own, which files were only moved from. */
static bool is_another_folder(struct repair *r, const char *folder, int64_t copy, const char *there)
{
    struct copied_listing listing = {copy, there, .all = true};

    while (copied_next(r, &listing)) {
        AUTO_FREE char *stayed = path_join(there, listing.child.name);
        AUTO_FREE char *moved = path_join(folder, listing.child.name);
        AUTO_NODE struct node *node = NULL;
        struct inode inode;
        if (!path_below(folder, stayed) && !is_recorded(r, moved) &&
            !volume_resolve(r->job->volume, stayed, &node, &inode))
            return true;
    }
    return false;
}

/* Whether several of the files that the copy has below `there`, and most of them, have voted. */
static bool is_majority(struct repair *r, int64_t votes, int64_t copy, const char *there)
{
    uint64_t files;

    if (votes < 2)
        return false;

    json_object *about = question_about("count", copy, there);
    json_set_int(about, "most", 2 * votes);
    return ask_copy(r, (struct question){about, &files, 0, sizeof(files)}) == sizeof(files) &&
           files < 2 * (uint64_t)votes;
}

/* Unless the votes say otherwise, it has its own name, in whatever its parent is called there. */
static char *elect(struct repair *r, const char *folder, int64_t copy)
{
    struct memo_key candidates = memo_key("candidates %" PRId64 " %s", copy, folder);
    AUTO_FREE char *parent = path_parent(folder);
    AUTO_NOTE struct note above = {0};
    AUTO_NOTE struct note candidate = {0};

    memo_next(&r->memo, memo_key("called %" PRId64 " %s", copy, parent), &above);

    char *best = path_join(above.text ? above.text : parent, basename(folder));
    int64_t most = memo_count(&r->memo, votes_key(copy, folder, best), 0);
    while (memo_next(&r->memo, candidates, &candidate)) {
        int64_t votes = memo_count(&r->memo, votes_key(copy, folder, candidate.text), 0);
        if (votes > most && is_majority(r, votes, copy, candidate.text) &&
            !is_another_folder(r, folder, copy, candidate.text)) {
            free(best);
            best = xstrdup(candidate.text);
            most = votes;
        }
    }
    return best;
}

/* Once for a whole tree. */
static void tell_bare(struct repair *r, const char *folder)
{
    AUTO_FREE char *parent = path_parent(folder);

    memo_mark(&r->memo, memo_key("bare %s", folder));
    if (!memo_has(&r->memo, memo_key("bare %s", parent)))
        job_notice(r->job, folder,
                   "no copy is known to have this folder, so its mode, symbolic links and empty "
                   "directories are not restored; to add them, repair it again with --from, and a "
                   "copy that has it at this path");
}

/*
 * A folder above the paths that were named gets its mode, but nothing that was not asked for. The
 * mirror has a say only if no copy that was given has the folder.
 */
static void settle(struct repair *r, const char *folder, bool by_votes)
{
    bool resumed = memo_has(&r->memo, memo_key("resumed %s", folder));
    bool shapeless = memo_has(&r->memo, memo_key("shapeless %s", folder));
    bool shaped = false;

    memo_mark(&r->memo, memo_key("settled %s", folder));
    for (int64_t copy = 0; copy < (shaped ? r->given : r->copies); copy++) {
        AUTO_FREE char *there = by_votes ? elect(r, folder, copy) : xstrdup(folder);
        struct ownership model;
        memo_put(&r->memo, memo_key("called %" PRId64 " %s", copy, folder), (struct note){there});
        if (!ask_ownership(r, copy, there, true, &model))
            continue;
        if (!shaped && !r->dry_run && (resumed ? shapeless : strcmp(there, folder) != 0))
            shape_directory(r, folder, &model);
        shaped = true;
        if (job_includes(r->job, folder))
            furnish(r, folder, copy, there);
    }
    r->any |= shaped;
    if (!shaped && !resumed)
        tell_bare(r, folder);
    if (shaped && job_includes(r->job, folder) && !job_cancelled(r->job))
        mark_bare(r, folder, false);
}

static void hear_origin(struct repair *r, const struct target *t, bool votes)
{
    const struct donor *origin = &t->donors.origin;
    AUTO_FREE char *folder = path_parent(t->path);
    AUTO_FREE char *there = xstrdup(origin->path ? origin->path : "");

    for (; *folder && *there; path_trim(folder)) {
        path_trim(there);
        if (!is_unsettled(r, folder))
            continue;
        if (!origin->found) {
            settle(r, folder, false);
        } else if (votes) {
            memo_count(&r->memo, votes_key(origin->copy, folder, there), 1);
            memo_put(&r->memo, memo_key("candidates %" PRId64 " %s", origin->copy, folder),
                     (struct note){there});
        }
    }
}

int reach_parent(struct repair *r, struct target *t, struct node **dir)
{
    AUTO_FREE char *above = xstrdup(t->path);
    struct inode inode;
    bool made = false;
    int err = 0;

    *dir = node_get(volume_root(r->job->volume));
    for (char *slash = strchr(above, '/'); slash && !err; slash = strchr(slash + 1, '/')) {
        AUTO_NODE struct node *parent = *dir;
        *dir = NULL;
        *slash = '\0';
        err = node_lookup(parent, basename(above), dir, &inode);
        made |= err == -ENOENT;
        if (err == -ENOENT)
            err = make_folder(r, parent, above);
        if (!err && !*dir)
            err = node_lookup(parent, basename(above), dir, &inode);
        if (!err && node_type(*dir) != S_IFDIR)
            err = -ENOTDIR;
        *slash = '/';
    }
    if (made && !err)
        hear_origin(r, t, false);
    return err;
}

void folders_note(struct repair *r, struct target *t)
{
    AUTO_FREE char *gone = r->dry_run ? volume_gone_above(r->job->volume, t->path) : NULL;
    AUTO_FREE char *folder = path_parent(t->path);
    bool wanted = false;

    for (; *folder; path_trim(folder)) {
        if (gone && path_below(folder, gone))
            note_made(r, folder);
        else
            folders_resume(r, folder);
        wanted |= is_unsettled(r, folder);
    }
    if (wanted) {
        donors_locate(r, t);
        hear_origin(r, t, true);
    }
}

/* In the order of their paths, so each comes after its parent. */
void folders_finish(struct repair *r)
{
    AUTO_NOTE struct note folder = {0};

    while (!job_cancelled(r->job) && memo_next(&r->memo, memo_key("folders"), &folder))
        if (is_unsettled(r, folder.text))
            settle(r, folder.text, true);
}
