#include "text/tokenizer/merger.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"

#define NO_RANK UINT32_MAX

static bool reserve(merger *self, size_t characters, ingot_error *error) {
    size_t bytes = SPACE_MARK_SIZE * characters + 1;
    /* A join takes one entry from the queue and adds at most two. */
    return memory_reserve(&self->spelling, &self->spelling_capacity, bytes, 1, error) &&
           memory_reserve(&self->pair, &self->pair_capacity, bytes, 1, error) &&
           memory_reserve(&self->symbols, &self->symbol_capacity, characters, sizeof *self->symbols,
                          error) &&
           memory_reserve(&self->queue, &self->queue_capacity, 2 * characters, sizeof *self->queue,
                          error);
}

static void add_symbol(merger *self, const void *spelling, size_t size) {
    int32_t number = (int32_t)self->symbol_count++;
    self->symbols[number] =
        (merger_symbol){(uint32_t)self->spelling_size, (uint32_t)size, number - 1, -1, NO_RANK};
    if (number) self->symbols[number - 1].next = number;
    memcpy(self->spelling + self->spelling_size, spelling, size);
    self->spelling_size += size;
}

static void spell_bytes(merger *self, ingot_text word) {
    for (size_t at = 0; at < word.size; at++) {
        uint8_t byte = (uint8_t)word.data[at], spelling[4];
        if (self->tokenizer->byte_tokens[byte] < 0) continue;
        int32_t character = self->tokenizer->byte_characters[byte];
        add_symbol(self, spelling, (size_t)utf8proc_encode_char(character, spelling));
    }
}

static void spell_characters(merger *self, ingot_text word) {
    for (size_t at = 0, size; at < word.size; at += size) {
        int32_t code;
        utf8proc_ssize_t found = utf8proc_iterate((const uint8_t *)word.data + at,
                                                  (utf8proc_ssize_t)(word.size - at), &code);
        size = found > 0 ? (size_t)found : 1;
        if (code == ' ') {
            add_symbol(self, SPACE_MARK, SPACE_MARK_SIZE);
        } else {
            add_symbol(self, word.data + at, size);
        }
    }
}

/* Orders floats as unsigned integers, highest first. */
static uint32_t rank_of_score(float score) {
    uint32_t bits;
    score += 0.0f; /* -0 ties with 0 */
    memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? bits : INT32_MAX - bits;
}

static uint32_t rank_of_pair(merger *self, const merger_symbol *left, const merger_symbol *right) {
    const ingot_tokenizer *tokenizer = self->tokenizer;
    ingot_text joined = {self->spelling + left->start, left->size + right->size};
    if (!tokenizer->splitter) {
        double score = 0; /* as the specification says of a file without scores */
        int32_t id = string_index_find(&tokenizer->tokens, joined);
        if (id < 0 || tokenizer->flags[id] & (TOKEN_CONTROL | TOKEN_BYTE)) return NO_RANK;
        ingot_gguf_number(tokenizer->scores, (size_t)id, &score);
        return rank_of_score((float)score);
    }
    memcpy(self->pair, joined.data, left->size);
    self->pair[left->size] = ' ';
    memcpy(self->pair + left->size + 1, joined.data + left->size, right->size);
    int32_t rank = string_index_find(&tokenizer->merges, (ingot_text){self->pair, joined.size + 1});
    return rank < 0 ? NO_RANK : (uint32_t)rank;
}

static void queue_push(merger *self, uint64_t entry) {
    size_t at = self->queue_size++;
    for (; at && self->queue[(at - 1) / 2] > entry; at = (at - 1) / 2) {
        self->queue[at] = self->queue[(at - 1) / 2];
    }
    self->queue[at] = entry;
}

static uint64_t queue_pop(merger *self) {
    uint64_t *queue = self->queue, first = queue[0], last = queue[--self->queue_size];
    size_t at = 0;
    for (size_t child = 1; child < self->queue_size; child = 2 * at + 1) {
        child += child + 1 < self->queue_size && queue[child + 1] < queue[child];
        if (last <= queue[child]) break;
        queue[at] = queue[child];
        at = child;
    }
    queue[at] = last;
    return first;
}

