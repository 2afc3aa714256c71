/* Where a long job says that it is running, so that other jobs can ask how it goes. */
#pragma once

#include <pthread.h>

/* Part of whatever the job wants seen. */
struct posting {
    struct posting *next;
};

struct board {
    pthread_mutex_t mutex;
    struct posting *first;
};

#define EMPTY_BOARD ((struct board){PTHREAD_MUTEX_INITIALIZER})

void board_post(struct board *board, struct posting *posting);

/* Waits for any visit to end. */
void board_remove(struct board *board, struct posting *posting);

/* Visits each, oldest first, with the board locked: so `visit` must only copy what it needs. */
void board_each(struct board *board, void (*visit)(void *context, struct posting *posting),
                void *context);
