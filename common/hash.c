#include "common/hash.h"

#include <xxhash.h>

uint64_t hash_key(uint64_t number, const void *bytes, size_t size)
{
    return XXH3_64bits_withSeed(bytes, size, number);
}

static struct hash_link **bucket(const struct hash_table *table, uint64_t hash)
{
    return &table->buckets[hash & (table->size - 1)];
}

static void push(struct hash_table *table, struct hash_link *link)
{
    link->next = *bucket(table, link->hash);
    *bucket(table, link->hash) = link;
}

static void grow(struct hash_table *table)
{
    struct hash_table old = *table;

    table->size = MAX(2 * old.size, 64);
    table->buckets = xcalloc(table->size, sizeof(void *));
    for (struct hash_link *link = hash_walk(&old, NULL), *next; link; link = next) {
        next = hash_walk(&old, link);
        push(table, link);
    }
    hash_free(&old);
}

void hash_insert(struct hash_table *table, struct hash_link *link, uint64_t hash)
{
    if (table->count == table->size)
        grow(table);
    link->hash = hash;
    push(table, link);
    table->count++;
}

void hash_remove(struct hash_table *table, struct hash_link *link)
{
    struct hash_link **slot = bucket(table, link->hash);

    while (*slot != link)
        slot = &(*slot)->next;
    *slot = link->next;
    table->count--;
}

static struct hash_link *first_match(struct hash_link *link, uint64_t hash)
{
    while (link && link->hash != hash)
        link = link->next;
    return link;
}

struct hash_link *hash_find(const struct hash_table *table, uint64_t hash)
{
    return table->size ? first_match(*bucket(table, hash), hash) : NULL;
}

struct hash_link *hash_find_next(const struct hash_link *link)
{
    return first_match(link->next, link->hash);
}

struct hash_link *hash_walk(const struct hash_table *table, const struct hash_link *link)
{
    if (link && link->next)
        return link->next;
    for (size_t i = link ? (link->hash & (table->size - 1)) + 1 : 0; i < table->size; i++)
        if (table->buckets[i])
            return table->buckets[i];
    return NULL;
}

void hash_free(struct hash_table *table)
{
    free(table->buckets);
    *table = (struct hash_table){0};
}
