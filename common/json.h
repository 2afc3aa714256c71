/* JSON objects with less ceremony, and file names that survive the trip. */
#pragma once

#include <json-c/json.h>

#include "common/util.h"

/* Drops the reference in a local variable, or NULL, when it leaves its scope. */
#define AUTO_JSON __attribute__((cleanup(json_at_exit)))
void json_at_exit(json_object **object);

/* Each adds or replaces a member. NULL text is null. */
void json_set_int(json_object *object, const char *key, int64_t value);
void json_set_bool(json_object *object, const char *key, bool value);
void json_set_real(json_object *object, const char *key, double value); /* to three places */
void json_set_text(json_object *object, const char *key, const char *text);

/* RFC 3339, or null for 0. */
void json_set_time(json_object *object, const char *key, int64_t unix_seconds);

/* A name that is not UTF-8 gets U+FFFD for each bad byte, and its true bytes in KEY_base64. */
void json_set_name(json_object *object, const char *key, const char *name);

/* A key that is absent, or of another type, reads as 0, false or NULL. */
int64_t json_int(json_object *object, const char *key);
bool json_flag(json_object *object, const char *key);
const char *json_text(json_object *object, const char *key);
json_object *json_array(json_object *object, const char *key);

/* Undoes json_set_name(). The caller frees the result. */
char *json_name(json_object *object, const char *key);

/* The length of an array; 0 for NULL. */
size_t json_length(json_object *array);

/* The object on one line, with no newline. The object owns the text. */
const char *json_line(json_object *object);
