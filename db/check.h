/* Reading a whole catalog for damage. No other thread may be using it. */
#pragma once

#include "db/catalog.h"

/* Checks SQLite's structure, and the check value of every row. */
typedef void damage_visitor(void *context, const char *description);
void catalog_check(struct catalog *catalog, damage_visitor *visit, void *context);
