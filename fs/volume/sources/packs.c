#include "fs/volume/sources/packs.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/lock.h"
#include "fs/volume/sources/parity_dir.h"
#include "fs/volume/store/cache.h"

#define PACK_NAME "%016" PRIx64 ".pack"

/* These bound the work of moving what is left of a pack, and of counting it. */
#define PACK_SIZE (256 * MIB)
#define PACK_STRIPES 16384

struct packs {
    struct home *home;
    struct catalog *catalog;

    struct lock lock;
    int dir_fd; /* holds the directory's lock, from the first change on */

    /* The pack that is being filled, unless `fd` is -1. */
    int fd;
    int64_t newest;
    uint64_t size, stripes;
    bool unsynced;

    struct ranges thinned; /* packs that have lost parity since they were tidied */
};

struct packs *packs_open(struct home *home)
{
    struct packs *packs = xcalloc(1, sizeof(*packs));

    *packs = (struct packs){home, home_catalog(home), LOCK_INIT(LOCK_PACKS), -1, -1};
    return packs;
}

static void begin(struct packs *packs)
{
    lock_take(&packs->lock);
    caller_enter(home_owner(packs->home));
}

static void end(struct packs *packs)
{
    caller_leave(home_owner(packs->home));
    lock_drop(&packs->lock);
}

static int sync_newest(struct packs *packs)
{
    int err = packs->unsynced ? sys_result(fsync(packs->fd)) : 0;

    packs->unsynced = false;
    return err;
}

static void stop_filling(struct packs *packs)
{
    sync_newest(packs);
    close_if_open(&packs->fd);
    packs->fd = -1;
}

static void leave_directory(struct packs *packs)
{
    stop_filling(packs);
    close_if_open(&packs->dir_fd);
    packs->dir_fd = -1;
}

void packs_close(struct packs *packs)
{
    leave_directory(packs);
    ranges_clear(&packs->thinned);
    free(packs);
}

static struct short_text pack_name(int64_t pack)
{
    struct short_text name;

    snprintf(name.text, sizeof(name.text), PACK_NAME, (uint64_t)pack);
    return name;
}

