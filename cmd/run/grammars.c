#include "run/grammars.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

enum { MOST_UNUSED = 16 };

static void drop_unused(grammar_store *store, int allowed) {
    for (stored_grammar **link = &store->first; *link;) {
        stored_grammar *stored = *link;
        if (stored->users || allowed-- > 0) {
            link = &stored->next;
            continue;
        }
        *link = stored->next;
        ingot_grammar_free(stored->grammar);
        free(stored);
    }
}

static stored_grammar *compile(grammar_store *store, const char *source, bool is_schema,
                               ingot_error *error) {
    if (!store->vocabulary) {
        store->vocabulary = ingot_grammar_vocabulary_create(store->tokenizer, error);
    }
    const ingot_text text = ingot_text_of(source);
    stored_grammar *stored =
        store->vocabulary ? memory_new(1, sizeof *stored + text.size + 1, error) : NULL;
    if (!stored) return NULL;
    memcpy(stored->source, source, text.size + 1);
    stored->is_schema = is_schema;
    stored->grammar = is_schema ? ingot_grammar_from_schema(store->vocabulary, text, error)
                                : ingot_grammar_from_gbnf(store->vocabulary, text, error);
    if (stored->grammar) return stored;
    free(stored);
    return NULL;
}

stored_grammar *grammars_get(grammar_store *store, const char *source, bool is_schema,
                             ingot_error *error) {
    stored_grammar **link = &store->first;
    while (*link && ((*link)->is_schema != is_schema || strcmp((*link)->source, source))) {
        link = &(*link)->next;
    }
    stored_grammar *stored = *link ? *link : compile(store, source, is_schema, error);
    if (!stored) return NULL;
    *link = stored->next;
    stored->next = store->first;
    store->first = stored;
    stored->users++;
    drop_unused(store, MOST_UNUSED);
    return stored;
}

void grammars_free(grammar_store *store) {
    drop_unused(store, 0);
    ingot_grammar_vocabulary_free(store->vocabulary);
}
