/* An intrusive hash table. All zeros is an empty table. The user locks, and compares the keys. */
#pragma once

#include "common/util.h"

struct hash_link {
    struct hash_link *next;
    uint64_t hash;
};

struct hash_table {
    struct hash_link **buckets;
    size_t size, count;
};

/* XXH3, seeded with `number`. Catalogs store values made with it, so it must never change. */
uint64_t hash_key(uint64_t number, const void *bytes, size_t size);

/* The link is embedded in its item, which stays the user's. Equal hashes are allowed. */
void hash_insert(struct hash_table *table, struct hash_link *link, uint64_t hash);

/* The link must be in the table. */
void hash_remove(struct hash_table *table, struct hash_link *link);

/* The first link with this hash, and then the next. */
struct hash_link *hash_find(const struct hash_table *table, uint64_t hash);
struct hash_link *hash_find_next(const struct hash_link *link);

/* Walks the whole table, starting from NULL. To remove a link, fetch its successor first. */
struct hash_link *hash_walk(const struct hash_table *table, const struct hash_link *link);

/* Frees the buckets, not the items. */
void hash_free(struct hash_table *table);
