#include "db/timeline.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "db/query.h"

/* ---- The count in the catalog ---- */

static int read_pair(void *pair, const struct value *row, bool intact)
{
    if (!intact)
        return -ECATALOG;
    ((int64_t *)pair)[0] = row[1].number;
    ((int64_t *)pair)[1] = row[2].number;
    return 0;
}

/* With no count that can be read, nothing is held against the catalog, and it starts again. */
void timeline_load(struct catalog *catalog)
{
    int64_t pair[2] = {0};

    query_rows(catalog, "SELECT * FROM timeline", NO_VALUES, read_pair, pair);
    catalog->moment = (struct moment){pair[0], pair[1]};
}

int timeline_advance(struct catalog *catalog, struct moment *next)
{
    *next = catalog->moment;
    if (!catalog->is_witnessed)
        return 0;
    *next = (struct moment){next->commits + 1, realtime_ns() / NS_PER_S};
    return query_put_once(catalog, "REPLACE INTO timeline VALUES (?, ?, ?, ?)",
                          VALUES(INT(1), INT(next->commits), INT(next->time)));
}

struct moment catalog_moment(struct catalog *catalog)
{
    catalog_lock(catalog);
    struct moment moment = catalog->moment;
    catalog_unlock(catalog);
    return moment;
}

/* ---- The witness ---- */

/* Little-endian. One that is torn or rotten fails its check, and says nothing. */
struct testimony {
    uint64_t commits, time, check;
};

static uint64_t check_of(const struct testimony *testimony)
{
    return htole64(hash_key(0, testimony, offsetof(struct testimony, check)));
}

static int open_witness(int dir_fd, const char *name, int flags)
{
    AUTO_FREE char *witness = xasprintf("%s" WITNESS_SUFFIX, name);

    return sys_result(openat(dir_fd, witness, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
}

struct moment witness_read(int dir_fd, const char *name)
{
    AUTO_CLOSE int fd = open_witness(dir_fd, name, O_RDONLY);
    AUTO_FREE char *rescued = xasprintf("%s" RESCUED_SUFFIX, name);
    struct testimony said;

    if (fd < 0 || faccessat(dir_fd, rescued, F_OK, 0) == 0 ||
        pread_full(fd, &said, sizeof(said), 0) != sizeof(said) || said.check != check_of(&said))
        return (struct moment){0};
    return (struct moment){(int64_t)le64toh(said.commits), (int64_t)le64toh(said.time)};
}

int witness_dismiss(int dir_fd, const char *name)
{
    AUTO_FREE char *witness = xasprintf("%s" WITNESS_SUFFIX, name);

    if (unlinkat(dir_fd, witness, 0) < 0)
        return errno == ENOENT ? 0 : -errno;

    AUTO_CLOSE int fd = sys_result(openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return fd < 0 ? fd : sync_directory(fd);
}

/* What root makes beside a user's catalog must stay that user's to write. */
static int create_witness(const struct catalog *catalog)
{
    int fd = open_witness(catalog->dir_fd, catalog->name, O_WRONLY | O_CREAT | O_EXCL);
    struct stat st;

    if (fd >= 0 && geteuid() == 0 && !fstatat(catalog->dir_fd, catalog->name, &st, 0) &&
        st.st_uid != 0 && fchown(fd, st.st_uid, st.st_gid) < 0)
        log_notice("cannot give the catalog's witness its owner: %s", error_text(-errno));
    return fd;
}

/* By its name each time, since a mover may have replaced it. A failure only leaves it behind. */
void witness_tell(const struct catalog *catalog, struct moment durable)
{
    struct testimony testimony = {htole64((uint64_t)durable.commits),
                                  htole64((uint64_t)durable.time)};

    if (!catalog->is_witnessed)
        return;

    AUTO_CLOSE int fd = open_witness(catalog->dir_fd, catalog->name, O_WRONLY);
    if (fd == -ENOENT)
        fd = create_witness(catalog);
    testimony.check = check_of(&testimony);
    if (fd >= 0)
        pwrite_full(fd, &testimony, sizeof(testimony), 0);
}

/*
 * A catalog that has no witness yet is new, upgraded, restored or a copy, and so far may be all
 * that only in its WAL. If that were lost, nothing would show that the witness is its own. So it
 * gets a first count, which goes straight into the main file.
 */
void catalog_start_witness(struct catalog *catalog)
{
    catalog->is_witnessed = true;
    if (witness_read(catalog->dir_fd, catalog->name).commits)
        return;
    catalog_lock(catalog);
    bool is_durable = !transaction_commit_script(catalog, "") && transaction_empty_wal(catalog);
    if (is_durable)
        witness_tell(catalog, catalog->moment);
    catalog_unlock(catalog);
}

/* ---- Going back on purpose ---- */

int catalog_get_rewind(struct catalog *catalog, struct rewind *rewind)
{
    int64_t pair[2] = {0};
    int err = query_rows(catalog, "SELECT * FROM rewind", NO_VALUES, read_pair, pair);

    *rewind = (struct rewind){pair[0], pair[1]};
    return err;
}

int catalog_put_rewind(struct catalog *catalog, const struct rewind *rewind)
{
    if (!rewind)
        return query_change(catalog, "DELETE FROM rewind", NO_VALUES);
    return query_put(catalog, "REPLACE INTO rewind VALUES (?, ?, ?, ?)",
                     VALUES(INT(1), INT(rewind->to), INT(rewind->at)));
}
