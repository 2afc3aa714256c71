#include "fs/volume/rules/rulebook.h"

#include <stdatomic.h>
#include <string.h>

#include "common/lock.h"
#include "db/rules.h"

struct rulebook {
    struct catalog *catalog;
    atomic_uint actions; /* a bit for each that some rule has */
    atomic_int failure;

    struct shared_lock lock;
    struct rules *rules;
};

/* Gives no rules after an error. */
static int load(struct catalog *catalog, struct rules **rules)
{
    AUTO_FREE char *text = NULL;
    struct error error;
    int err = catalog_get_rules(catalog, &text);

    if (!rules_parse(text, strlen(text), rules, &error))
        return err;
    rules_parse("", 0, rules, &error);
    return -ECATALOG;
}

static unsigned actions_of(const struct rules *rules)
{
    unsigned actions = 0;

    for (size_t i = 0; i < rules_count(rules); i++)
        actions |= 1U << rules_nth(rules, i).action;
    return actions;
}

struct rulebook *rulebook_open(struct catalog *catalog)
{
    struct rulebook *book = xcalloc(1, sizeof(*book));

    *book = (struct rulebook){catalog, .lock = SHARED_LOCK_INIT(LOCK_RULES)};
    book->failure = load(catalog, &book->rules);
    book->actions = actions_of(book->rules);
    return book;
}

void rulebook_close(struct rulebook *book)
{
    rules_free(book->rules);
    pthread_rwlock_destroy(&book->lock.rwlock);
    free(book);
}

int rulebook_failure(struct rulebook *book)
{
    return book->failure;
}

/* Under the catalog's lock, so that of two at once the same one wins there and here. */
int rulebook_replace(struct rulebook *book, struct rules *rules)
{
    struct rules *unused = rules;

    catalog_lock(book->catalog);
    int err = catalog_put_rules(book->catalog, rules_text(rules));
    if (!err) {
        shared_lock_write(&book->lock);
        unused = book->rules;
        book->rules = rules;
        book->actions = actions_of(rules);
        book->failure = 0;
        shared_lock_drop(&book->lock);
    }
    catalog_unlock(book->catalog);
    rules_free(unused);
    return err ? err : catalog_sync(book->catalog);
}

const struct rules *rulebook_borrow(struct rulebook *book)
{
    shared_lock_read(&book->lock);
    return book->rules;
}

void rulebook_return(struct rulebook *book)
{
    shared_lock_drop(&book->lock);
}

bool rulebook_has(struct rulebook *book, enum action action)
{
    return book->actions & 1U << action;
}

bool rulebook_is_empty(struct rulebook *book)
{
    return !(book->actions & ~(1U << ACTION_PROTECT));
}

enum action rulebook_action(struct rulebook *book, const char *path)
{
    if (rulebook_is_empty(book))
        return ACTION_PROTECT;

    enum action action = rules_match(rulebook_borrow(book), path).action;
    rulebook_return(book);
    return action;
}

bool rulebook_ignores(struct rulebook *book, const char *path, bool is_dir)
{
    if (!rulebook_has(book, ACTION_IGNORE))
        return false;

    const struct rules *rules = rulebook_borrow(book);
    bool ignores = is_dir ? rules_ignore_all_below(rules, path)
                          : rules_match(rules, path).action == ACTION_IGNORE;
    rulebook_return(book);
    return ignores;
}

int stored_rules_make_strict(struct catalog *catalog)
{
    struct rules *rules;
    int err = load(catalog, &rules);
    AUTO_FREE char *strict = rules_strict_text(rules);

    rules_free(rules);
    return err || !*strict ? err : catalog_put_rules(catalog, strict);
}
