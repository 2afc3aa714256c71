/* Reading a catalog for damage. No other thread may be using it. */
#pragma once

#include "db/catalog.h"

/* Checks SQLite's structure, every definition, and the check value of every row. */
typedef void damage_visitor(void *context, const char *description);
void catalog_check(struct catalog *catalog, damage_visitor *visit, void *context);

/* A table, index or view that every catalog has, and whether this one has it word for word. */
struct definition {
    const char *type, *name;
    bool is_intact;
};

/* Stops when `visit` returns anything but 0. */
typedef int definition_visitor(void *context, const struct definition *definition);
int catalog_each_definition(struct catalog *catalog, definition_visitor *visit, void *context);

/* Quick. -ECATALOG unless the tables and indexes are defined aright. crcfs itself uses no view. */
int catalog_check_tables(struct catalog *catalog);
