#include "tools/sum/output.h"

struct checksum_text output_value(const struct format *format, const struct checksums *sums,
                                  checksum_id id)
{
    return format->style.base64 ? checksum_base64(sums, id) : checksum_hex(sums, id);
}

json_object *output_object(const struct input *input, uint64_t length)
{
    json_object *object = json_object_new_object();

    json_set_name(object, "path", input->path);
    json_set_int(object, "offset", (int64_t)input->range.first);
    json_set_int(object, "length", (int64_t)length);
    return object;
}

void output_line(const struct format *format, const struct input *input,
                 const struct fixity *fixity)
{
    const struct checksums *sums = &fixity->sums;

    if (!format->json) {
        write_sums(stdout, &format->style, sums, input->path);
        return;
    }
    AUTO_JSON json_object *object = output_object(input, fixity->size);
    for_each_checksum(id, sums->known)
        json_set_text(object, checksum_name(id), output_value(format, sums, id).text);
    puts(json_line(object));
}
