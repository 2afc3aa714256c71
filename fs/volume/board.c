#include "fs/volume/board.h"

static struct posting **slot_of(struct board *board, const struct posting *posting)
{
    struct posting **slot = &board->first;

    while (*slot != posting)
        slot = &(*slot)->next;
    return slot;
}

void board_post(struct board *board, struct posting *posting)
{
    posting->next = NULL;
    pthread_mutex_lock(&board->mutex);
    *slot_of(board, NULL) = posting;
    pthread_mutex_unlock(&board->mutex);
}

void board_remove(struct board *board, struct posting *posting)
{
    pthread_mutex_lock(&board->mutex);
    *slot_of(board, posting) = posting->next;
    pthread_mutex_unlock(&board->mutex);
}

void board_each(struct board *board, void (*visit)(void *context, struct posting *posting),
                void *context)
{
    pthread_mutex_lock(&board->mutex);
    for (struct posting *posting = board->first; posting; posting = posting->next)
        visit(context, posting);
    pthread_mutex_unlock(&board->mutex);
}