/* By the directory's path, since it may have been deleted, moved or put back at any time. */
static int open_by_path(struct packs *packs, int64_t pack, int flags)
{
    AUTO_FREE char *dir = parity_dir_path(packs->home);
    AUTO_FREE char *path = xasprintf("%s/%s", dir, pack_name(pack).text);

    return sys_result(
        openat(home_fd(packs->home), path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

static bool is_at_its_path(struct packs *packs, int fd, const char *name)
{
    AUTO_FREE char *dir = parity_dir_path(packs->home);
    AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
    struct stat held, named;

    return fd >= 0 && !fstat(fd, &held) && !fstatat(home_fd(packs->home), path, &named, 0) &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino &&
           (S_ISDIR(held.st_mode) || (uint64_t)held.st_size == packs->size);
}

static int enter_directory(struct packs *packs, struct error *error)
{
    if (is_at_its_path(packs, packs->dir_fd, "."))
        return 0;
    leave_directory(packs);
    packs->dir_fd = parity_dir_enter(packs->home, error);
    return MIN(packs->dir_fd, 0);
}

/* The caller clears the result. */
static struct ranges list_packs(struct packs *packs, const char *dir)
{
    int fd = openat(home_fd(packs->home), dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    struct ranges numbers = {0};

    for (const struct dirent *entry; stream && (entry = readdir(stream));) {
        int64_t pack = strtoll(entry->d_name, NULL, 16);
        if (pack > 0 && pack < INT64_MAX && !strcmp(entry->d_name, pack_name(pack).text))
            ranges_add(&numbers, (uint64_t)pack, (uint64_t)pack + 1);
    }
    if (stream)
        closedir(stream);
    else
        close_if_open(&fd);
    return numbers;
}

/* Steps `pack`, at first 0, to the next of a set. */
static bool next_pack(const struct ranges *set, int64_t *pack)
{
    const struct range *next = ranges_next(set, (uint64_t)*pack + 1);

    *pack = next ? MAX((int64_t)next->start, *pack + 1) : 0;
    return next;
}

/* ---- Adding ---- */

static bool has_room(const struct packs *packs)
{
    return packs->size < PACK_SIZE && packs->stripes < PACK_STRIPES;
}

/* Goes on with a pack, unless its end is not where the catalog has it. */
static bool resume_pack(struct packs *packs, int64_t pack)
{
    struct pack_use use;
    struct stat st;
    int fd = openat(packs->dir_fd, pack_name(pack).text, O_RDWR | O_NOFOLLOW | O_CLOEXEC);

    packs->fd = fd;
    packs->newest = pack;
    if (fd >= 0 && !fstat(fd, &st) && S_ISREG(st.st_mode) && st.st_nlink == 1 &&
        !catalog_pack_use(packs->catalog, pack, &use) && use.end <= (uint64_t)st.st_size) {
        packs->size = (uint64_t)st.st_size;
        packs->stripes = use.stripes;
        if (has_room(packs))
            return true;
    }
    stop_filling(packs);
    return false;
}

/* Packs are named by the time, so that no copy of the volume has another of the same name. */
static int start_pack(struct packs *packs, int64_t after)
{
    stop_filling(packs);
    packs->newest = MAX(MAX(after, packs->newest) + 1, realtime_ns() / NS_PER_US);
    packs->size = packs->stripes = 0;
    packs->fd = sys_result(openat(packs->dir_fd, pack_name(packs->newest).text,
                                  O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    return packs->fd < 0 ? packs->fd : sync_directory(packs->dir_fd);
}

static int choose_pack(struct packs *packs)
{
    int64_t last = 0;

    if (has_room(packs) && is_at_its_path(packs, packs->fd, pack_name(packs->newest).text))
        return 0;
    stop_filling(packs);
    catalog_last_pack(packs->catalog, &last);
    return last && resume_pack(packs, last) ? 0 : start_pack(packs, last);
}

/* Gives the stripe the end of the newest pack. */
static int append(struct packs *packs, struct stripe *stripe, const void *data)
{
    uint64_t start = packs->size, length = stripe->extent.length;
    int err = pwrite_full(packs->fd, data, length, start);

    stripe->extent = (struct extent){packs->newest, start, length};
    if (!err)
        err = catalog_put_stripe(packs->catalog, stripe);
    if (err) {
        if (ftruncate(packs->fd, (off_t)start) < 0)
            stop_filling(packs);
        ranges_add(&packs->thinned, (uint64_t)packs->newest, (uint64_t)packs->newest + 1);
        return err;
    }
    if (length >= MIB) /* or the sync at the end would have all of it to write */
        sync_file_range(packs->fd, (off_t)start, (off_t)length, SYNC_FILE_RANGE_WRITE);
    packs->size += length;
    packs->stripes++;
    packs->unsynced = true;
    return 0;
}

static void release(struct packs *packs, struct extent extent)
{
    AUTO_CLOSE int fd = extent.pack ? open_by_path(packs, extent.pack, O_WRONLY) : -1;

    if (fd < 0)
        return;
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)extent.start,
              (off_t)extent.length);
    ranges_add(&packs->thinned, (uint64_t)extent.pack, (uint64_t)extent.pack + 1);
}

static int put_locked(struct packs *packs, struct stripe *stripe, const void *data,
                      struct error *error)
{
    AUTO_STRIPE struct stripe old = {0};
    bool replaces = !catalog_get_stripe(packs->catalog, stripe->record, stripe->number, &old);
    int err = enter_directory(packs, error);

    if (err)
        return err;
    err = catalog_admit(packs->catalog, DEMAND_GROW);
    if (err)
        return fail(error, err, "the catalog cannot take a note of it: %s", error_text(err));
    err = choose_pack(packs);
    if (!err)
        err = append(packs, stripe, data);
    if (err)
        return parity_dir_fail(packs->home, err, error);
    if (replaces)
        release(packs, old.extent);
    return 0;
}

int packs_put(struct packs *packs, struct stripe *stripe, const void *data, struct error *error)
{
    begin(packs);
    int err = home_parity(packs->home) ? put_locked(packs, stripe, data, error) : 0;
    end(packs);
    return err;
}

/* ---- Giving back ---- */

int packs_drop(struct packs *packs, int64_t id, uint64_t from, uint64_t to)
{
    AUTO_STRIPE struct stripe stripe = {0};
    int err = 0;

    for (; from < to && !err; from = stripe.number + 1) {
        begin(packs);
        err = catalog_next_stripe(packs->catalog, id, from, &stripe);
        if (!err)
            err = stripe.number < to ? catalog_delete_stripe(packs->catalog, &stripe) : -ENOENT;
        if (!err)
            release(packs, stripe.extent);
        end(packs);
    }
    return err == -ENOENT ? 0 : err;
}

/* Moves one stripe out of a pack. -ENOENT if it has none left. */
static int move_one(struct packs *packs, int64_t pack, int fd)
{
    AUTO_STRIPE struct stripe stripe = {0};
    int err = catalog_stripe_in_pack(packs->catalog, pack, &stripe);

    if (err)
        return err;
    if (stripe.extent.pack != pack)
        return -ECATALOG;

    AUTO_FREE void *data = xcalloc(stripe.extent.length, 1);
    ssize_t count = pread_full(fd, data, stripe.extent.length, stripe.extent.start);
    if (count != (ssize_t)stripe.extent.length)
        return -EIO; /* it stays, until a scrub has made that parity again */
    err = choose_pack(packs);
    if (!err && packs->newest == pack)
        err = start_pack(packs, pack);
    return err ? err : append(packs, &stripe, data);
}

/* With the lock held, though not throughout. */
static int tidy_pack(struct packs *packs, int64_t pack, const struct cancel *cancel)
{
    AUTO_CLOSE int fd = open_by_path(packs, pack, O_RDONLY);
    struct pack_use use;
    struct stat st;
    int err = fd < 0 || fstat(fd, &st) < 0 ? -ENOENT : catalog_pack_use(packs->catalog, pack, &use);

    if (err || (use.stripes && 2 * use.bytes > (uint64_t)st.st_size))
        return err == -ENOENT ? 0 : err;
    if (packs->newest == pack)
        stop_filling(packs);

    while (!(err = cancel_check(cancel)) && !(err = move_one(packs, pack, fd))) {
        end(packs);
        begin(packs);
    }
    if (err != -ENOENT)
        return err;

    /* What was moved must outlast the pack that it came from. */
    err = sync_newest(packs);
    if (!err)
        err = catalog_sync(packs->catalog);
    return err ? err : sys_result(unlinkat(packs->dir_fd, pack_name(pack).text, 0));
}

/* Of parity that has been given another directory. */
static void empty_default_directory(struct packs *packs)
{
    struct ranges found = list_packs(packs, DEFAULT_PARITY_DIR);
    struct pack_use use;

    for (int64_t pack = 0; next_pack(&found, &pack);) {
        AUTO_FREE char *path = xasprintf(DEFAULT_PARITY_DIR "/%s", pack_name(pack).text);
        if (!catalog_pack_use(packs->catalog, pack, &use) && !use.stripes)
            unlinkat(home_fd(packs->home), path, 0);
    }
    ranges_clear(&found);
    unlinkat(home_fd(packs->home), DEFAULT_PARITY_DIR, AT_REMOVEDIR);
}

int packs_tidy(struct packs *packs, bool all, const struct cancel *cancel)
{
    AUTO_FREE char *dir = parity_dir_path(packs->home);
    struct error unheard;

    begin(packs);
    struct ranges chosen = all ? list_packs(packs, dir) : ranges_copy(&packs->thinned);
    int err = chosen.count ? enter_directory(packs, &unheard) : 0, worst = err;
    ranges_clear(&packs->thinned);
    for (int64_t pack = 0; !err && next_pack(&chosen, &pack) && !cancel_check(cancel);) {
        int untidy = tidy_pack(packs, pack, cancel);
        worst = worst ? worst : untidy;
    }
    if (all && dir[0] == '/')
        empty_default_directory(packs);
    err = sync_newest(packs);
    stop_filling(packs); /* or a directory that is deleted would keep its space */
    end(packs);
    ranges_clear(&chosen);
    return worst ? worst : err;
}

int packs_configure(struct packs *packs, struct healing_settings *settings, bool claims,
                    struct error *error)
{
    begin(packs);
    leave_directory(packs);
    int err = claims ? parity_dir_claim(packs->home, settings, error) : 0;
    caller_leave(home_owner(packs->home));

    if (!err) {
        err = home_set_healing(packs->home, settings);
        if (!err && !settings->parity && catalog_may_have_stripes(packs->catalog))
            err = catalog_clear_stripes(packs->catalog);
        if (err)
            fail(error, err, "%s: %s", quoted(home_catalog_path(packs->home)), error_text(err));
    }
    lock_drop(&packs->lock);
    return err;
}

/* ---- Reading ---- */

int pack_open(struct packs *packs, int64_t pack)
{
    caller_enter(home_owner(packs->home));
    int fd = open_by_path(packs, pack, O_RDONLY);
    caller_leave(home_owner(packs->home));
    return fd;
}

static uint64_t pack_size(struct packs *packs, int64_t pack)
{
    AUTO_CLOSE int fd = pack_open(packs, pack);
    struct stat st;

    return fd < 0 || fstat(fd, &st) < 0 ? 0 : (uint64_t)st.st_size;
}

bool packs_hold(struct packs *packs, struct extent extent, struct coverage_memo *memo)
{
    if (memo->pack != extent.pack || memo->size < extent.start + extent.length)
        *memo = (struct coverage_memo){extent.pack, pack_size(packs, extent.pack)};
    return extent.length && memo->size >= extent.start + extent.length;
}

void packs_evict(struct packs *packs)
{
    AUTO_FREE char *dir = parity_dir_path(packs->home);
    struct ranges found = list_packs(packs, dir);

    for (int64_t pack = 0; next_pack(&found, &pack);) {
        AUTO_CLOSE int fd = pack_open(packs, pack);
        if (fd >= 0)
            cache_evict(home_store(packs->home), fd);
    }
    ranges_clear(&found);
}

void packs_recover(struct packs *packs)
{
    int64_t last;
    AUTO_CLOSE int fd = catalog_last_pack(packs->catalog, &last) ? -1 : pack_open(packs, last);
    struct stat st;

    if (fd >= 0 && fstat(fd, &st) == 0)
        catalog_make_due_beyond(packs->catalog, last, (uint64_t)st.st_size);
}
