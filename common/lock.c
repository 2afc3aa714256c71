#include "common/lock.h"

static _Thread_local unsigned held; /* a bit for each rank */

static void note_taken(enum lock_rank rank)
{
    assert(held >> rank == 0);
    held |= 1U << rank;
}

static void note_dropped(enum lock_rank rank)
{
    assert(lock_is_held(rank));
    held &= ~(1U << rank);
}

void lock_take(struct lock *lock)
{
    note_taken(lock->rank);
    busy_mutex_lock(&lock->mutex);
}

void lock_drop(struct lock *lock)
{
    note_dropped(lock->rank);
    pthread_mutex_unlock(&lock->mutex);
}

void shared_lock_read(struct shared_lock *lock)
{
    note_taken(lock->rank);
    pthread_rwlock_rdlock(&lock->rwlock);
}

void shared_lock_write(struct shared_lock *lock)
{
    note_taken(lock->rank);
    pthread_rwlock_wrlock(&lock->rwlock);
}

void shared_lock_drop(struct shared_lock *lock)
{
    note_dropped(lock->rank);
    pthread_rwlock_unlock(&lock->rwlock);
}

bool lock_is_held(enum lock_rank rank)
{
    return held & 1U << rank;
}

bool no_lock_is_held(void)
{
    return !held;
}