static void offer_pair(merger *self, int32_t number) {
    merger_symbol *left = &self->symbols[number];
    left->rank = left->next < 0 ? NO_RANK : rank_of_pair(self, left, &self->symbols[left->next]);
    if (left->rank != NO_RANK) queue_push(self, (uint64_t)left->rank << 32 | (uint32_t)number);
}

static void join_pairs(merger *self) {
    for (size_t number = 0; number < self->symbol_count; number++)
        offer_pair(self, (int32_t)number);
    while (self->queue_size) {
        uint64_t entry = queue_pop(self);
        int32_t number = (int32_t)(entry & INT32_MAX);
        merger_symbol *left = &self->symbols[number];
        if (left->rank != entry >> 32) continue; /* the pair has changed since it was queued */
        merger_symbol *right = &self->symbols[left->next];
        right->rank = NO_RANK;
        left->size += right->size;
        left->next = right->next;
        if (left->next >= 0) self->symbols[left->next].previous = number;
        if (left->previous >= 0) offer_pair(self, left->previous);
        offer_pair(self, number);
    }
}

/* Merging never yields a control token, or text could forge one. */
static int32_t text_token(const ingot_tokenizer *tokenizer, ingot_text spelling) {
    int32_t id = string_index_find(&tokenizer->tokens, spelling);
    return id >= 0 && tokenizer->flags[id] & TOKEN_CONTROL ? -1 : id;
}

static bool append_as_bytes(const ingot_tokenizer *tokenizer, ingot_text spelling,
                            ingot_tokens *tokens, ingot_error *error) {
    if (!tokenizer->is_byte_level && ingot_text_is(spelling, SPACE_MARK))
        spelling = ingot_text_of(" ");
    for (size_t at = 0; at < spelling.size; at++) {
        int32_t byte = (uint8_t)spelling.data[at];
        if (tokenizer->is_byte_level) {
            at += (size_t)utf8proc_iterate((const uint8_t *)spelling.data + at, -1, &byte) - 1;
            byte = tokenizer->character_bytes[byte];
        }
        int32_t id = tokenizer->byte_tokens[byte];
        if (id < 0) {
            return tokenizer->unknown < 0 ||
                   ingot_tokens_append(tokens, &tokenizer->unknown, 1, error);
        }
        if (!ingot_tokens_append(tokens, &id, 1, error)) return false;
    }
    return true;
}

static bool may_stay_whole(const ingot_tokenizer *tokenizer, ingot_text word) {
    /* Gemma 4 has tokens for runs of line ends that no merge leads to. */
    bool is_gemma4 = !tokenizer->is_byte_level && tokenizer->splitter;
    return tokenizer->keeps_whole_words || (is_gemma4 && word.data[0] == '\n');
}

bool merger_run(merger *self, bool after_space, ingot_text word, ingot_tokens *tokens,
                ingot_error *error) {
    const ingot_tokenizer *tokenizer = self->tokenizer;
    if (!reserve(self, word.size + 1, error)) return false;
    self->spelling_size = self->symbol_count = 0;
    if (after_space) add_symbol(self, SPACE_MARK, SPACE_MARK_SIZE);
    (tokenizer->is_byte_level ? spell_bytes : spell_characters)(self, word);
    if (!self->symbol_count) return true;

    if (may_stay_whole(tokenizer, word)) {
        int32_t id = text_token(tokenizer, (ingot_text){self->spelling, self->spelling_size});
        if (id >= 0) return ingot_tokens_append(tokens, &id, 1, error);
    }
    join_pairs(self);
    for (int32_t number = 0; number >= 0; number = self->symbols[number].next) {
        const merger_symbol *symbol = &self->symbols[number];
        ingot_text spelling = {self->spelling + symbol->start, symbol->size};
        int32_t id = text_token(tokenizer, spelling);
        bool ok = id >= 0 ? ingot_tokens_append(tokens, &id, 1, error)
                          : append_as_bytes(tokenizer, spelling, tokens, error);
        if (!ok) return false;
    }
    return true;
}

void merger_free(merger *self) {
    free(self->spelling);
    free(self->pair);
    free(self->symbols);
    free(self->queue);
}
