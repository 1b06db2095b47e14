/* Sets of characters, and the bytes that spell them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "text/grammar/network.h"

void grammar_set_add(grammar_network *network, grammar_set *set, int32_t low, int32_t high) {
    if (low > high || network->has_failed) return;
    network->has_failed = !memory_reserve(&set->ranges, &set->capacity, set->count + 1,
                                          sizeof *set->ranges, network->error);
    if (!network->has_failed) set->ranges[set->count++] = (grammar_range){low, high};
}

static int compare_ranges(const void *a, const void *b) {
    return ((const grammar_range *)a)->low - ((const grammar_range *)b)->low;
}

void grammar_set_invert(grammar_network *network, grammar_set *set, int32_t last) {
    if (set->count) qsort(set->ranges, set->count, sizeof *set->ranges, compare_ranges);
    grammar_set inverse = {0};
    int32_t next = 0;
    for (size_t i = 0; i < set->count; i++) {
        grammar_set_add(network, &inverse, next, set->ranges[i].low - 1);
        next = MAX_OF(next, set->ranges[i].high + 1);
    }
    grammar_set_add(network, &inverse, next, last);
    free(set->ranges);
    *set = inverse;
}

static grammar_id encode_range(grammar_network *network, int32_t low, int32_t high);

static grammar_id encode_halves(grammar_network *network, int32_t low, int32_t cut, int32_t high) {
    const grammar_id below = encode_range(network, low, cut - 1);
    return grammar_choice(network, below, encode_range(network, cut, high));
}

/* Cuts the range until each byte of its encoding varies independently of the others. */
static grammar_id encode_range(grammar_network *network, int32_t low, int32_t high) {
    enum { FIRST_SURROGATE = 0xD800, AFTER_SURROGATES = 0xE000 };
    static const int32_t cuts[] = {0x80, 0x800, FIRST_SURROGATE, AFTER_SURROGATES, 0x10000};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        if (low < cuts[i] && cuts[i] <= high) return encode_halves(network, low, cuts[i], high);
    }
    if (low >= FIRST_SURROGATE && low < AFTER_SURROGATES) return GRAMMAR_NOTHING;
    for (int32_t tail = 0x3F; low >= 0x80 && (low | tail) != (high | tail);
         tail = tail << 6 | 0x3F) {
        if (low & tail) return encode_halves(network, low, (low | tail) + 1, high);
        if (~high & tail) return encode_halves(network, low, high & ~tail, high);
    }
    uint8_t lows[4], highs[4];
    utf8proc_encode_char(high, highs);
    grammar_id result = GRAMMAR_END;
    for (utf8proc_ssize_t i = utf8proc_encode_char(low, lows); i--;) {
        result = grammar_byte(network, lows[i], highs[i], result);
    }
    return result;
}

grammar_id grammar_utf8(grammar_network *network, grammar_set *set) {
    grammar_id result = GRAMMAR_NOTHING;
    for (size_t i = 0; i < set->count && !network->has_failed; i++) {
        result = grammar_choice(network, result,
                                encode_range(network, set->ranges[i].low, set->ranges[i].high));
    }
    free(set->ranges);
    *set = (grammar_set){0};
    return result;
}

static grammar_id json_escape(grammar_network *network, int32_t code) {
    static const char shortened[] = "\"\\\b\f\n\r\t";
    const char *found = code ? strchr(shortened, code) : NULL;
    char escape[16];
    snprintf(escape, sizeof escape, found ? "%c" : "u%04x",
             found ? "\"\\bfnrt"[found - shortened] : code);
    return grammar_literal(network, ingot_text_of(escape), GRAMMAR_END);
}

grammar_id grammar_json_character(grammar_network *network, grammar_set *set) {
    grammar_set plain = {0};
    grammar_id escapes = GRAMMAR_NOTHING;
    for (size_t i = 0; i < set->count && !network->has_failed; i++) {
        grammar_range rest = set->ranges[i];
        for (int32_t code = rest.low; code <= MIN_OF(rest.high, '\\'); code++) {
            if (code >= ' ' && code != '"' && code != '\\') continue;
            escapes = grammar_choice(network, escapes, json_escape(network, code));
            grammar_set_add(network, &plain, rest.low, code - 1);
            rest.low = code + 1;
        }
        grammar_set_add(network, &plain, rest.low, rest.high);
    }
    free(set->ranges);
    *set = (grammar_set){0};
    escapes = grammar_byte(network, '\\', '\\', escapes);
    return grammar_choice(network, grammar_utf8(network, &plain), escapes);
}
