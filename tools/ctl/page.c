#include "tools/ctl/page.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"

#define COLUMN_HEIGHT 72 /* pixels */
#define THINNEST_COLUMN 3
#define THINNEST_SLICE 1.2 /* percent */

/* With no variables, and nothing that needs a grid to be legible: mail readers drop both. */
static const char style[] =
    "*{box-sizing:border-box}\n"
    "body{margin:0;background:#f3f4f6;color:#1b2130;font:15px/1.5 Inter,system-ui,-apple-system,"
    "'Segoe UI',Roboto,sans-serif;-webkit-text-size-adjust:100%}\n"
    "main{display:block;max-width:900px;margin:0 auto;padding:20px 16px 32px;"
    "overflow-wrap:anywhere}\n"
    "article+article{margin-top:44px}\n"
    "h1,h2,h3,p,ol,dl,dd{margin:0;padding:0}\n"
    "h1{font-size:30px;line-height:1.2;letter-spacing:-.02em}\n"
    "h2{font-size:17px;margin-bottom:12px;letter-spacing:-.01em}\n"
    "h3{font-size:14px;font-weight:600;margin:20px 0 8px}\n"
    "h2+h3{margin-top:0}\n"
    "bdi,pre{font-family:ui-monospace,SFMono-Regular,Menlo,Consolas,'DejaVu Sans Mono',monospace;"
    "font-size:13px;white-space:pre-wrap}\n"
    "time{white-space:nowrap}\n"
    "mark{background:#fde7b0;color:#5c3d00;border-radius:3px}\n"
    ".soft,dt,.axis td{color:#5a6375;font-weight:400}\n"
    ".top{margin:0 4px 10px;font-size:13px}\n"
    ".card{background:#fff;border:1px solid #e1e4ea;border-radius:14px;padding:20px 22px;"
    "margin-bottom:14px;overflow:hidden}\n"
    ".hero{padding:26px 22px}\n"
    ".hero div{overflow:hidden}\n"
    ".hero p{font-size:17px;margin-top:4px}\n"
    ".icon{float:left;width:56px;height:56px;margin:4px 18px 0 0;border-radius:28px;color:#fff;"
    "font-size:30px;font-weight:700;line-height:56px;text-align:center}\n"
    ".safe{background:#e7f6ed;border-color:#b5e0c6}.safe .icon{background:#14804a}\n"
    ".pending{background:#e8f1fd;border-color:#bcd5f7}.pending .icon{background:#2166cf}\n"
    ".watch{background:#fdf3dc;border-color:#f0d695}.watch .icon{background:#a86400}\n"
    ".unknown{background:#e9ebf0;border-color:#c9ceda}.unknown .icon{background:#596379}\n"
    ".findings{background:#fdebea;border-color:#f4bfbb}.findings .icon{background:#c62f28}\n"
    "ol{padding-left:22px}li+li{margin-top:14px}li::marker{font-weight:600}\n"
    "pre{margin:6px 0 0;padding:10px 14px;border-radius:8px;background:#1b2130;color:#e9edf5;"
    "direction:ltr;unicode-bidi:bidi-override;-webkit-user-select:all;user-select:all}\n"
    ".tiles{display:grid;grid-template-columns:repeat(4,1fr);column-gap:14px}\n"
    ".tiles .card{padding:14px 18px;font-size:13px}\n"
    ".tiles b{display:block;font-size:26px;line-height:1.3;letter-spacing:-.02em}\n"
    ".alarm{color:#c62f28}\n"
    "table{width:100%;border-collapse:collapse;table-layout:fixed}td{padding:0}\n"
    ".bar{border-radius:7px;overflow:hidden}.bar td{height:14px}\n"
    ".bar td+td{border-left:2px solid #fff}\n"
    ".legend{margin-top:8px;font-size:13px}\n"
    ".legend>.key{display:inline-block;min-width:120px;margin:0 16px 4px 0}\n"
    ".key span{display:block;margin-left:16px}\n"
    ".legend i{display:inline-block;width:10px;height:10px;margin-right:6px;border-radius:3px}\n"
    ".good,.age0{background:#14804a}.age1{background:#3fae74}.age2{background:#93d5ad}\n"
    ".age3,.healed{background:#eab23c}.age4{background:#d9772b}.bad{background:#d6453d}\n"
    ".blue{background:#3b7de0}.exempt{background:#b3cdf2}.none{background:#d3d7e0}\n"
    ".columns{margin-top:8px;font-size:12px;text-align:center}\n"
    ".plot td{height:94px;vertical-align:bottom;border-bottom:1px solid #d3d7e0;"
    "white-space:nowrap;font-weight:600}\n"
    ".plot div{width:62%;margin:0 auto}.plot div:first-of-type{border-radius:4px 4px 0 0}\n"
    ".axis td{padding-top:4px;white-space:nowrap}\n"
    ".disk{margin-bottom:18px}.disk h3{margin:0}.disk p{font-size:13px}\n"
    ".row{padding:9px 0;border-top:1px solid #e9ebf0;overflow:hidden}\n"
    ".row div,.row dd{overflow:hidden}.row p{font-size:13px}\n"
    ".state{float:left;width:92px;margin:1px 12px 0 0;border-radius:11px;background:#fdebea;"
    "color:#a8231d;font-size:12px;font-weight:600;line-height:22px;text-align:center}\n"
    "dt{float:left;width:140px}\n"
    "@media (max-width:620px){\n"
    "main{padding:12px 10px}h1{font-size:24px}.card{padding:16px;margin-bottom:10px}\n"
    ".hero p{font-size:15px}.icon{width:40px;height:40px;margin-right:12px;font-size:22px;"
    "line-height:40px}\n"
    ".tiles{grid-template-columns:1fr 1fr;column-gap:10px}.columns{font-size:10px}\n"
    "dt{float:none}.state{float:none;display:block;margin-bottom:4px}}\n"
    "@media (prefers-color-scheme:dark){\n"
    "body{background:#0f1218;color:#e6e9f0}.soft,dt,.axis td{color:#9ba4b7}\n"
    ".card{background:#191e28;border-color:#2a3140}.bar td+td{border-color:#191e28}\n"
    ".safe{background:#11291d;border-color:#1f5136}\n"
    ".pending{background:#13233d;border-color:#244679}\n"
    ".watch{background:#2e2410;border-color:#5e4718}\n"
    ".unknown{background:#222835;border-color:#3b4458}\n"
    ".findings{background:#331817;border-color:#6b2a27}\n"
    "pre{background:#0b0d12}mark{background:#54400f;color:#ffe2a0}.alarm{color:#ff8a82}\n"
    ".good,.age0{background:#3cc27d}.age1{background:#27915c}.age2{background:#236444}\n"
    ".exempt{background:#2c4a78}.none{background:#394154}\n"
    ".row{border-color:#2a3140}.plot td{border-color:#394154}\n"
    ".state{background:#431d1b;color:#ffaaa4}}\n";

