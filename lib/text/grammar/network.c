#include "text/grammar/network.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_NODES = 1 << 22, LONGEST_CHAIN = 32 };

void grammar_network_start(grammar_network *network, ingot_error *error) {
    *network = (grammar_network){.rules = json_object(), .error = error};
    if (!network->rules) grammar_fail(network, "out of memory");
    for (int leaf = GRAMMAR_END; leaf <= GRAMMAR_NOTHING; leaf++) {
        grammar_add(network, (grammar_node){.kind = GRAMMAR_LEAF});
    }
}

void grammar_network_free(grammar_network *network) {
    free(network->nodes);
    json_decref(network->rules);
}

grammar_id grammar_fail(grammar_network *network, const char *format, ...) {
    if (network->has_failed) return GRAMMAR_NOTHING;
    network->has_failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(network->error->message, sizeof network->error->message, format, arguments);
    va_end(arguments);
    return GRAMMAR_NOTHING;
}

grammar_id grammar_add(grammar_network *network, grammar_node node) {
    if (network->count == MAX_NODES) grammar_fail(network, "it needs over %d nodes", MAX_NODES);
    if (network->has_failed || !memory_reserve(&network->nodes, &network->capacity,
                                               network->count + 1, sizeof node, network->error)) {
        network->has_failed = true;
        return GRAMMAR_NOTHING;
    }
    network->nodes[network->count] = node;
    return network->count++;
}

grammar_id grammar_sequence(grammar_network *network, grammar_id first, grammar_id second) {
    if (first == GRAMMAR_NOTHING || second == GRAMMAR_NOTHING) return GRAMMAR_NOTHING;
    if (first == GRAMMAR_END) return second;
    if (second == GRAMMAR_END) return first;
    return grammar_add(network,
                       (grammar_node){.kind = GRAMMAR_SEQUENCE, .first = first, .second = second});
}

grammar_id grammar_choice(grammar_network *network, grammar_id first, grammar_id second) {
    if (first == GRAMMAR_NOTHING) return second;
    if (second == GRAMMAR_NOTHING) return first;
    return grammar_add(network,
                       (grammar_node){.kind = GRAMMAR_CHOICE, .first = first, .second = second});
}

grammar_id grammar_optional(grammar_network *network, grammar_id body) {
    return grammar_choice(network, body, GRAMMAR_END);
}

/* A large count repeats pairs, so the nodes grow with its logarithm. */
static grammar_id repeat_up_to(grammar_network *network, grammar_id body, int64_t most) {
    if (!most) return GRAMMAR_END;
    if (most <= LONGEST_CHAIN || most % 2 == 0) {
        return grammar_optional(
            network, grammar_sequence(network, body, repeat_up_to(network, body, most - 1)));
    }
    const grammar_id pairs = repeat_up_to(network, grammar_sequence(network, body, body), most / 2);
    return grammar_sequence(network, pairs, grammar_optional(network, body));
}

grammar_id grammar_repeat(grammar_network *network, grammar_id body, int64_t least, int64_t most) {
    if (least > most) return GRAMMAR_NOTHING;
    grammar_id result =
        most == GRAMMAR_UNBOUNDED
            ? grammar_add(network, (grammar_node){.kind = GRAMMAR_LOOP, .first = body})
            : repeat_up_to(network, body, most - least);
    for (; least; least /= 2) {
        if (least % 2) result = grammar_sequence(network, body, result);
        if (least > 1) body = grammar_sequence(network, body, body);
    }
    return result;
}

grammar_id grammar_byte(grammar_network *network, int low, int high, grammar_id next) {
    if (low > high || next == GRAMMAR_NOTHING) return GRAMMAR_NOTHING;
    return grammar_add(
        network, (grammar_node){.kind = GRAMMAR_BYTE, .low = low, .high = high, .second = next});
}

grammar_id grammar_literal(grammar_network *network, ingot_text text, grammar_id next) {
    for (size_t i = text.size; i--;) {
        next = grammar_byte(network, (uint8_t)text.data[i], (uint8_t)text.data[i], next);
    }
    return next;
}

grammar_id grammar_rule(grammar_network *network, ingot_text name) {
    const json_t *known = json_object_getn(network->rules, name.data, name.size);
    if (known) return json_integer_value(known);
    const grammar_id rule =
        grammar_add(network, (grammar_node){.kind = GRAMMAR_RULE, .first = network->count});
    if (json_object_setn_new_nocheck(network->rules, name.data, name.size, json_integer(rule))) {
        return grammar_fail(network, "out of memory");
    }
    return rule;
}

bool grammar_is_defined(const grammar_network *network, grammar_id rule) {
    return network->has_failed || network->nodes[rule].first != rule;
}

void grammar_define(grammar_network *network, grammar_id rule, grammar_id body) {
    /* A rule that is only itself must not look undefined. */
    if (body == rule) body = grammar_choice(network, rule, rule);
    if (!network->has_failed) network->nodes[rule].first = body;
}
