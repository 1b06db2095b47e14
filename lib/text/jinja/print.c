/* Values as text: Python's str(), repr() and json.dumps(). */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "text/jinja/value.h"

static void put_ascii(jinja_state *state, jinja_buffer *text, const char *ascii) {
    jinja_put_utf8(state, text, ingot_text_of(ascii), 0);
}

/* The fewest digits that read back as the same number. */
static void print_float(jinja_state *state, jinja_buffer *text, double real) {
    if (!isfinite(real)) {
        put_ascii(state, text, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        return;
    }
    char digits[32];
    int decimals = -1;
    do {
        jinja_spend(state, 32);
        snprintf(digits, sizeof digits, "%.*e", ++decimals & 31, real);
    } while (decimals < 16 && strtod(digits, NULL) != real);
    const int exponent = (int)strtol(strchr(digits, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16) {
        put_ascii(state, text, digits);
    } else {
        jinja_put_format(state, text, 0, "%.*f", MAX_OF(decimals - exponent, 1), real);
    }
}

static bool is_printable(int32_t code) {
    const utf8proc_category_t category = utf8proc_category(code);
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/* Writes `c` with a backslash if it is in `specials`, as the letter at the same place. */
static bool put_short_escape(jinja_state *state, jinja_buffer *text, jinja_char c,
                             const char *specials, const char *letters) {
    const int32_t code = jinja_code(c);
    const char *special = code > 0 && code < 0x80 ? strchr(specials, code) : NULL;
    if (!special) return false;
    jinja_put(state, text, '\\' | (c & JINJA_LITERAL));
    jinja_put(state, text, letters[special - specials] | (c & JINJA_LITERAL));
    return true;
}

static void print_string_repr(jinja_state *state, jinja_buffer *text, jinja_value string) {
    bool has_single = false, has_double = false;
    for (size_t i = 0; i < string.count; i++) {
        has_single |= jinja_code(string.chars[i]) == '\'';
        has_double |= jinja_code(string.chars[i]) == '"';
    }
    const char quote = has_single && !has_double ? '"' : '\'';
    const char specials[] = {'\\', '\n', '\r', '\t', quote, '\0'};
    jinja_put(state, text, quote);
    for (size_t i = 0; i < string.count; i++) {
        const jinja_char c = string.chars[i];
        const int32_t code = jinja_code(c);
        if (put_short_escape(state, text, c, specials, "\\nrt'")) continue;
        if (is_printable(code)) {
            jinja_put(state, text, c);
        } else {
            jinja_put_format(state, text, c & JINJA_LITERAL,
                             code < 0x100     ? "\\x%02x"
                             : code < 0x10000 ? "\\u%04x"
                                              : "\\U%08x",
                             code);
        }
    }
    jinja_put(state, text, quote);
}

static void print_list(jinja_state *state, jinja_buffer *text, jinja_value list) {
    if (list.flavor >= JINJA_VIEW) jinja_fail(state, "an iterator is printed without `list`");
    const bool is_tuple = list.flavor == JINJA_TUPLE;
    jinja_put(state, text, is_tuple ? '(' : '[');
    for (size_t i = 0; i < list.count; i++) {
        if (i) put_ascii(state, text, ", ");
        jinja_print_repr(state, text, list.items[i]);
    }
    put_ascii(state, text, !is_tuple ? "]" : list.count == 1 ? ",)" : ")");
}

static void print_dict(jinja_state *state, jinja_buffer *text, const jinja_dict *dict) {
    jinja_put(state, text, '{');
    for (size_t i = 0; i < dict->count; i++) {
        if (i) put_ascii(state, text, ", ");
        jinja_print_repr(state, text, dict->entries[i].key);
        put_ascii(state, text, ": ");
        jinja_print_repr(state, text, dict->entries[i].value);
    }
    jinja_put(state, text, '}');
}

void jinja_print_repr(jinja_state *state, jinja_buffer *text, jinja_value value) {
    jinja_enter(state);
    switch (value.kind) {
    case JINJA_UNDEFINED: put_ascii(state, text, "Undefined"); break;
    case JINJA_NONE: put_ascii(state, text, "None"); break;
    case JINJA_BOOLEAN: put_ascii(state, text, value.integer ? "True" : "False"); break;
    case JINJA_INTEGER: jinja_put_format(state, text, 0, "%" PRId64, value.integer); break;
    case JINJA_FLOAT: print_float(state, text, value.real); break;
    case JINJA_STRING:
        if (value.flavor == JINJA_MARKUP) put_ascii(state, text, "Markup(");
        print_string_repr(state, text, value);
        if (value.flavor == JINJA_MARKUP) jinja_put(state, text, ')');
        break;
    case JINJA_LIST: print_list(state, text, value); break;
    case JINJA_DICT: print_dict(state, text, value.dict); break;
    case JINJA_NAMESPACE:
        put_ascii(state, text, "<Namespace ");
        print_dict(state, text, value.dict);
        jinja_put(state, text, '>');
        break;
    default: jinja_fail_type(state, value, "a value that can be printed");
    }
    jinja_leave(state);
}

void jinja_print(jinja_state *state, jinja_buffer *text, jinja_value value) {
    if (value.kind == JINJA_STRING) {
        jinja_put_string(state, text, value);
    } else if (value.kind != JINJA_UNDEFINED) {
        jinja_print_repr(state, text, value);
    }
}

jinja_value jinja_to_string(jinja_state *state, jinja_value value) {
    if (value.kind == JINJA_STRING) return value;
    jinja_buffer text = {0};
    jinja_print(state, &text, value);
    return jinja_string(&text);
}

typedef struct {
    jinja_state *state;
    const jinja_json_style *style;
    jinja_buffer text;
    size_t level;
} json_writer;

static void write_json(json_writer *writer, jinja_value value);

static void write_string(json_writer *writer, jinja_value string) {
    jinja_state *state = writer->state;
    jinja_buffer *text = &writer->text;
    jinja_put(state, text, '"');
    for (size_t i = 0; i < string.count; i++) {
        const jinja_char c = string.chars[i], mark = c & JINJA_LITERAL;
        const int32_t code = jinja_code(c);
        if (put_short_escape(state, text, c, "\"\\\n\r\t\b\f", "\"\\nrtbf")) continue;
        if (code >= ' ' && (code < 0x7F || !writer->style->is_ascii)) {
            jinja_put(state, text, c);
        } else if (code < 0x10000) {
            jinja_put_format(state, text, mark, "\\u%04x", code);
        } else {
            jinja_put_format(state, text, mark, "\\u%04x\\u%04x", 0xD7C0 + (code >> 10),
                             0xDC00 + (code & 0x3FF));
        }
    }
    jinja_put(state, text, '"');
}

static void write_line_break(json_writer *writer) {
    if (writer->style->indent.kind != JINJA_STRING) return;
    jinja_put(writer->state, &writer->text, '\n');
    for (size_t i = 0; i < writer->level; i++) {
        jinja_put_string(writer->state, &writer->text, writer->style->indent);
    }
}

static void write_entry(json_writer *writer, const jinja_entry *entry) {
    if (entry->key.kind > JINJA_STRING) jinja_fail_type(writer->state, entry->key, "a JSON key");
    const bool needs_quotes = entry->key.kind != JINJA_STRING;
    if (needs_quotes) jinja_put(writer->state, &writer->text, '"');
    write_json(writer, entry->key);
    if (needs_quotes) jinja_put(writer->state, &writer->text, '"');
    jinja_put_string(writer->state, &writer->text, writer->style->key_separator);
    write_json(writer, entry->value);
}

static void write_container(json_writer *writer, jinja_value container) {
    jinja_state *state = writer->state;
    const bool is_dict = container.kind == JINJA_DICT;
    const size_t count = is_dict ? container.dict->count : container.count;
    jinja_entry *entries = is_dict ? container.dict->entries : NULL;
    if (entries && writer->style->sorts_keys) {
        const size_t size = count * sizeof *entries;
        entries = memcpy(jinja_allocate(state, size), entries, size);
        jinja_sort(state, entries, count, false);
    }
    jinja_put(state, &writer->text, is_dict ? '{' : '[');
    writer->level++;
    for (size_t i = 0; i < count; i++) {
        if (i) jinja_put_string(state, &writer->text, writer->style->item_separator);
        write_line_break(writer);
        if (entries) {
            write_entry(writer, &entries[i]);
        } else {
            write_json(writer, container.items[i]);
        }
    }
    writer->level--;
    if (count) write_line_break(writer);
    jinja_put(state, &writer->text, is_dict ? '}' : ']');
}

static void write_json(json_writer *writer, jinja_value value) {
    jinja_state *state = writer->state;
    jinja_buffer *text = &writer->text;
    jinja_enter(state);
    if (value.kind == JINJA_NONE) {
        put_ascii(state, text, "null");
    } else if (value.kind == JINJA_BOOLEAN) {
        put_ascii(state, text, value.integer ? "true" : "false");
    } else if (value.kind == JINJA_FLOAT && !isfinite(value.real)) {
        put_ascii(state, text,
                  isnan(value.real) ? "NaN"
                  : value.real < 0  ? "-Infinity"
                                    : "Infinity");
    } else if (jinja_is_number(value)) {
        jinja_print_repr(state, text, value);
    } else if (value.kind == JINJA_STRING) {
        write_string(writer, value);
    } else if (value.kind == JINJA_DICT ||
               (value.kind == JINJA_LIST && value.flavor < JINJA_VIEW)) {
        write_container(writer, value);
    } else {
        jinja_fail_type(state, value, "a value that JSON can hold");
    }
    jinja_leave(state);
}

jinja_value jinja_to_json(jinja_state *state, jinja_value value, const jinja_json_style *style) {
    json_writer writer = {.state = state, .style = style};
    write_json(&writer, value);
    return jinja_string(&writer.text);
}
