/*
 * The forms are told apart line by line, since manifests get joined. Few lines fit two, such as
 *
 *     cbf43926  20240101
 *
 * which lists the file 20240101, or in an SFV the file cbf43926. Then the lines before it decide;
 * and if there are none, which of the files is there.
 */
#include "fs/jobs/manifest/forms.h"

#include <ctype.h>
#include <string.h>

#define TAG_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-/"

static size_t without_end(const char *text, size_t length, const char *unwanted)
{
    while (length && strchr(unwanted, text[length - 1]))
        length--;
    return length;
}

static bool exists(const struct dialect *d, const struct manifest_entry *entry)
{
    return d->options->exists(d->options->context, entry);
}

/* As coreutils escapes it, in a line that starts with a backslash. NULL if it is not so. */
static char *take_name(const char *text, size_t length, bool escaped)
{
    static const char letters[] = "\\nr", meanings[] = "\\\n\r";
    char *name = xcalloc(length + 1, 1), *out = name;

    for (const char *end = text + length; text < end; text++) {
        const char *letter =
            escaped && *text == '\\' && text + 1 < end ? strchr(letters, text[1]) : NULL;
        if (escaped && *text == '\\' && !letter) {
            free(name);
            return NULL;
        }
        *out++ = (char)(letter ? meanings[letter - letters] : *text);
        text += letter != NULL;
    }
    return name;
}

/* ---- SFV ---- */

/* A name may hold blanks, so the sum is the last word. */
static bool parse_sfv(const struct dialect *d, const char *line, struct manifest_entry *entry)
{
    size_t end = without_end(line, strlen(line), BLANKS), sum = end;
    bool is_crc32c = d->options->sums.set == SUM_BIT(SUM_CRC32C);

    while (sum && !strchr(BLANKS, line[sum - 1]))
        sum--;
    if (!sum || line[end - 1] == '=' ||
        !checksum_parse(&entry->fixity.sums, is_crc32c ? SUM_CRC32C : SUM_CRC32, line + sum,
                        end - sum))
        return false;
    entry->name = take_name(line, without_end(line, sum, BLANKS), false);
    entry->latitude = d->is_ours ? LATITUDE_FORM : LATITUDE_CASE;
    return true;
}

/* ---- As from sha256sum, or with several columns from crcfs-sum ---- */

/* The checksums that a word could be. Base64 counts only with its padding, or any word might. */
static checksum_set candidates_for(const char *word, size_t length)
{
    struct checksums unused = {0};
    checksum_set set = 0;

    for_each_checksum(id, length ? CHECKSUMS_ALL : 0)
        if ((length == 2 * (size_t)checksum_bytes(id) || word[length - 1] == '=') &&
            checksum_parse(&unused, id, word, length))
            set |= SUM_BIT(id);
    return set;
}

/* Taken for another digest, they would make every file seem to differ. */
static bool is_named_for_other_digest(const char *path, checksum_id id)
{
    static const char *const hints[] = {"b2sum", "b3sum",   "blake2",   "blake3",
                                        "sha3-", "sha3sum", "whirlpool"};
    const char *name = basename(path), *extension = strrchr(name, '.');
    bool hinted = extension && (!strcmp(extension, ".b2") || !strcmp(extension, ".b3") ||
                                !strcmp(extension, ".sha3"));

    for (size_t i = 0; i < ARRAY_SIZE(hints); i++)
        hinted |= strcasestr(name, hints[i]) != NULL;
    return hinted && SUM_BIT(id) & HAVE_LOOKALIKES && !strcasestr(name, checksum_name(id));
}

/* Of a word that has some candidates. */
static int infer(const struct dialect *d, checksum_set candidates, checksum_id *id,
                 struct error *error)
{
    *id = (checksum_id)__builtin_ctz(candidates);
    if (*id == SUM_CRC64NVME || *id == SUM_XXH3)
        return fail(error, -EINVAL,
                    "has a sum that may be crc64nvme or xxh3; name the columns with --sum");
    if (d->form == FORM_UNKNOWN && is_named_for_other_digest(d->options->name, *id))
        return fail(
            error, -EINVAL,
            "is BLAKE, SHA-3 or Whirlpool, going by the manifest's name, which crcfs lacks; "
            "if it is %s, give --sum %s",
            checksum_name(*id), checksum_name(*id));
    return 0;
}

/* Whether what follows a sum begins with another. A name may look as if it did. */
static bool has_further_column(const struct dialect *d, const char *rest, bool escaped,
                               const struct manifest_entry *entry)
{
    size_t length = strcspn(rest, BLANKS);
    struct manifest_entry whole = *entry;

    if (d->options->sums.count)
        return d->options->sums.set != entry->fixity.sums.known;
    if (!after_prefix(rest + length, "  ") || !rest[length + 2] ||
        !(candidates_for(rest, length) & ~entry->fixity.sums.known))
        return false;

    AUTO_FREE char *name = whole.name = take_name(rest, strlen(rest), escaped);
    return name && !exists(d, &whole);
}

