/*
 * Failures that are crcfs's own. Functions return them negated, as they do an errno. They are
 * numbered above every errno, so nothing that a file system returns can be mistaken for one.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>

enum {
    FIRST_OWN_ERROR = 4096,
    ECATALOG = FIRST_OWN_ERROR, /* the catalog is damaged */
    EDAMAGE,                    /* a file differs from its record, and has a finding for it */
    EEDITED,                    /* a file was edited outside the mount, and is to be adopted */
    ECHANGED,                   /* something changed while it was being read */
    EUNMATCHED,                 /* a copied volume's hard links must be matched first */
    EOWNED,                     /* another process owns the volume */
    EVANISHED,                  /* the volume has been deleted, or its disk has gone */
    EMOVING,                    /* a pool's mover is half way through the file */
    EUNSTORED,                  /* parity was made, and could not be stored */
    EIGNORED,                   /* the volume's rules say that a file is not to be checked */
    ESTUCK,                     /* damage stops all changes to the catalog, whole rows or not */
    ELAPSED,                    /* the catalog has lost commits that were durable */
    EINHERITED, /* a record's sums may be another file's, and are kept from other users */
};

static inline bool is_catalog_damage(int err)
{
    return err == -ECATALOG || err == -ESTUCK;
}

/* strerror() for a negated errno, or for one of the above. */
const char *error_text(int err);
