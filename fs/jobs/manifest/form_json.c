/* The lines of JSON that export and crcfs-sum write. */
#include <string.h>

#include "fs/jobs/manifest/forms.h"

/* A name cut short at a NUL would be another file's. */
static char *whole_name(json_object *object)
{
    const char *base64 = json_text(object, "path_base64");
    size_t size = (size_t)json_object_get_string_len(json_object_object_get(object, "path"));
    char *name = base64 ? base64_decode(base64, &size) : json_name(object, "path");

    if (name && strlen(name) == size)
        return name;
    free(name);
    return NULL;
}

int form_parse_json(const char *line, struct manifest_entry *entry, struct error *error)
{
    json_tokener *tokener = json_tokener_new_ex(MANIFEST_MAX_DEPTH);

    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    AUTO_JSON json_object *object = json_tokener_parse_ex(tokener, line, -1);
    bool too_deep = json_tokener_get_error(tokener) == json_tokener_error_depth;
    json_tokener_free(tokener);
    if (too_deep)
        return fail(error, -EINVAL, "has JSON nested more than %d deep", MANIFEST_MAX_DEPTH);
    if (!object)
        return fail(error, -EINVAL, "is not a whole JSON object; a manifest has one on each line");

    const char *type = json_text(object, "type");
    if (type && (!strcmp(type, "part") || !strcmp(type, "multipart")))
        return 0;
    if (type && strcmp(type, "file") != 0)
        return fail(error, -EINVAL, "has the \"type\" %s, which is not file, part or multipart",
                    quoted(type));
    if (json_int(object, "offset"))
        return fail(error, -EINVAL, "has the sums of a range, not of a whole file");
    int err = fixity_from_json(object, &entry->fixity, error);
    if (err)
        return err;
    if (!entry->fixity.sums.known)
        return fail(error, -EINVAL,
                    "needs a checksum in its JSON, such as \"crc32\" or \"sha256\"");
    if (!(entry->name = whole_name(object)))
        return fail(error, -EINVAL, "needs a \"path\" that is a file's name");
    entry->latitude = LATITUDE_FORM;
    return 1;
}
