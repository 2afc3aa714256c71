/*
 * The ways in which one name can be spelt.
 *
 * Some stores take "Notes" and "NOTES" for one name, and some an accented letter for the same as a
 * letter followed by its accent, which is how a Mac writes it. These only say what might be the
 * same name. Whether it is, the store says.
 */
#pragma once

#include "common/util.h"

/* The name in another case, or in another Unicode form; or NULL. The caller frees it. */
char *spelling_other_case(const char *name);
char *spelling_other_form(const char *name);

/* The name with each accent joined to its letter, if it is UTF-8. The caller frees it. */
char *spelling_composed(const char *name);

/* Whether the two are one name, in any Unicode forms. */
bool spelling_same_but_for_form(const char *a, const char *b);

/* Whether any store that ignores case would ignore that difference in this name. */
bool spelling_has_plain_letter(const char *name);

/* Whether it has no accent that could be joined to its letter. */
bool spelling_is_composed(const char *name);

/* Equal for all names that some store takes for one. The caller frees it. */
char *spelling_key(const char *name);

#define SPELLINGS_MAX 7

/* The first letter of a name with its accents, in each way that it can be written. */
struct spellings {
    size_t length; /* that it takes in the name */
    size_t count;
    char *ways[SPELLINGS_MAX];
};

/* `name` is not empty. */
void spellings_of_first(const char *name, bool any_case, struct spellings *spellings);
void spellings_clear(struct spellings *spellings);
