/* Compiled grammars, and matching whole tokens against them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "text/grammar/automaton.h"
#include "text/grammar/vocabulary.h"

enum { WORK_PER_CALL = 1 << 23, CACHE_BYTES = 32 << 20, MASK_SLOTS = 509 };

struct ingot_grammar {
    const ingot_grammar_vocabulary *vocabulary;
    grammar_network network;
    grammar_id root;
    uint64_t *textual; /* tokens that match by their bytes: ordinary ones that no rule names */
    uint32_t *path;    /* room for a state at each depth of the trie */
    /* The cache. When it passes `cache_limit` a new era starts with an empty one. */
    grammar_automaton automaton;
    uint64_t era;
    size_t cache_limit;
    uint64_t *masks;                  /* MASK_SLOTS token sets */
    uint32_t mask_states[MASK_SLOTS]; /* the state that each belongs to */
};

struct ingot_matcher {
    ingot_grammar *grammar;
    ingot_tokens history; /* to find `state` again in a new era */
    uint64_t era;
    uint32_t state;
    bool may_end;
};

/* Adds the tokens of a node's range that are also in `among`, unless that is NULL. */
static void add_range(uint64_t *set, const grammar_node *node, const uint64_t *among) {
    for (int32_t word = node->low / 64; word <= node->high / 64; word++) {
        uint64_t bits = among ? among[word] : UINT64_MAX;
        if (word == node->low / 64) bits &= UINT64_MAX << node->low % 64;
        if (word == node->high / 64) bits &= UINT64_MAX >> (63 - node->high % 64);
        set[word] |= bits;
    }
}

static bool prepare(ingot_grammar *grammar, ingot_error *error) {
    const ingot_grammar_vocabulary *vocabulary = grammar->vocabulary;
    grammar->textual = memory_new(vocabulary->set_words, sizeof(uint64_t), error);
    grammar->masks = memory_new(vocabulary->set_words * MASK_SLOTS, sizeof(uint64_t), error);
    grammar->path = memory_new(vocabulary->longest_token + 1, sizeof *grammar->path, error);
    if (!grammar->textual || !grammar->masks || !grammar->path) return false;
    for (size_t i = 0; i < grammar->network.count; i++) {
        const grammar_node *node = &grammar->network.nodes[i];
        if (node->kind == GRAMMAR_TOKEN) add_range(grammar->textual, node, NULL);
    }
    for (size_t i = 0; i < vocabulary->set_words; i++) {
        grammar->textual[i] = vocabulary->ordinary[i] & ~grammar->textual[i];
    }
    grammar_automaton_start(&grammar->automaton, &grammar->network);
    grammar->era = 1;
    grammar->cache_limit = CACHE_BYTES;
    return true;
}

static ingot_grammar *compile(const ingot_grammar_vocabulary *vocabulary, ingot_text source,
                              bool is_schema, ingot_error *error) {
    ingot_grammar *grammar = memory_new(1, sizeof *grammar, error);
    if (!grammar) return NULL;
    grammar->vocabulary = vocabulary;
    grammar_network *network = &grammar->network;
    grammar_network_start(network, error);
    if (source.size > GRAMMAR_MAX_SOURCE) {
        grammar_fail(network, "%zu bytes is over the limit of %d", source.size, GRAMMAR_MAX_SOURCE);
    } else if (!network->has_failed) {
        grammar->root = is_schema ? grammar_read_schema(network, source)
                                  : grammar_read_gbnf(network, vocabulary->tokenizer, source);
    }
    if (grammar_analyse(network, grammar->root) && prepare(grammar, error)) return grammar;
    error_prefix(error, is_schema ? "JSON Schema" : "grammar");
    ingot_grammar_free(grammar);
    return NULL;
}

ingot_grammar *ingot_grammar_from_gbnf(const ingot_grammar_vocabulary *vocabulary, ingot_text gbnf,
                                       ingot_error *error) {
    return compile(vocabulary, gbnf, false, error);
}

ingot_grammar *ingot_grammar_from_schema(const ingot_grammar_vocabulary *vocabulary,
                                         ingot_text schema, ingot_error *error) {
    return compile(vocabulary, schema, true, error);
}

void ingot_grammar_free(ingot_grammar *grammar) {
    if (!grammar) return;
    grammar_network_free(&grammar->network);
    grammar_automaton_free(&grammar->automaton);
    free(grammar->textual);
    free(grammar->path);
    free(grammar->masks);
    free(grammar);
}

