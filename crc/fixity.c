#include "crc/fixity.h"

#include <string.h>

bool fixity_agrees(const struct fixity *a, const struct fixity *b)
{
    return (!a->has_size || !b->has_size || a->size == b->size) &&
           checksums_agree(&a->sums, &b->sums);
}

void fixity_to_json(json_object *object, const struct fixity *fixity)
{
    if (fixity->has_size)
        json_set_int(object, "size", (int64_t)fixity->size);
    for_each_checksum(id, fixity->sums.known)
        json_set_text(object, checksum_name(id), checksum_hex(&fixity->sums, id).text);
}

void checksums_to_base64_json(json_object *object, const struct checksums *sums)
{
    for_each_checksum(id, sums->known) {
        AUTO_FREE char *key = xasprintf("%s_base64", checksum_name(id));
        json_set_text(object, key, checksum_base64(sums, id).text);
    }
}

int fixity_from_json(json_object *object, struct fixity *fixity, struct error *error)
{
    json_object *size = json_object_object_get(object, "size");

    *fixity = (struct fixity){size, (uint64_t)json_int(object, "size")};
    for_each_checksum(id, CHECKSUMS_ALL) {
        const char *text = json_text(object, checksum_name(id));
        if (json_object_object_get(object, checksum_name(id)) &&
            !(text && checksum_parse(&fixity->sums, id, text, strlen(text))))
            return fail(error, -EINVAL, "needs a \"%s\" of %u hex digits", checksum_name(id),
                        2 * checksum_bytes(id));
    }
    if (size && (!json_object_is_type(size, json_type_int) || json_int(object, "size") < 0))
        return fail(error, -EINVAL, "has a \"size\" that is not a number of bytes");
    return 0;
}

json_object *checksum_names_json(checksum_set set)
{
    json_object *list = json_object_new_array();

    for_each_checksum(id, set)
        json_object_array_add(list, json_object_new_string(checksum_name(id)));
    return list;
}

checksum_set checksum_names_from_json(json_object *list)
{
    checksum_set set = 0;

    for (size_t i = 0; i < json_length(list); i++) {
        const char *name = json_object_get_string(json_object_array_get_idx(list, i));
        checksum_id id;
        if (name && checksum_find(name, strlen(name), &id))
            set |= SUM_BIT(id);
    }
    return set;
}