void page_text(const char *text)
{
    for (size_t length; text && *text; text += MAX(length, 1)) {
        uint32_t code;
        utf8_decode(text, &code);
        length = printable_length(text);
        if (!length)
            printf("<mark>\\x%02x</mark>", (unsigned char)*text);
        else if (code > 0x7f || strchr("&<>\"'", *text))
            printf("&#%u;", code);
        else
            putchar(*text);
    }
}

void page_name(const char *name)
{
    fputs("<bdi dir=\"ltr\">", stdout);
    page_text(name);
    fputs("</bdi>", stdout);
}

void page_begin(const char *title)
{
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
          "<meta name=\"color-scheme\" content=\"light dark\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" "
          "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<title>",
          stdout);
    page_text(title);
    printf("</title>\n<style>\n%s</style>\n</head>\n<body>\n<main>\n", style);
}

void page_end(void)
{
    puts("</main>\n</body>\n</html>");
}

static void put_cell(const char *colour, double percent)
{
    printf("<td class=\"%s\" style=\"width:%.2f%%\"></td>\n", colour, percent);
}

static double width_of(const struct slice *slice, double bytes)
{
    return slice->files > 0 ? MAX(100 * (double)slice->bytes / MAX(bytes, 1), THINNEST_SLICE) : 0;
}

/* The legend has all that the bar shows, so the bar is hidden from screen readers. */
void page_bar(const struct slice *slices, size_t count)
{
    const struct slice *end = slices + count;
    double bytes = 0, width = 0;

    for (const struct slice *slice = slices; slice < end; slice++)
        bytes += (double)slice->bytes;
    for (const struct slice *slice = slices; slice < end; slice++)
        width += width_of(slice, bytes);

    puts("<div class=\"bar\" aria-hidden=\"true\"><table><tr>");
    for (const struct slice *slice = slices; slice < end; slice++)
        if (slice->files > 0)
            put_cell(slice->colour, 100 * width_of(slice, bytes) / width);
    puts("</tr></table></div>\n<p class=\"legend\">");
    for (const struct slice *slice = slices; slice < end; slice++)
        if (slice->files > 0)
            printf("<span class=\"key\"><i class=\"%s\"></i>%s <span class=\"soft\">%s, "
                   "%s</span></span>\n",
                   slice->colour, slice->label, format_files(slice->files).text,
                   format_size((uint64_t)slice->bytes).text);
    puts("</p>");
}

void page_progress(int percent)
{
    printf("<div class=\"bar\" role=\"progressbar\" aria-label=\"Scrub\" aria-valuenow=\"%d\">"
           "<table><tr>\n",
           percent);
    put_cell("blue", MAX(percent, THINNEST_SLICE));
    put_cell("none", 100 - MAX(percent, THINNEST_SLICE));
    puts("</tr></table></div>");
}

static void put_block(const char *colour, int64_t count, int64_t most)
{
    if (count > 0)
        printf("<div class=\"%s\" style=\"height:%.0fpx\"></div>", colour,
               MAX(COLUMN_HEIGHT * (double)count / (double)MAX(most, count), THINNEST_COLUMN));
}

/* On a phone a column has room for four characters. */
static void put_count(long long count)
{
    if (count >= 1000000)
        printf("%lldM", count / 1000000);
    else if (count >= 1000)
        printf("%lldk", count / 1000);
    else if (count)
        printf("%lld", count);
}

void page_columns(const struct column *columns, size_t count, int64_t most)
{
    puts("<table class=\"columns\"><tr class=\"plot\">");
    for (const struct column *column = columns; column < columns + count; column++) {
        printf("<td title=\"%s: %lld found, %lld healed\">", column->label,
               (long long)column->found, (long long)column->healed);
        put_count(column->found);
        put_block("bad", column->found - column->healed, most);
        put_block("healed", column->healed, most);
        puts("</td>");
    }
    puts("</tr><tr class=\"axis\">");
    for (size_t i = 0; i < count; i++)
        printf("<td>%s</td>", columns[i].label);
    puts("\n</tr></table>");
}
