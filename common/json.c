#include "common/json.h"

#include <string.h>

#include "common/text.h"

void json_at_exit(json_object **object)
{
    json_object_put(*object);
}

void json_set_int(json_object *object, const char *key, int64_t value)
{
    json_object_object_add(object, key, json_object_new_int64(value));
}

void json_set_bool(json_object *object, const char *key, bool value)
{
    json_object_object_add(object, key, json_object_new_boolean(value));
}

void json_set_real(json_object *object, const char *key, double value)
{
    AUTO_FREE char *digits = xasprintf("%.3f", value);

    json_object_object_add(object, key, json_object_new_double_s(value, digits));
}

void json_set_text(json_object *object, const char *key, const char *text)
{
    json_object_object_add(object, key, text ? json_object_new_string(text) : NULL);
}

void json_set_time(json_object *object, const char *key, int64_t unix_seconds)
{
    struct short_text time = format_time(unix_seconds);

    json_set_text(object, key, unix_seconds ? time.text : NULL);
}

void json_set_name(json_object *object, const char *key, const char *name)
{
    AUTO_FREE char *text = xcalloc(strlen(name) + 1, 3);
    char *out = text;

    for (const char *in = name; *in;) {
        size_t length = utf8_sequence(in);
        out = length ? mempcpy(out, in, length) : stpcpy(out, "\xef\xbf\xbd");
        in += MAX(length, 1);
    }
    json_set_text(object, key, text);
    if (strcmp(text, name) != 0) {
        AUTO_FREE char *exact_key = xasprintf("%s_base64", key);
        AUTO_FREE char *exact = base64_encode(name, strlen(name));
        json_set_text(object, exact_key, exact);
    }
}

static json_object *member(json_object *object, const char *key, json_type type)
{
    json_object *value = json_object_object_get(object, key);

    return json_object_is_type(value, type) ? value : NULL;
}

int64_t json_int(json_object *object, const char *key)
{
    return json_object_get_int64(member(object, key, json_type_int));
}

bool json_flag(json_object *object, const char *key)
{
    return json_object_get_boolean(member(object, key, json_type_boolean));
}

const char *json_text(json_object *object, const char *key)
{
    return json_object_get_string(member(object, key, json_type_string));
}

json_object *json_array(json_object *object, const char *key)
{
    return member(object, key, json_type_array);
}

char *json_name(json_object *object, const char *key)
{
    AUTO_FREE char *exact_key = xasprintf("%s_base64", key);
    const char *exact = json_text(object, exact_key);
    const char *text = json_text(object, key);
    size_t size;

    if (exact)
        return base64_decode(exact, &size);
    return text ? xstrdup(text) : NULL;
}

size_t json_length(json_object *array)
{
    return array ? json_object_array_length(array) : 0;
}

const char *json_line(json_object *object)
{
    return json_object_to_json_string_ext(object,
                                          JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}
