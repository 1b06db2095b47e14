#include "text/grammar/vocabulary.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

enum { MAX_TEXT_BYTES = (1 << 24) - 1 }; /* of all tokens together, so any depth fits its field */

typedef struct {
    ingot_text text;
    int32_t id;
} spelling;

static int compare_spellings(const void *a, const void *b) {
    const ingot_text first = ((const spelling *)a)->text, second = ((const spelling *)b)->text;
    const int order = memcmp(first.data, second.data, MIN_OF(first.size, second.size));
    return order ? order : (first.size > second.size) - (first.size < second.size);
}

/* `path` holds the entries of the previous token, whose ends are not known yet. */
static void fill_trie(ingot_grammar_vocabulary *vocabulary, const spelling *sorted, size_t count,
                      uint32_t *path) {
    ingot_text previous = {0};
    for (size_t i = 0; i < count; i++) {
        const ingot_text text = sorted[i].text;
        /* The last byte always gets an entry, since two tokens may spell the same text. */
        size_t depth = 0;
        while (depth < MIN_OF(previous.size, text.size - 1) &&
               previous.data[depth] == text.data[depth])
            depth++;
        for (; depth < text.size; depth++) {
            path[depth] = vocabulary->trie_size++;
            vocabulary->trie[path[depth]] =
                (grammar_trie_entry){.depth = depth,
                                     .byte = (uint8_t)text.data[depth],
                                     .token = depth + 1 == text.size ? sorted[i].id : -1};
        }
        for (depth = 0; depth < text.size; depth++)
            vocabulary->trie[path[depth]].after = vocabulary->trie_size;
        previous = text;
    }
}

static bool index_tokens(ingot_grammar_vocabulary *vocabulary, spelling *spellings,
                         ingot_error *error) {
    const ingot_tokenizer *tokenizer = vocabulary->tokenizer;
    size_t count = 0, total = 0;
    for (int32_t id = 0; id < vocabulary->size; id++) {
        const ingot_text text = ingot_token_bytes(tokenizer, id);
        if (ingot_token_ends_generation(tokenizer, id)) {
            grammar_add_token(vocabulary->ending, id);
        } else if (text.size && !ingot_token_is_control(tokenizer, id)) {
            grammar_add_token(vocabulary->ordinary, id);
            spellings[count++] = (spelling){text, id};
            total += text.size;
            vocabulary->longest_token = MAX_OF(vocabulary->longest_token, text.size);
        }
    }
    if (total > MAX_TEXT_BYTES)
        return FAIL(error, "the tokens hold over 16 MiB, too much for a grammar");
    qsort(spellings, count, sizeof *spellings, compare_spellings);
    vocabulary->trie = memory_new(total, sizeof *vocabulary->trie, error);
    uint32_t *path =
        vocabulary->trie ? memory_new(vocabulary->longest_token, sizeof *path, error) : NULL;
    if (!path) return false;
    fill_trie(vocabulary, spellings, count, path);
    free(path);
    return true;
}

ingot_grammar_vocabulary *ingot_grammar_vocabulary_create(const ingot_tokenizer *tokenizer,
                                                          ingot_error *error) {
    ingot_grammar_vocabulary *vocabulary = memory_new(1, sizeof *vocabulary, error);
    if (!vocabulary) return NULL;
    vocabulary->tokenizer = tokenizer;
    vocabulary->size = ingot_tokenizer_size(tokenizer);
    vocabulary->set_words = DIVIDE_UP((size_t)vocabulary->size, 64);
    vocabulary->ordinary = memory_new(vocabulary->set_words, sizeof(uint64_t), error);
    vocabulary->ending = memory_new(vocabulary->set_words, sizeof(uint64_t), error);
    spelling *spellings = memory_new(vocabulary->size, sizeof *spellings, error);
    const bool is_indexed = vocabulary->ordinary && vocabulary->ending && spellings &&
                            index_tokens(vocabulary, spellings, error);
    free(spellings);
    if (is_indexed) return vocabulary;
    ingot_grammar_vocabulary_free(vocabulary);
    return NULL;
}

void ingot_grammar_vocabulary_free(ingot_grammar_vocabulary *vocabulary) {
    if (!vocabulary) return;
    free(vocabulary->ordinary);
    free(vocabulary->ending);
    free(vocabulary->trie);
    free(vocabulary);
}