/* Takes the next column, and steps past it and the blank and mark that follow. */
static int take_column(const struct dialect *d, const char **text, struct manifest_entry *entry,
                       struct error *error)
{
    const struct checksum_list *given = &d->options->sums;
    struct checksums *sums = &entry->fixity.sums;
    size_t length = strcspn(*text, BLANKS);
    const char *end = *text + length;
    bool has_mark = *end == ' ' && (end[1] == ' ' || end[1] == '*');
    checksum_set candidates = candidates_for(*text, length) & ~sums->known;
    checksum_id id = given->ids[__builtin_popcount(sums->known)];

    /* With one blank, eight digits are more likely the date that starts a name in an SFV. */
    if (!*end || !end[1 + has_mark] || (!has_mark && length == 8 && !given->count))
        return -ENOMSG;

    int err = given->count ? 0 : candidates ? infer(d, candidates, &id, error) : -ENOMSG;
    if (err)
        return err;
    if (!checksum_parse(sums, id, *text, length))
        return !candidates ? -ENOMSG
                           : fail(error, -EINVAL,
                                  "has a sum of %zu digits, but %s, which --sum names, has %u",
                                  length, checksum_name(id), 2 * checksum_bytes(id));
    *text = end + 1 + has_mark;
    return 0;
}

static int parse_columns(const struct dialect *d, const char *line, struct manifest_entry *entry,
                         struct error *error)
{
    bool escaped = *line == '\\';
    int err;

    line += escaped;
    do
        err = take_column(d, &line, entry, error);
    while (!err && has_further_column(d, line, escaped, entry));
    if (err)
        return err;
    entry->inferred = !d->options->sums.count;
    entry->name = take_name(line, strlen(line), escaped);
    return entry->name ? 1
                       : fail(error, -EINVAL,
                              "starts with a backslash, so each one in its name "
                              "needs another, an n or an r after it");
}

/* Of a line that is sound both ways. */
static bool is_rather_sfv(const struct dialect *d, const struct manifest_entry *as_sfv,
                          const struct manifest_entry *as_columns)
{
    if (d->form == FORM_SFV || d->form == FORM_COLUMNS)
        return d->form == FORM_SFV;
    if (exists(d, as_sfv))
        return true;
    return !exists(d, as_columns) && as_columns->inferred &&
           !(as_columns->fixity.sums.known & DIGESTS_ALL);
}

/* Almost any remark can end in a date, and so pass for a line of an SFV. */
static bool is_credible_sfv(const struct dialect *d, const struct manifest_entry *as_sfv)
{
    const char *extension = strrchr(d->options->name, '.');
    bool is_named_so = extension && !strcasecmp(extension, ".sfv");
    bool is_likely = d->form == FORM_UNKNOWN ? is_named_so || !after_prefix(as_sfv->name, "# ")
                                             : d->form == FORM_SFV || d->form == FORM_JSON;

    return is_likely || exists(d, as_sfv);
}

static int parse_sfv_or_columns(struct dialect *d, const char *line, struct manifest_entry *entry,
                                struct error *error)
{
    struct manifest_entry as_sfv = *entry;
    int result = d->is_ours ? -ENOMSG : parse_columns(d, line, entry, error);
    bool is_sfv = parse_sfv(d, line, &as_sfv) &&
                  (result > 0 ? is_rather_sfv(d, &as_sfv, entry) : is_credible_sfv(d, &as_sfv));

    free(is_sfv ? entry->name : as_sfv.name);
    if (is_sfv)
        *entry = as_sfv;
    if (is_sfv || result > 0) {
        d->form = is_sfv ? FORM_SFV : FORM_COLUMNS;
        return 1;
    }
    if (result != -ENOMSG || *line == '#')
        return *line == '#' ? 0 : result;
    return fail(error, result, "is not %s; mend it, or make it a comment with %c",
                d->form == FORM_SFV       ? "a name followed by a CRC-32 of 8 hex digits"
                : d->form == FORM_COLUMNS ? "a checksum in hex followed by two blanks and a name"
                : d->form == FORM_TAG     ? "of the form SHA256 (NAME) = HEX"
                                          : "a checksum followed by a name, or a name followed by "
                                            "a CRC-32 of 8 hex digits",
                d->form == FORM_SFV ? ';' : '#');
}

/* ---- BSD tags ---- */

/* OpenSSL 3 writes SHA2-256. */
static bool find_tag(const char *tag, size_t length, checksum_id *id)
{
    const char *bits = after_prefix(tag, "SHA2-");
    AUTO_FREE char *name = bits ? xasprintf("sha%.*s", (int)(tag + length - bits), bits) : NULL;

    return name ? checksum_find(name, strlen(name), id) : checksum_find(tag, length, id);
}

