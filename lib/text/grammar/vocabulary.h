/* The tokens that text can be made of, as a trie. */
#ifndef INGOT_GRAMMAR_VOCABULARY_H
#define INGOT_GRAMMAR_VOCABULARY_H

#include "ingot/grammar.h"

/* The trie is one array in depth-first order, so a walk reads memory in order. */
typedef struct {
    uint32_t depth : 24, byte : 8; /* a first byte has depth 0 */
    uint32_t after;                /* the next entry that is not below this one */
    int32_t token;                 /* that ends here, or -1 */
} grammar_trie_entry;

/* A token set has a bit for each token. */
static inline bool grammar_has_token(const uint64_t *set, size_t token) {
    return set[token / 64] >> token % 64 & 1;
}
static inline void grammar_add_token(uint64_t *set, size_t token) {
    set[token / 64] |= (uint64_t)1 << token % 64;
}

struct ingot_grammar_vocabulary {
    const ingot_tokenizer *tokenizer;
    int32_t size;
    size_t set_words;
    uint64_t *ordinary; /* tokens that stand for some text: those in the trie */
    uint64_t *ending;   /* tokens that end generation */
    grammar_trie_entry *trie;
    size_t trie_size, longest_token;
};

#endif
