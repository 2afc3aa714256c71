#include "crc/queue.h"

/* Cuts fall on multiples of this, so that the parts keep their span's alignment. */
#define CUT_UNIT (4 * KIB)

void queue_take(struct queue *queue, struct request *request, struct load *load)
{
    while (request->untaken && load->count < load->max_count) {
        while (request->offset == request->span->size) {
            request->span++;
            request->offset = 0;
        }
        size_t rest = request->span->size - request->offset;
        uint64_t room = load->max_bytes - load->bytes;
        size_t size = rest <= room ? rest : ROUND_DOWN(room, CUT_UNIT);
        if (size == 0)
            break;

        load->pieces[load->count] = (struct piece){request, request->span};
        load->parts[load->count++] =
            (struct span){(const char *)request->span->data + request->offset, size};
        load->bytes += size;
        load->set |= request->set;
        request->offset += size;
        request->untaken -= size;
    }
    if (!request->untaken)
        TAILQ_REMOVE(queue, request, link);
}

uint64_t queue_finish(const struct load *load)
{
    uint64_t counted = 0;

    for (size_t i = 0; i < load->count; i++) {
        struct request *request = load->pieces[i].request;
        struct span *whole = load->pieces[i].whole;
        const struct span *part = &load->parts[i];
        size_t before = (size_t)((const char *)part->data - (const char *)whole->data);
        size_t after = whole->size - before - part->size;

        for_each_sum(id, request->set)
            whole->sums.value[id] ^= crc_shift(id, part->sums.value[id], after);
        counted += request->counted ? part->size : 0;
        request->unfinished -= part->size;
        if (!request->unfinished)
            pthread_cond_signal(&request->wake);
    }
    return counted;
}
