#include "tools/sum/output.h"

#include <stdio.h>
#include <string.h>

struct short_text output_value(const struct format *format, enum sum_id id, uint64_t value)
{
    return format->base64 ? sum_base64(id, value) : sum_hex(id, value);
}

json_object *output_object(const struct input *input, uint64_t length)
{
    json_object *object = json_object_new_object();

    json_set_name(object, "path", input->path);
    json_set_int(object, "offset", (int64_t)input->range.first);
    json_set_int(object, "length", (int64_t)length);
    return object;
}

/* As in sha256sum, a line whose name has escapes starts with a backslash. */
static void print_text(const struct format *format, const char *name, const struct sums *sums)
{
    static const char special[] = "\\\n\r", escaped[] = "\\nr";

    if (strpbrk(name, special))
        putchar('\\');
    for (const enum sum_id *id = format->columns; id < format->columns + format->column_count; id++)
        printf("%s  ", output_value(format, *id, sums->value[*id]).text);
    while (*name) {
        size_t plain = strcspn(name, special);

        fwrite(name, 1, plain, stdout);
        name += plain;
        if (*name)
            printf("\\%c", escaped[strchr(special, *name++) - special]);
    }
    putchar('\n');
}

void output_line(const struct format *format, const struct input *input, uint64_t length,
                 const struct sums *sums)
{
    if (!format->json) {
        print_text(format, input->path, sums);
        return;
    }
    AUTO_JSON json_object *object = output_object(input, length);
    for_each_sum(id, format->set)
        json_set_text(object, sum_name(id), output_value(format, id, sums->value[id]).text);
    puts(json_line(object));
}
