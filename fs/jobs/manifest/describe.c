/* What people give in place of a manifest. */
#include <ctype.h>
#include <string.h>

#include "fs/jobs/manifest/forms.h"

static const struct {
    const char *start, *description;
} signatures[] = {
    {"\x1f\x8b", "a gzip file; unpack it first"},
    {"BZh", "a bzip2 file; unpack it first"},
    {"\3757zXZ", "an xz file; unpack it first"},
    {"\x28\xb5\x2f\xfd", "a zstd file; unpack it first"},
    {"7z\xbc\xaf", "a 7-Zip archive; unpack it first"},
    {"PK\x03\x04", "a ZIP archive or an office document; if it holds a bag, unpack it first"},
    {"\xd0\xcf\x11\xe0", "an office document"},
    {"{\\rtf", "an RTF document; save it as plain text"},
    {"%PDF", "a PDF document"},
    {"\x89PNG", "a PNG image"},
    {"\xff\xd8\xff", "a JPEG image"},
    {"\177ELF", "a program"},
    {"#!", "a script"},
    {"PAR2", "a PAR2 file; par2 verify checks by it"},
    {"SQLite format 3", "an SQLite database; crcfs-ctl diff takes a backup of a catalog"},
    {"BagIt-Version", "a bag's declaration; name the bag's directory"},
    {"-----BEGIN PGP", "a PGP signature; name the list that it signs"},
    {"<", "XML or HTML"},
    {"[", "one JSON document; a manifest has a JSON object on each line"},
    {"{", "one JSON document; a manifest has a JSON object on each line"},
};

static const char *describe_binary(const char *head, size_t size)
{
    if (size <= 2 && (size == 1 || isprint((uint8_t)*head)))
        return "binary data, or UTF-16 with no byte-order mark; save a list as UTF-8";
    if (strspn(head, "0123456789abcdef") >= 32)
        return "a list with a NUL after each line; make it without -z";
    return "binary data";
}

const char *form_describe(const char *head, size_t size)
{
    const char *text = after_prefix(head, UTF8_BOM) ? head + strlen(UTF8_BOM) : head;
    size_t line = strcspn(text, "\r\n"), digits = strspn(text, "0123456789");

    for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
        if (after_prefix(text, signatures[i].start))
            return signatures[i].description;
    if (after_prefix(head, "\xff\xfe") || after_prefix(head, "\xfe\xff"))
        return "other text, in UTF-16";
    if (strlen(head) < size)
        return describe_binary(head, size);
    if (line >= 8 && strspn(text, HEX_DIGITS) == line)
        return "a bare checksum; put two blanks and the file's name after it";
    if (digits && text[digits] == ' ' && isdigit((uint8_t)text[digits + 1]))
        return "the output of cksum or sum, whose CRC is another; cksum -a sha256 would do";

    const char *last_word = memrchr(text, ' ', line);
    if (last_word && strspn(last_word + 1, HEX_DIGITS) >= 32)
        return "a list with the names first, as from rhash; make it with rhash --bsd";

    size_t field = strcspn(text, ",;\t");
    return field < line && text[field + 1] != ' ' ? "a table, such as CSV" : "other text";
}
