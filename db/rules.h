/* The text of a volume's rules, as its user gave it. fs/volume/rules/ knows what it means. */
#pragma once

#include "db/catalog.h"

/* The caller frees it. It is empty if there are none, and after an error. */
int catalog_get_rules(struct catalog *catalog, char **text);
int catalog_put_rules(struct catalog *catalog, const char *text);