/* Joins to `*to` whatever follows the token nodes of `from` that take this token. */
static bool step_token_nodes(ingot_grammar *grammar, uint32_t from, int32_t token, uint32_t *to,
                             ingot_error *error) {
    grammar_automaton *automaton = &grammar->automaton;
    const grammar_items waiting = grammar_table_run(&automaton->states, from);
    const bool is_ordinary = grammar_has_token(grammar->vocabulary->ordinary, token);
    automaton->pending.count = 0;
    for (size_t i = 0; i < waiting.count; i++) {
        const grammar_node *node = &automaton->nodes[grammar_item_node(waiting.items[i])];
        const bool fits_kind =
            node->kind == GRAMMAR_TOKEN || (node->kind == GRAMMAR_ORDINARY && is_ordinary);
        if (!fits_kind || token < node->low || token > node->high) continue;
        const grammar_item ended = grammar_item_of(GRAMMAR_END, (uint32_t)waiting.items[i]);
        if (!grammar_items_add(&automaton->pending, ended, error)) return false;
    }
    if (!automaton->pending.count) return true;
    const grammar_items by_bytes = grammar_table_run(&automaton->states, *to);
    for (size_t i = 0; i < by_bytes.count; i++) {
        if (!grammar_items_add(&automaton->pending, by_bytes.items[i], error)) return false;
    }
    return grammar_settle(automaton, to, error);
}

static bool step(ingot_grammar *grammar, uint32_t from, int32_t token, uint32_t *to,
                 ingot_error *error) {
    const ingot_grammar_vocabulary *vocabulary = grammar->vocabulary;
    grammar->automaton.work_left = WORK_PER_CALL;
    *to = GRAMMAR_DEAD;
    if (token < 0 || token >= vocabulary->size) return true;
    if (grammar_has_token(vocabulary->ending, token)) {
        if (grammar_is_final(&grammar->automaton, from)) *to = from;
        return true;
    }
    if (grammar_has_token(grammar->textual, token)) {
        const ingot_text text = ingot_token_bytes(vocabulary->tokenizer, token);
        *to = from;
        for (size_t i = 0; i < text.size && *to != GRAMMAR_DEAD; i++) {
            if (!grammar_move(&grammar->automaton, *to, text.data[i], to, error)) return false;
        }
    }
    return step_token_nodes(grammar, from, token, to, error);
}

/* Empties an overgrown cache, and makes the matcher's state valid in the present era. */
static bool refresh(ingot_matcher *matcher, ingot_error *error) {
    ingot_grammar *grammar = matcher->grammar;
    grammar_automaton *automaton = &grammar->automaton;
    if (grammar_automaton_bytes(automaton) > grammar->cache_limit) {
        grammar_automaton_free(automaton);
        grammar_automaton_start(automaton, &grammar->network);
        memset(grammar->mask_states, 0, sizeof grammar->mask_states);
        grammar->era++;
    }
    if (matcher->era == grammar->era) return true;
    const size_t bytes_before = grammar_automaton_bytes(automaton);
    automaton->work_left = WORK_PER_CALL;
    automaton->pending.count = 0;
    uint32_t state = GRAMMAR_DEAD;
    bool is_fine =
        grammar_items_add(&automaton->pending, grammar_item_of(grammar->root, 0), error) &&
        grammar_settle(automaton, &state, error);
    for (size_t i = 0; is_fine && i < matcher->history.count; i++) {
        is_fine = step(grammar, state, matcher->history.ids[i], &state, error);
    }
    if (!is_fine) return false;
    /* What live matchers need must not start the next era at once. */
    const size_t bytes = grammar_automaton_bytes(automaton);
    if (matcher->era && bytes > bytes_before)
        grammar->cache_limit = MAX_OF(grammar->cache_limit, 2 * bytes);
    matcher->era = grammar->era;
    matcher->state = state;
    matcher->may_end = grammar_is_final(automaton, state);
    return true;
}

ingot_matcher *ingot_matcher_create(ingot_grammar *grammar, ingot_error *error) {
    ingot_matcher start = {.grammar = grammar};
    return refresh(&start, error) ? ingot_matcher_copy(&start, error) : NULL;
}

ingot_matcher *ingot_matcher_copy(const ingot_matcher *matcher, ingot_error *error) {
    ingot_matcher *copy = memory_new(1, sizeof *copy, error);
    if (!copy) return NULL;
    *copy = *matcher;
    copy->history = (ingot_tokens){0};
    if (ingot_tokens_append(&copy->history, matcher->history.ids, matcher->history.count, error))
        return copy;
    free(copy);
    return NULL;
}

