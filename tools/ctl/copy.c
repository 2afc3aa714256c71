#include "tools/ctl/copy.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/path.h"
#include "fs/jobs/copies/copies.h"
#include "fs/jobs/copies/handover.h"
#include "fs/volume/home/backups.h"
#include "fs/volume/rules/rulebook.h"

bool is_working_catalog(const char *path)
{
    AUTO_FREE char *dir = path_directory(path), *lock = xasprintf("%s-lock", path);
    AUTO_FREE char *marker_path = path_join(dir, MARKER_NAME);
    struct marker marker;

    return !access(lock, F_OK) || (!marker_read(AT_FDCWD, marker_path, &marker) &&
                                   !strcmp(marker.catalog, basename(path)));
}

bool is_backup(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    return fd >= 0 && is_catalog_file(fd) && !is_working_catalog(path);
}

static void complain(const struct copy *copy, const char *text)
{
    log_error("%s%s%s", text, copy->advice ? "; " : "", copy->advice ? copy->advice : "");
}

static int make_file(struct copy *copy)
{
    copy->dir_fd = open(copy->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return copy->dir_fd < 0 ? -errno : tempfile_open(&copy->file, copy->dir_fd);
}

/* The file is made only now: it may be in the very mount, and must not be in the snapshot. */
static int store(void *context, void *data, size_t size, uint64_t offset)
{
    struct copy *copy = context;
    int err = copy->file.fd >= 0 ? 0 : make_file(copy);

    if (!err && offset < copy->size) /* the snapshot has started again */
        err = sys_result(ftruncate(copy->file.fd, (off_t)offset));
    if (!err)
        err = pwrite_full(copy->file.fd, data, size, offset);
    if (err)
        log_error("%s: %s", quoted(copy->dir), error_text(err));
    copy->size = offset + size;
    return err;
}

static ssize_t receive(struct session *session, const struct question *question)
{
    struct copy *copy = session->context;

    if (!copy->advice)
        copy->advice = json_name(question->about, "advice");
    copy->has_owner |= json_object_object_get(question->about, "marked") != NULL;
    copy->is_marked |= json_flag(question->about, "marked");
    return store(copy, question->data, question->given,
                 json_flag(question->about, "start") ? 0 : copy->size);
}

static bool take_from_volume(struct copy *copy, const struct session *session, const char *from)
{
    struct session own = session_new("snapshot");
    struct location location;
    struct error error;

    own.options.db = session->options.db;
    own.answer = receive;
    own.context = copy;
    json_set_bool(own.request, "restarts", true);
    if (!location_find(from, &own.options, &location, &error))
        copy->path = xstrdup(location.path);
    location_clear(&location);
    return session_run(&own, (char **)&from, 1) == 0;
}

/* By way of SQLite, so that a WAL beside it comes along. */
static bool take_from_file(struct copy *copy, const char *from)
{
    AUTO_FREE char *dir = path_directory(from);
    AUTO_CLOSE int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct catalog *catalog;
    struct error error;

    copy->path = xstrdup("");
    if (catalog_open(dir_fd, basename(from), from, CATALOG_SCRATCH, &catalog, &error)) {
        complain(copy, error.text);
        return false;
    }
    int err = catalog_snapshot(catalog, store, copy);
    catalog_close(catalog);
    if (err)
        log_error("%s: cannot be copied: %s", quoted(from), error_text(err));
    return !err;
}

static struct copy copy_new(const char *dir)
{
    return (struct copy){xstrdup(dir ? dir : temporary_directory()), -1, NO_TEMPFILE};
}

static bool open_taken(struct copy *copy, const char *from)
{
    struct error error;

    if (copy->file.fd < 0)
        return false;

    int err = catalog_open_private(copy->file.fd, from, &copy->catalog, &error);
    if (!err && catalog_get_settings(copy->catalog, &copy->settings))
        err = fail(&error, -ECATALOG, "%s: %s", quoted(from), error_text(-ECATALOG));
    if (err == -ECATALOG)
        complain(copy, error.text);
    else if (err)
        log_error("%s", error.text);
    return !err;
}

bool copy_take(struct copy *copy, const struct session *session, const char *from, const char *dir)
{
    *copy = copy_new(dir);
    return (is_backup(from) ? take_from_file(copy, from) : take_from_volume(copy, session, from)) &&
           open_taken(copy, from);
}

bool copy_take_as_it_is(struct copy *copy, const struct session *session, const char *from)
{
    struct volume_options options = {session->options.db, .access = ACCESS_SCRATCH,
                                     .as_it_is = true};
    struct home *home = NULL;
    struct location location;
    struct error error;

    *copy = copy_new(NULL);
    bool is_taken = !location_find(from, &options, &location, &error) && !location.address &&
                    !home_open(location.root, &options, &home, &error) &&
                    !catalog_snapshot(home_catalog(home), store, copy) &&
                    !catalog_open_private(copy->file.fd, from, &copy->catalog, &error);
    if (is_taken)
        copy->advice = xstrdup(home_restore_advice(home).text);
    if (home)
        home_close(home);
    location_clear(&location);
    return is_taken;
}

void copy_tell_owner(const struct copy *copy, const struct session *session, const char *from,
                     bool is_intact)
{
    if (!copy->has_owner || copy->is_marked != is_intact)
        return;

    struct session own = session_new("snapshot");
    own.options.db = session->options.db;
    json_set_bool(own.request, "intact", is_intact);
    session_run(&own, (char **)&from, 1);
}

bool copy_is_intact(struct copy *copy, struct session *session, const char *from)
{
    struct cancel cancel = session_cancel(session);
    int err = copy_verify(copy->catalog, &cancel);
    AUTO_FREE char *text =
        xasprintf("%s: %s, so nothing was replaced", quoted(from),
                  err == -ECANCELED ? "stopped while checking the copy"
                                    : "the catalog is damaged (crcfs-ctl check says where)");

    if (err == -ECANCELED)
        log_error("%s", text);
    else if (err)
        complain(copy, text);
    if (err != -ECANCELED)
        copy_tell_owner(copy, session, from, !err);
    return !err;
}

bool copy_make_strict(struct copy *copy, bool for_tree)
{
    int err = copy_drop_wide_intents(copy->catalog);

    if (!err && for_tree)
        err = stored_rules_make_strict(copy->catalog);
    if (!err && for_tree && copy->settings.adopt) {
        copy->settings.adopt = false;
        err = catalog_put_settings(copy->catalog, &copy->settings);
    }
    if (err || (err = catalog_sync(copy->catalog)))
        log_error("%s: %s", quoted(copy->dir), error_text(err));
    return !err;
}

void copy_seal(struct copy *copy)
{
    if (copy->catalog)
        catalog_close(copy->catalog);
    copy->catalog = NULL;
}

void copy_drop(struct copy *copy)
{
    copy_seal(copy);
    tempfile_close(&copy->file);
    close_if_open(&copy->dir_fd);
    free(copy->dir);
    free(copy->path);
    free(copy->advice);
}

json_object *copy_event(const struct copy *copy, const char *what, const char *catalog_path)
{
    json_object *event = event_new(what, NULL);

    json_set_name(event, "catalog", catalog_path);
    json_set_int(event, "bytes", (int64_t)copy->size);
    return event;
}

static bool install_copy(struct session *session, const char *what, struct install *install,
                         struct copy *copy)
{
    AUTO_FREE char *kept = NULL;
    struct error error;
    bool restoring = !strcmp(what, "restore");
    int err = install_check(install, copy->catalog, &error);

    if (!err && !restoring && !copy_make_strict(copy, true))
        return false;
    if (!err)
        err = hand_over_evidence(install, copy->catalog, restoring, &error);
    copy_seal(copy);
    if (err || install_finish(install, &copy->file, copy->settings.id, restoring, &kept, &error)) {
        log_error("%s", error.text);
        return false;
    }

    AUTO_JSON json_object *event = copy_event(copy, what, install->catalog_path);
    json_set_name(event, "tree", install->root);
    if (kept)
        json_set_name(event, "replaced", kept);
    session_sink(session).emit(session, event);
    return true;
}

static bool is_in_tree(const char *path, const char *root)
{
    struct location location;
    struct error error;
    bool inside =
        !is_backup(path) && !location_find(path, &(struct volume_options){0}, &location, &error);

    if (inside) {
        inside = !strcmp(location.root, root);
        location_clear(&location);
    }
    return inside;
}

/* For a catalog that has gone back in time. It is then made as strict as a backup. */
static bool take_own(struct copy *copy, const struct install *install, const char *dir)
{
    *copy = copy_new(dir);
    copy->advice = xstrdup(volume_restore_advice(install->root).text);
    return take_from_file(copy, install->catalog_path) && open_taken(copy, install->catalog_path);
}

int copy_into_tree(struct session *session, const char *what, const char *from, const char *root)
{
    bool restoring = !strcmp(what, "restore"), done = false;
    const char *db = restoring ? session->options.db : NULL;
    struct install install;
    struct error error;
    struct copy copy;

    if (from && is_in_tree(from, root)) {
        log_error("%s: is in the destination itself; a catalog cannot take its own place",
                  quoted(from));
        return EXIT_TROUBLE;
    }
    if (restoring)
        session->options.db = NULL; /* it said where the catalog goes, not where it comes from */
    if (install_begin(&install, root, db, !restoring, &error)) {
        log_error("%s", error.text);
    } else {
        AUTO_FREE char *dir = path_directory(install.catalog_path);
        done = (from ? copy_take(&copy, session, from, dir) : take_own(&copy, &install, dir)) &&
               copy_is_intact(&copy, session, from ? from : root) &&
               (from || copy_make_strict(&copy, false)) &&
               install_copy(session, what, &install, &copy);
        copy_drop(&copy);
    }
    install_end(&install);
    return done ? 0 : EXIT_TROUBLE;
}
