/* Reads GBNF, the grammar notation of llama.cpp. */
#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/text.h"
#include "text/grammar/network.h"

static grammar_id read_choices(grammar_reader *reader, const ingot_tokenizer *tokenizer);

static void skip_blanks(grammar_reader *reader, bool skips_lines) {
    for (;;) {
        if (grammar_take(reader, "#")) {
            while (grammar_peek(reader) >= 0 && !grammar_sees(reader, "\r\n")) reader->at++;
        }
        if (!grammar_sees(reader, skips_lines ? " \t\r\n" : " \t")) return;
        reader->at++;
    }
}

static ingot_text take_name(grammar_reader *reader) {
    const size_t start = reader->at;
    while (isalnum(grammar_peek(reader)) || grammar_sees(reader, "-_")) reader->at++;
    return (ingot_text){reader->text.data + start, reader->at - start};
}

static int32_t take_escaped(grammar_reader *reader) {
    if (!grammar_take(reader, "\\")) return grammar_take_character(reader);
    if (grammar_take(reader, "x")) return grammar_take_hex(reader, 2);
    if (grammar_take(reader, "u")) return grammar_take_hex(reader, 4);
    if (grammar_take(reader, "U")) return grammar_take_hex(reader, 8);
    if (grammar_take(reader, "n")) return '\n';
    if (grammar_take(reader, "r")) return '\r';
    if (grammar_take(reader, "t")) return '\t';
    if (!grammar_sees(reader, "\\\"[]-^")) grammar_fail(reader->network, "an escape is unknown");
    return grammar_take_character(reader);
}

static grammar_id read_string(grammar_reader *reader) {
    grammar_network *network = reader->network;
    ingot_bytes bytes = {0};
    while (grammar_peek(reader) >= 0 && !grammar_sees(reader, "\"")) {
        const int32_t code = take_escaped(reader);
        if (!utf8proc_codepoint_valid(code)) grammar_fail(network, "a surrogate is no character");
        uint8_t encoded[4];
        network->has_failed |= !ingot_bytes_append(
            &bytes, encoded, utf8proc_encode_char(code, encoded), network->error);
    }
    grammar_expect(reader, "\"");
    const grammar_id result =
        grammar_literal(network, (ingot_text){bytes.data, bytes.size}, GRAMMAR_END);
    ingot_bytes_free(&bytes);
    return result;
}

static grammar_id read_class(grammar_reader *reader) {
    grammar_network *network = reader->network;
    grammar_set set = {0};
    const bool is_negated = grammar_take(reader, "^");
    while (grammar_peek(reader) >= 0 && !grammar_sees(reader, "]")) {
        const int32_t low = take_escaped(reader);
        int32_t high = low;
        if (grammar_take(reader, "-]")) {
            reader->at -= 2;
        } else if (grammar_take(reader, "-")) {
            high = take_escaped(reader);
        }
        if (low > high) grammar_fail(network, "a range of characters is backwards");
        grammar_set_add(network, &set, low, high);
    }
    grammar_expect(reader, "]");
    if (is_negated) grammar_set_invert(network, &set, GRAMMAR_LAST_CHARACTER);
    return grammar_utf8(network, &set);
}

static void read_token_ids(grammar_reader *reader, int32_t size, grammar_set *set) {
    do {
        skip_blanks(reader, false);
        const int64_t low = grammar_take_number(reader);
        const int64_t high = grammar_take(reader, "-") ? grammar_take_number(reader) : low;
        if (low < 0 || low > high || high >= size) {
            grammar_fail(reader->network, "token ids must ascend and be below %d", size);
        }
        grammar_set_add(reader->network, set, (int32_t)low, (int32_t)high);
    } while (grammar_take(reader, ","));
    grammar_expect(reader, "]>");
}

static void read_token_text(grammar_reader *reader, const ingot_tokenizer *tokenizer,
                            grammar_set *set) {
    grammar_network *network = reader->network;
    const size_t start = reader->at;
    while (grammar_peek(reader) >= 0 && !grammar_sees(reader, ">\n")) reader->at++;
    grammar_expect(reader, ">");
    if (network->has_failed) return;
    const ingot_text text = {reader->text.data + start, reader->at - start};
    ingot_tokens tokens = {0};
    network->has_failed =
        !ingot_tokenize(tokenizer, text, INGOT_PARSE_SPECIAL, &tokens, network->error);
    if (tokens.count == 1) {
        grammar_set_add(network, set, tokens.ids[0], tokens.ids[0]);
    } else {
        grammar_fail(network, "%.*s is not one token of this model", TEXT_ARGS(text));
    }
    ingot_tokens_free(&tokens);
}