/* As in "Film (2020) = CBF43926". */
static bool is_sfv_after_all(const struct dialect *d, const char *line)
{
    struct manifest_entry entry = {0};
    bool is_sfv = parse_sfv(d, line, &entry) && (d->form == FORM_SFV || exists(d, &entry));

    free(entry.name);
    return is_sfv;
}

/* The sum has no parenthesis, so the last one ends the name. */
static int parse_tag(struct dialect *d, const char *line, struct manifest_entry *entry,
                     struct error *error)
{
    bool escaped = *line == '\\';
    const char *tag = line + escaped, *close = strrchr(line, ')');
    int length = (int)strspn(tag, TAG_LETTERS);
    const char *open = tag + length + strspn(tag + length, " ");
    const char *equals = close ? close + 1 + strspn(close + 1, " ") : "";
    checksum_id id;

    if (!isalpha((uint8_t)*tag) || *open != '(' || *equals != '=' || close <= open + 1)
        return -ENOMSG;

    const char *sum = equals + 1 + strspn(equals + 1, " ");
    size_t digits = without_end(sum, strlen(sum), BLANKS);
    bool known = find_tag(tag, (size_t)length, &id);
    if (strcspn(sum, BLANKS) < digits || (!known && is_sfv_after_all(d, line)))
        return -ENOMSG;
    d->form = FORM_TAG;
    if (known && !checksum_parse(&entry->fixity.sums, id, sum, digits))
        return fail(error, -EINVAL, "needs a sum of %u hex digits, for %.*s",
                    2 * checksum_bytes(id), length, tag);
    entry->name = take_name(open + 1, (size_t)(close - open - 1), escaped);
    if (!entry->name)
        return -ENOMSG;
    return known ? 1
                 : fail(error, -ENOTSUP, "has a sum of %.*s, which crcfs does not compute", length,
                        tag);
}

/* ---- Any line ---- */

/* An SFV's name may start with a brace too, but its line cannot end with one. */
static bool is_json(const char *line)
{
    return line[0] == '{' &&
           (line[1] == '"' || line[without_end(line, strlen(line), BLANKS) - 1] == '}');
}

static bool is_only(const char *line, const char *text)
{
    const char *rest = after_prefix(line, text);

    return rest && !rest[strspn(rest, BLANKS)];
}

/* A line that does not fit ends the armour. So one that was cut short hides no entry after it. */
static bool is_armour(struct dialect *d, const char *line)
{
    bool in_header = d->armour == ARMOUR_LIST_HEADER || d->armour == ARMOUR_SIGNATURE_HEADER;
    bool in_signature = d->armour >= ARMOUR_SIGNATURE_HEADER;

    if (is_only(line, "-----BEGIN PGP SIGNED MESSAGE-----")) {
        d->armour = ARMOUR_LIST_HEADER;
    } else if (is_only(line, "-----BEGIN PGP SIGNATURE-----")) {
        d->armour = ARMOUR_SIGNATURE_HEADER;
    } else if (in_signature && is_only(line + strspn(line, TAG_LETTERS "+="), "")) {
        d->armour = ARMOUR_SIGNATURE;
    } else if (!in_header || line[strspn(line, TAG_LETTERS)] != ':') {
        d->armour = ARMOUR_NONE;
        return is_only(line, "-----END PGP SIGNATURE-----");
    }
    return true;
}

int form_parse(struct dialect *d, const struct line *line, struct manifest_entry *entry,
               struct error *error)
{
    char *text = line->text + strspn(line->text, BLANKS);
    char *header = (char *)after_prefix(text, "%%%% ");

    *entry = (struct manifest_entry){
        .line = line->number, .latitude = line->ends_in_cr ? LATITUDE_CASE : LATITUDE_WINDOWS};
    if (is_armour(d, text) || !*text)
        return 0;
    if (*text == ';') {
        d->is_ours |= line->number == 1 && !strcmp(text, SFV_SIGNATURE);
        if (d->is_ours)
            d->form = FORM_SFV;
        return 0;
    }
    if (header && (d->form == FORM_HASHDEEP || after_prefix(header, "HASHDEEP-")))
        return form_parse_hashdeep_header(d, header, error);
    if (d->form == FORM_HASHDEEP)
        return form_parse_hashdeep(d, text, entry, error);
    if (is_json(text)) {
        d->form = d->form ? d->form : FORM_JSON;
        return form_parse_json(text, entry, error);
    }

    int result = d->is_ours ? -ENOMSG : parse_tag(d, text, entry, error);
    if (result != -ENOMSG)
        return result;
    entry->fixity.sums.known = 0;
    return parse_sfv_or_columns(d, text, entry, error);
}
