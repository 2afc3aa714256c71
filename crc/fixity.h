/* Fixity: what a file's content is known by, in a manifest, an export or the history. */
#pragma once

#include "common/json.h"
#include "common/log.h"
#include "crc/checksum.h"

/* All zeros says nothing. */
struct fixity {
    bool has_size;
    uint64_t size;
    struct checksums sums;
};

/* Whether the two have a checksum in common, and differ in nothing that both know. */
bool fixity_agrees(const struct fixity *a, const struct fixity *b);

/* As members of a JSON object: "size", and each checksum by its name, in hex. */
void fixity_to_json(json_object *object, const struct fixity *fixity);

/* Adds each checksum as NAME_base64. */
void checksums_to_base64_json(json_object *object, const struct checksums *sums);

/* Takes base64 too, and ignores other members. -EINVAL if one of its own is malformed. */
int fixity_from_json(json_object *object, struct fixity *fixity, struct error *error);

/* A JSON list of names, and back. Names that are not known are left out. */
json_object *checksum_names_json(checksum_set set);
checksum_set checksum_names_from_json(json_object *list);