static grammar_id token_choice(grammar_network *network, const grammar_set *set,
                               grammar_kind kind) {
    grammar_id result = GRAMMAR_NOTHING;
    for (size_t i = 0; i < set->count; i++) {
        const grammar_node node = {
            .kind = kind, .low = set->ranges[i].low, .high = set->ranges[i].high};
        result = grammar_choice(network, result, grammar_add(network, node));
    }
    return result;
}

static grammar_id read_tokens(grammar_reader *reader, const ingot_tokenizer *tokenizer) {
    grammar_network *network = reader->network;
    const int32_t size = ingot_tokenizer_size(tokenizer);
    const bool is_negated = grammar_take(reader, "!");
    grammar_set set = {0};
    if (grammar_take(reader, "<[")) {
        read_token_ids(reader, size, &set);
    } else {
        read_token_text(reader, tokenizer, &set);
    }
    /* These nodes are made even when negated: they record which tokens the grammar names. */
    grammar_id result = token_choice(network, &set, GRAMMAR_TOKEN);
    if (is_negated) {
        grammar_set_invert(network, &set, size - 1);
        result = token_choice(network, &set, GRAMMAR_ORDINARY);
    } else if (set.count == 1 && set.ranges->low == set.ranges->high &&
               ingot_token_ends_generation(tokenizer, set.ranges->low)) {
        grammar_fail(network, "token %d ends generation, so leave it out", set.ranges->low);
    }
    free(set.ranges);
    return result;
}

static grammar_id read_item(grammar_reader *reader, const ingot_tokenizer *tokenizer) {
    grammar_network *network = reader->network;
    if (grammar_take(reader, "\"")) return read_string(reader);
    if (grammar_take(reader, "[")) return read_class(reader);
    if (grammar_sees(reader, "<!")) return read_tokens(reader, tokenizer);
    if (grammar_take(reader, ".")) {
        grammar_set all = {0};
        grammar_set_invert(network, &all, GRAMMAR_LAST_CHARACTER);
        return grammar_utf8(network, &all);
    }
    if (grammar_take(reader, "(")) {
        const grammar_id group = grammar_descend(network, &reader->depth)
                                     ? read_choices(reader, tokenizer)
                                     : GRAMMAR_NOTHING;
        reader->depth--;
        grammar_expect(reader, ")");
        return group;
    }
    const ingot_text name = take_name(reader);
    if (name.size) return grammar_rule(network, name);
    return grammar_fail(network, "expected a string, a class, a group or a name");
}

/* Outside parentheses, a line's end ends the rule. */
static grammar_id read_sequence(grammar_reader *reader, const ingot_tokenizer *tokenizer) {
    grammar_id result = GRAMMAR_END;
    skip_blanks(reader, true);
    while (grammar_peek(reader) >= 0 && !grammar_sees(reader, "|)\r\n")) {
        grammar_id item = read_item(reader, tokenizer);
        skip_blanks(reader, reader->depth > 0);
        for (int64_t least, most; grammar_take_repetition(reader, &least, &most);) {
            item = grammar_repeat(reader->network, item, least, most);
            skip_blanks(reader, reader->depth > 0);
        }
        result = grammar_sequence(reader->network, result, item);
    }
    return result;
}

static grammar_id read_choices(grammar_reader *reader, const ingot_tokenizer *tokenizer) {
    grammar_id result = GRAMMAR_NOTHING;
    do {
        result = grammar_choice(reader->network, result, read_sequence(reader, tokenizer));
        skip_blanks(reader, true);
    } while (grammar_take(reader, "|"));
    return result;
}

grammar_id grammar_read_gbnf(grammar_network *network, const ingot_tokenizer *tokenizer,
                             ingot_text gbnf) {
    gbnf = text_without_mark(gbnf);
    grammar_reader reader = {.network = network, .text = gbnf};
    skip_blanks(&reader, true);
    while (grammar_peek(&reader) >= 0) {
        const ingot_text name = take_name(&reader);
        const grammar_id rule = name.size ? grammar_rule(network, name)
                                          : grammar_fail(network, "expected a rule's name");
        skip_blanks(&reader, false);
        grammar_expect(&reader, "::=");
        if (grammar_is_defined(network, rule)) {
            grammar_fail(network, "the rule '%.*s' is defined twice", TEXT_ARGS(name));
        }
        grammar_define(network, rule, read_choices(&reader, tokenizer));
    }
    if (!network->has_failed) return grammar_rule(network, ingot_text_of("root"));
    size_t line = 1;
    for (size_t i = 0; i < reader.at; i++) line += gbnf.data[i] == '\n';
    error_prefix(network->error, "line %zu", line);
    return GRAMMAR_NOTHING;
}
