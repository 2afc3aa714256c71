/*
 * A file's record while it is in use. There is one `struct file` however many handles share it.
 *
 * Nothing outside this folder writes to a record. The layers above report what they saw or did,
 * here and in segments.h, and the record draws the conclusion. Any thread may call.
 */
#pragma once

#include "db/history.h"
#include "fs/volume/journal/intent.h"
#include "fs/volume/record/state.h"

struct file;
struct files;

/* ---- The table ---- */

/*
 * Told when a finding opens or changes its kind, and of what has been healed. Where healing may yet
 * end a finding, it is told once that has been tried. It must not call back.
 */
typedef void file_listener(void *context, int64_t id, const struct finding *finding);

struct files *files_open(struct home *home, struct journal *journal, file_listener *listener,
                         void *context);
void files_close(struct files *files);

/* Writes the changes of every file in use to the catalog. */
int files_flush(struct files *files);

/* These return a reference. A new record knows nothing, and a copy has no hint. */
int file_get(struct files *files, int64_t id, struct file **out);
int file_new(struct files *files, const struct inode *inode, struct file **out);
int file_copy(struct file *file, struct file **out);
struct file *file_hold(struct file *file);

/*
 * A file that is ignored gets no record, but those who have it open still share a `struct file`,
 * for its lock. The second makes that a new record after all, and is for the file's writer.
 */
struct file *file_without_record(struct files *files);
int file_give_record(struct file *file, const struct inode *inode);
bool file_has_record(const struct file *file);

/* Accepts NULL. The last reference stores the record, or deletes it if it is an orphan. */
void file_put(struct file *file);

/* It may have no name now. If it has none when its last reference goes, so does it. */
int file_orphan(struct file *file);

/* -ECATALOG if any row of a record is damaged or lost, in a catalog that no volume has open. */
int stored_record_audit(struct catalog *catalog, int64_t id);

/* ---- Looking ---- */

int64_t file_id(const struct file *file);
uint64_t file_size(struct file *file);

/* Those that it is to have. A change to the volume's waits until the record is out of use. */
sum_set file_sums(const struct file *file);

/* Whether recovery would drop its record, so that a change to it needs no intent. */
bool file_is_provisional(const struct file *file);

struct file_view {
    struct record record; /* without its `blank` */
    struct condition condition;
    bool knows_nothing;
};

struct file_view file_view(struct file *file);

struct file_status {
    enum state state;
    enum state sound_state; /* what that would be with no finding */
    uint64_t size;
    int64_t changed; /* seconds: its ctime */
    int64_t mtime;
    struct hint hint;
    bool touched;    /* it may have been edited outside since it last verified */
    bool pristine;   /* as RECORD_PRISTINE */
    bool summed;     /* it has some checksum of the whole */
    bool unfinished; /* a scrub has left a pass over it half done */
    bool expected;   /* it is held to `sums`, which are all that is known */
    struct checksums sums;
    int64_t recorded, verified, attempted;
    struct finding finding; /* the caller clears its ranges */
};

struct file_status file_status(struct file *file);

/* What it should hold. The size of one that is held to checksums is only that of the wrong file. */
struct fixity file_fixity(struct file *file);

static inline struct fixity status_fixity(const struct file_status *status)
{
    return (struct fixity){!status->expected, status->size, status->sums};
}

/* ---- Its rule ---- */

/* Binding says what the rules make of its names. The others go by action_in_force(). */
void file_set_action(struct file *file, enum action action);
enum action file_action(struct file *file);

/* Whether it is read unchecked. A difference is then -EIGNORED, and no finding. */
bool file_is_ignored(struct file *file);

/*
 * For a writer, before a change that the sums cannot follow since it keeps bad bytes. From now on
 * those are no longer rot to be healed. If `anywhere`, nor are any others until all have matched.
 */
int file_mark_overwritten(struct file *file, bool anywhere);
bool file_is_overwritten(struct file *file);

/* ---- The file's bytes ---- */

/* Readers share the lock, and a writer has it alone: nobody sees bytes and sums that disagree. */
void file_begin_reading(struct file *file);
void file_begin_writing(struct file *file);
void file_end_access(struct file *file);

/*
 * With that lock held. The version changes when bytes that the file already had may have, so a
 * reader can tell whether what it saw before it let go of the lock still holds.
 */
uint64_t file_version(const struct file *file);
void file_new_version(struct file *file);

/* Whether its sums have been given up since it came into use, and its size taken anew. */
bool file_was_forgotten(const struct file *file);

/* For a writer, inside a change: makes an intent durable. That for bytes is padded if it can be. */
int file_cover_bytes(struct file *file, struct node *node, struct byte_cover cover, bool appends);
int file_await_stamp(struct file *file, bool sets_mtime);

/* As intent_cover_stamp(), if the file needs that. */
int file_cover_stamp(struct file *file, uint64_t *ticket);

/* Makes the record durable now, if recovery could otherwise undo what it has just been told. */
int file_outlast_crash(struct file *file);

/* ---- What was seen of its inode ---- */

