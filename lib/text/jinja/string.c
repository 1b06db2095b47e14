/* Building, encoding and searching strings. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#include "text/jinja/value.h"

void jinja_put(jinja_state *state, jinja_buffer *text, jinja_char c) {
    jinja_spend(state, 1);
    *(jinja_char *)jinja_extend(state, text, 1, sizeof c) = c;
}

void jinja_put_string(jinja_state *state, jinja_buffer *text, jinja_value string) {
    jinja_spend_scan(state, string.count);
    if (!string.count) return;
    memcpy(jinja_extend(state, text, string.count, sizeof(jinja_char)), string.chars,
           string.count * sizeof(jinja_char));
}

void jinja_put_utf8(jinja_state *state, jinja_buffer *text, ingot_text utf8, jinja_char mark) {
    jinja_spend(state, utf8.size);
    const uint8_t *bytes = (const uint8_t *)utf8.data;
    jinja_char *chars = jinja_extend(state, text, utf8.size, sizeof *chars);
    size_t count = 0;
    for (size_t at = 0; at < utf8.size;) {
        int32_t code = 0;
        const utf8proc_ssize_t size =
            utf8proc_iterate(bytes + at, MIN_OF(utf8.size - at, 4), &code);
        chars[count++] = (size > 0 ? code : JINJA_RAW_BYTE + bytes[at]) | mark;
        at += MAX_OF(size, 1);
    }
    text->count -= utf8.size - count;
}

void jinja_put_format(jinja_state *state, jinja_buffer *text, jinja_char mark, const char *format,
                      ...) {
    char piece[512];
    va_list arguments;
    va_start(arguments, format);
    const int size = vsnprintf(piece, sizeof piece, format, arguments);
    va_end(arguments);
    if (size < 0 || size >= (int)sizeof piece) jinja_fail(state, "a number is too long to print");
    jinja_spend(state, 8);
    jinja_put_utf8(state, text, (ingot_text){piece, size}, mark);
}

jinja_value jinja_string(const jinja_buffer *text) {
    return (jinja_value){.kind = JINJA_STRING, .count = text->count, .chars = text->items};
}

jinja_value jinja_string_of(jinja_state *state, const char *utf8) {
    jinja_buffer text = {0};
    jinja_put_utf8(state, &text, ingot_text_of(utf8), 0);
    return jinja_string(&text);
}

size_t jinja_encode(jinja_char c, char *bytes) {
    const int32_t code = jinja_code(c);
    if (code < JINJA_RAW_BYTE + 0x80 || code > JINJA_RAW_BYTE + 0xFF) {
        return utf8proc_encode_char(code, (uint8_t *)bytes);
    }
    *bytes = (char)(code - JINJA_RAW_BYTE);
    return 1;
}

const char *jinja_utf8(jinja_state *state, jinja_value string) {
    jinja_spend(state, string.count);
    char *bytes = jinja_allocate(state, (size_t)string.count * 4 + 1), *end = bytes;
    for (size_t i = 0; i < string.count; i++) end += jinja_encode(string.chars[i], end);
    *end = '\0';
    return bytes;
}

bool jinja_string_is(jinja_value string, const char *ascii) {
    if (string.kind != JINJA_STRING) return false;
    size_t i = 0;
    while (i < string.count && ascii[i] && jinja_code(string.chars[i]) == ascii[i]) i++;
    return i == string.count && !ascii[i];
}

bool jinja_matches_at(jinja_state *state, jinja_value string, size_t offset, jinja_value part) {
    if (offset > string.count || part.count > string.count - offset) return false;
    size_t i = 0;
    while (i < part.count && !jinja_code(string.chars[offset + i] ^ part.chars[i])) i++;
    jinja_spend_scan(state, i);
    return i == part.count;
}

int64_t jinja_find(jinja_state *state, jinja_value string, jinja_value part, size_t from) {
    size_t at = from;
    for (; at + part.count <= string.count; at++) {
        if (part.count && jinja_code(string.chars[at] ^ part.chars[0])) continue;
        if (jinja_matches_at(state, string, at, part)) break;
    }
    jinja_spend_scan(state, at - from);
    return at + part.count <= string.count ? (int64_t)at : -1;
}

bool jinja_is_space(jinja_char c) {
    const int32_t code = jinja_code(c);
    if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
    return code == 0x85 || code == 0x2028 || code == 0x2029 ||
           utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
}

jinja_value jinja_escape_html(jinja_state *state, jinja_value value) {
    static const char *const entities[] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&#34;", ['\''] = "&#39;"};
    if (value.flavor == JINJA_MARKUP) return value;
    const jinja_value string = jinja_to_string(state, value);
    jinja_buffer text = {0};
    for (size_t i = 0; i < string.count; i++) {
        const jinja_char c = string.chars[i];
        const size_t code = jinja_code(c);
        if (code < COUNT_OF(entities) && entities[code]) {
            jinja_put_utf8(state, &text, ingot_text_of(entities[code]), c & JINJA_LITERAL);
        } else {
            jinja_put(state, &text, c);
        }
    }
    return jinja_flavored(jinja_string(&text), JINJA_MARKUP);
}
