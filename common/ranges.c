#include "common/ranges.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void ranges_clear(struct ranges *set)
{
    free(set->items);
    *set = (struct ranges){0};
}

/* Puts `count` ranges in the place of items [from, to). */
static void splice(struct ranges *set, size_t from, size_t to, const struct range *items,
                   size_t count)
{
    size_t total = set->count - (to - from) + count;

    if (total > set->count)
        set->items = xrealloc(set->items, total, sizeof(*items));
    memmove(set->items + from + count, set->items + to, (set->count - to) * sizeof(*items));
    memcpy(set->items + from, items, count * sizeof(*items));
    set->count = total;
}

struct ranges ranges_copy(const struct ranges *set)
{
    struct ranges copy = {0};

    if (set->count)
        splice(&copy, 0, 0, set->items, set->count);
    return copy;
}

static size_t first_ending_after(const struct ranges *set, uint64_t position)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->items[middle].end > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool ranges_add(struct ranges *set, uint64_t start, uint64_t end)
{
    size_t from = start ? first_ending_after(set, start - 1) : 0;
    size_t to = from;

    if (start >= end)
        return false;
    while (to < set->count && set->items[to].start <= end)
        to++;
    struct range merged = {start, end};
    if (from < to) {
        if (set->items[from].start <= start && set->items[from].end >= end)
            return false;
        merged =
            (struct range){MIN(start, set->items[from].start), MAX(end, set->items[to - 1].end)};
    }
    splice(set, from, to, &merged, 1);
    return true;
}

bool ranges_remove(struct ranges *set, uint64_t start, uint64_t end)
{
    size_t from = first_ending_after(set, start);
    size_t to = from;
    struct range kept[2];
    size_t count = 0;

    while (to < set->count && set->items[to].start < end)
        to++;
    if (start >= end || from == to)
        return false;
    if (set->items[from].start < start)
        kept[count++] = (struct range){set->items[from].start, start};
    if (set->items[to - 1].end > end)
        kept[count++] = (struct range){end, set->items[to - 1].end};
    splice(set, from, to, kept, count);
    return true;
}

const struct range *ranges_next(const struct ranges *set, uint64_t position)
{
    size_t index = first_ending_after(set, position);

    return index < set->count ? &set->items[index] : NULL;
}

bool ranges_overlap(const struct ranges *set, uint64_t start, uint64_t end)
{
    const struct range *next = ranges_next(set, start);

    return start < end && next && next->start < end;
}

char *ranges_encode(const struct ranges *set)
{
    char *text = xcalloc(set->count + 1, sizeof(",[18446744073709551615,18446744073709551615]"));
    char *out = stpcpy(text, "[");

    for (size_t i = 0; i < set->count; i++)
        out += sprintf(out, "%s[%" PRIu64 ",%" PRIu64 "]", i ? "," : "", set->items[i].start,
                       set->items[i].end);
    *out = ']';
    return text;
}

static uint64_t next_number(const char **text)
{
    char *rest;
    uint64_t number = strtoull(*text + strcspn(*text, "0123456789"), &rest, 10);

    *text = rest;
    return number;
}

struct ranges ranges_decode(const char *text)
{
    struct ranges set = {0};

    while (text && *text) {
        uint64_t start = next_number(&text);
        ranges_add(&set, start, next_number(&text));
    }
    return set;
}