/* Compares it with the record. -EDAMAGE or -EEDITED if the size differs. */
int file_observe(struct file *file, const struct inode *inode);

/* Only remembers it if the ctime is not the record's: a program may have been at the file. */
void file_notice(struct file *file, const struct inode *inode);

/* Whether a difference would be taken as an edit to follow, not as a finding. */
bool file_is_adoptable(struct file *file, const struct inode *inode);

/* While the count is above 0, an edit is a finding even under outside=adopt. */
void file_forbid_adoption(struct file *file, int step);

/* Whether it may learn nothing from this inode, until the sums that it has are seen to match. */
bool file_is_in_doubt(struct file *file, const struct inode *inode);

/* Every recorded segment has matched, unless there is a finding, while the inode was like this. */
void file_vouch(struct file *file, const struct inode *inode);

/*
 * Bracket a change of our own. It will hide any outside edit behind a new mtime, so the first has
 * the record remember one. Call it before the change's intent is written.
 */
int file_before_change(struct file *file, const struct inode *inode);
void file_after_change(struct file *file, const struct inode *inode);

/* A change to its names has moved its ctime. */
void file_note_ctime(struct file *file, const struct inode *inode);

/*
 * Binding calls the first before it lets the record stand for an inode. If that may be another
 * file, with other readers, the sums are *inherited* until they have matched or are given up. The
 * right to read the file is then no right to them.
 */
void file_meet(struct file *file, const struct inode *inode);
bool file_has_inherited(struct file *file);

/* The record is now that of this inode; or of none, for all zeros. */
int file_set_hint(struct file *file, struct hint hint);

/* Makes one of the NOTE transitions, if the record's condition allows it. */
void file_note(struct file *file, enum transition note);

/* Puts the record in the catalog's open transaction now. */
int file_store(struct file *file);

/* ---- Findings ---- */

/* These bytes differ from their sums. -EDAMAGE, -EEDITED, or -ECATALOG if the sums are to blame. */
int file_differs(struct file *file, const struct inode *inode, struct range range);

/* FOUND_UNREADABLE or FOUND_MISSING, of these bytes. */
int file_found(struct file *file, enum transition found, struct range range);

/* These bytes are right again, by END_RESTORED, _REPAIRED or _HEALED. The last ends the finding. */
int file_is_right(struct file *file, enum transition end, struct range range);

/*
 * Bracket an attempt to put it right, of which there may be several at once. Meanwhile no other
 * reader takes the credit for bytes that have been put back, and nobody is told of the finding.
 */
void file_begin_mending(struct file *file);
void file_end_mending(struct file *file);

/* Counts the healings that have written bytes which the finding still holds. Returns the count. */
int file_count_healers(struct file *file, int step);

/* Tells of a finding that waits for healing, unless that is under way. So does its last put. */
void file_tell(struct file *file);

/* Adds a finding of the kind STATE_HEALED to the history, and tells the listener. */
int file_was_healed(struct file *file, const struct finding *healed, const struct amendment *sums);

/* Adds to the history that these bytes were repaired, though others are still bad. */
int file_was_partly_repaired(struct file *file, const struct ranges *right,
                             const struct amendment *sums);

/* What the damaged file holds. The history gets that, if the finding ends while it is in use. */
void file_was_found_as(struct file *file, const struct fixity *found);

/* It has lost its last name, which was `path`, or NULL if it has no finding. That ends one. */
int file_lost_name(struct file *file, enum transition end, const char *path);

/* For a writer. Gives up the sums and any finding, to take the content as it is now. */
int file_forget(struct file *file, enum transition end, const struct inode *inode);

/* For a writer. By FOUND_UNEXPECTED or _DISPROVED, gives up all sums but those `expected`. */
int file_expect(struct file *file, enum transition found, const struct inode *inode,
                const struct checksums *expected);

/* The first bad range that ends after `offset`; or an empty one, at TO_THE_END. */
struct range file_next_bad(struct file *file, uint64_t offset);

/* ---- Its parity. A file whose sums have changed is *due* for some. ---- */

/* The second says that it is due no more, unless it has changed since the first gave `changes`. */
uint64_t file_changes(struct file *file);
void file_was_tended(struct file *file, uint64_t changes);

/* It is due now, changed or not. */
void file_make_due(struct file *file);

/* ---- A scrub's pass over it ---- */

struct pass {
    int64_t run, begun; /* when the scrub began, and the pass; microseconds, or 0 for no scrub */
};

/*
 * Marks the file as reached by `pass->run`; false if it already is. With `resume` it takes up an
 * unfinished pass, at `offset`. One that is not `resumable` leaves the next run nothing to take up.
 */
bool file_begin_pass(struct file *file, struct pass *pass, bool resume, bool resumable,
                     uint64_t *offset);
void file_advance_pass(struct file *file, const struct pass *pass, uint64_t offset);

/* A `whole` pass that leaves no finding counts as a verification, at the time that it began. */
int file_end_pass(struct file *file, const struct pass *pass, bool whole);