void ingot_matcher_free(ingot_matcher *matcher) {
    if (!matcher) return;
    ingot_tokens_free(&matcher->history);
    free(matcher);
}

bool ingot_matcher_allows(ingot_matcher *matcher, int32_t token, bool *is_allowed,
                          ingot_error *error) {
    uint32_t next = GRAMMAR_DEAD;
    if (!refresh(matcher, error) || !step(matcher->grammar, matcher->state, token, &next, error))
        return false;
    *is_allowed = next != GRAMMAR_DEAD;
    return true;
}

bool ingot_matcher_accept(ingot_matcher *matcher, int32_t token, ingot_error *error) {
    uint32_t next = GRAMMAR_DEAD;
    if (!refresh(matcher, error) || !step(matcher->grammar, matcher->state, token, &next, error))
        return false;
    if (next == GRAMMAR_DEAD) return FAIL(error, "the grammar does not allow token %d here", token);
    if (!ingot_tokens_append(&matcher->history, &token, 1, error)) return false;
    matcher->state = next;
    matcher->may_end = grammar_is_final(&matcher->grammar->automaton, next);
    return true;
}

bool ingot_matcher_may_end(const ingot_matcher *matcher) { return matcher->may_end; }

static bool find_mask(ingot_grammar *grammar, uint32_t state, uint64_t *mask, ingot_error *error) {
    const ingot_grammar_vocabulary *vocabulary = grammar->vocabulary;
    grammar_automaton *automaton = &grammar->automaton;
    automaton->work_left = WORK_PER_CALL;
    memset(mask, 0, vocabulary->set_words * sizeof *mask);
    grammar->path[0] = state;
    for (size_t at = 0; at < vocabulary->trie_size;) {
        const grammar_trie_entry entry = vocabulary->trie[at];
        uint32_t *next = &grammar->path[entry.depth + 1];
        if (!grammar_move(automaton, next[-1], entry.byte, next, error)) return false;
        if (*next != GRAMMAR_DEAD && entry.token >= 0) grammar_add_token(mask, entry.token);
        at = *next == GRAMMAR_DEAD ? entry.after : at + 1;
    }
    for (size_t i = 0; i < vocabulary->set_words; i++) mask[i] &= grammar->textual[i];
    const grammar_items waiting = grammar_table_run(&automaton->states, state);
    for (size_t i = 0; i < waiting.count; i++) {
        const grammar_node *node = &automaton->nodes[grammar_item_node(waiting.items[i])];
        if (node->kind == GRAMMAR_TOKEN) add_range(mask, node, NULL);
        if (node->kind == GRAMMAR_ORDINARY) add_range(mask, node, vocabulary->ordinary);
    }
    const bool is_final = grammar_is_final(automaton, state);
    uint64_t any = 0;
    for (size_t i = 0; i < vocabulary->set_words; i++) {
        mask[i] = is_final ? mask[i] | vocabulary->ending[i] : mask[i] & ~vocabulary->ending[i];
        any |= mask[i];
    }
    return any || FAIL(error, "no token of this model can continue the grammar");
}

bool ingot_matcher_mask(ingot_matcher *matcher, float *logits, size_t count, ingot_error *error) {
    if (!refresh(matcher, error)) return false;
    ingot_grammar *grammar = matcher->grammar;
    const size_t slot = matcher->state % MASK_SLOTS, words = grammar->vocabulary->set_words;
    uint64_t *mask = grammar->masks + slot * words;
    if (grammar->mask_states[slot] != matcher->state) {
        grammar->mask_states[slot] = GRAMMAR_DEAD;
        if (!find_mask(grammar, matcher->state, mask, error)) return false;
        grammar->mask_states[slot] = matcher->state;
    }
    for (size_t start = 0; start < count; start += 64) {
        uint64_t banned = start / 64 < words ? ~mask[start / 64] : UINT64_MAX;
        if (count - start < 64) banned &= ((uint64_t)1 << (count - start)) - 1;
        if (banned == UINT64_MAX) {
            for (size_t i = 0; i < 64; i++) logits[start + i] = -INFINITY;
            continue;
        }
        for (; banned; banned &= banned - 1) logits[start + __builtin_ctzll(banned)] = -INFINITY;
    }
    return true;
}
