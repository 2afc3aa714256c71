#include "fs/volume/store/spelling.h"

#include <string.h>
#include <utf8proc.h>

/* NULL if it is not UTF-8. */
static char *map(const char *name, utf8proc_option_t how)
{
    utf8proc_uint8_t *mapped = NULL;

    utf8proc_map((const utf8proc_uint8_t *)name, 0, &mapped,
                 UTF8PROC_NULLTERM | UTF8PROC_STABLE | how);
    return (char *)mapped;
}

/* Takes over `other`. */
static char *if_different(char *other, const char *name)
{
    if (other && strcmp(other, name) != 0)
        return other;
    free(other);
    return NULL;
}

/* Returns its length, or less than 1 if the text does not start with one. */
static ssize_t decode(const char *text, int32_t *code)
{
    return *text ? utf8proc_iterate((const utf8proc_uint8_t *)text, -1, code) : 0;
}

/* The name with the `length` bytes at `at` replaced by one character. */
static char *replace(const char *name, const char *at, size_t length, int32_t code)
{
    utf8proc_uint8_t encoded[5] = {0};

    utf8proc_encode_char(code, encoded);
    return xasprintf("%.*s%s%s", (int)(at - name), name, (char *)encoded, at + length);
}

static const char *first_plain_letter(const char *name)
{
    while (*name && ((*name | 0x20) < 'a' || (*name | 0x20) > 'z'))
        name++;
    return name;
}

bool spelling_has_plain_letter(const char *name)
{
    return *first_plain_letter(name);
}

char *spelling_other_case(const char *name)
{
    const char *at = first_plain_letter(name);
    ssize_t length;
    int32_t code;

    if (*at)
        return replace(name, at, 1, *at ^ 0x20);
    for (at = name; (length = decode(at, &code)) > 0; at += length) {
        int32_t other = utf8proc_isupper(code) ? utf8proc_tolower(code) : utf8proc_toupper(code);
        if (other != code && utf8proc_tolower(other) == utf8proc_tolower(code))
            return replace(name, at, (size_t)length, other);
    }
    return NULL;
}

static bool is_ascii(const char *name)
{
    while (*name && !(*name & 0x80))
        name++;
    return !*name;
}

char *spelling_other_form(const char *name)
{
    if (is_ascii(name))
        return NULL;

    char *other = if_different(map(name, UTF8PROC_DECOMPOSE), name);
    return other ? other : if_different(map(name, UTF8PROC_COMPOSE), name);
}

char *spelling_composed(const char *name)
{
    char *composed = is_ascii(name) ? NULL : map(name, UTF8PROC_COMPOSE);

    return composed ? composed : xstrdup(name);
}

bool spelling_same_but_for_form(const char *a, const char *b)
{
    AUTO_FREE char *plain_a = map(a, UTF8PROC_DECOMPOSE), *plain_b = map(b, UTF8PROC_DECOMPOSE);

    return plain_a && plain_b && !strcmp(plain_a, plain_b);
}

/* FAT drops the dots at the end. A name that is not UTF-8 can only differ in its plain letters. */
char *spelling_key(const char *name)
{
    char *key = map(name, UTF8PROC_DECOMPOSE | UTF8PROC_CASEFOLD);

    if (!key)
        key = xstrdup(name);
    for (char *at = key; *(at = (char *)first_plain_letter(at)); at++)
        *at |= 0x20;
    for (size_t length = strlen(key); length && key[length - 1] == '.';)
        key[--length] = '\0';
    return key;
}

bool spelling_is_composed(const char *name)
{
    AUTO_FREE char *other = if_different(map(name, UTF8PROC_COMPOSE), name);

    return !other;
}

/* Takes over `way`. */
static void add_way(struct spellings *spellings, char *way)
{
    for (size_t i = 0; i < spellings->count && way; i++)
        way = if_different(way, spellings->ways[i]);
    if (way)
        spellings->ways[spellings->count++] = way;
}

/* A byte that is not UTF-8 stands alone. */
static size_t first_letter_length(const char *name)
{
    int32_t last = 0, next;
    ssize_t length = decode(name, &last), more;

    if (length < 1)
        return 1;
    for (; (more = decode(name + length, &next)) > 0 && !utf8proc_grapheme_break(last, next);
         last = next)
        length += more;
    return (size_t)length;
}

void spellings_of_first(const char *name, bool any_case, struct spellings *spellings)
{
    *spellings = (struct spellings){first_letter_length(name), 1};
    spellings->ways[0] = xasprintf("%.*s", (int)spellings->length, name);

    AUTO_FREE char *letter = map(spellings->ways[0], UTF8PROC_COMPOSE);
    int32_t base = 0;
    ssize_t length = letter ? decode(letter, &base) : 0;
    int32_t cases[] = {base, utf8proc_tolower(base), utf8proc_toupper(base)};
    for (size_t i = 0; length > 0 && i < (any_case ? ARRAY_SIZE(cases) : 1); i++) {
        char *way = replace(letter, letter, (size_t)length, cases[i]);
        char *decomposed = map(way, UTF8PROC_DECOMPOSE);
        add_way(spellings, way);
        add_way(spellings, decomposed);
    }
}

void spellings_clear(struct spellings *spellings)
{
    while (spellings->count)
        free(spellings->ways[--spellings->count]);
}
