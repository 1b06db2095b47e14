#include "perplexity/corpus.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/memory.h"

corpus corpus_of_ids(const char *name, ingot_tokens tokens) {
    return (corpus){.name = name,
                    .hash = XXH64(tokens.ids, tokens.count * sizeof *tokens.ids, 0),
                    .tokens = tokens};
}

corpus corpus_read(const char *path, bool has_ids) {
    if (has_ids) return corpus_of_ids(path, cli_read_tokens(path));
    ingot_bytes text = cli_read_text(path);
    return (corpus){.name = path, .hash = XXH64(text.data, text.size, 0), .text = text};
}

void corpus_free(corpus *self) {
    ingot_bytes_free(&self->text);
    ingot_tokens_free(&self->tokens);
    free(self->windows);
}

void corpus_tokenize(corpus *self, const subject *model, const ingot_tokenizer *tokenizer) {
    const char *name = cli_input_name(self->name);
    if (self->text.data) {
        self->tokens.count = 0;
        cli_tokenize_corpus(tokenizer, text_of_bytes(self->text), name, 0, &self->tokens);
    }
    for (size_t i = 0; i < self->tokens.count; i++) {
        int32_t id = self->tokens.ids[i];
        if (id >= 0 && id < subject_vocabulary(model)) continue;
        cli_die("%s: token %d is outside the vocabulary of %s, which has %d", name, id, model->name,
                subject_vocabulary(model));
    }
}

static size_t count_chunks(const corpus *self, size_t context, size_t stride, int limit) {
    const char *name = cli_input_name(self->name);
    size_t count = self->tokens.count;
    if (count < context) {
        cli_die(
            "%s: too little text: %zu tokens, and one chunk takes %zu; give more, or a smaller -c",
            name, count, context);
    }
    size_t chunks = stride ? 1 + DIVIDE_UP(count - context, stride) : count / context;
    if (limit <= 0) return chunks;
    if ((size_t)limit > chunks)
        cli_warn("%s: has only %zu of the %d chunks asked for", name, chunks, limit);
    return MIN_OF(chunks, (size_t)limit);
}

void corpus_cut(corpus *self, int context, int limit, const ingot_tokenizer *tokenizer,
                const perplexity_options *options) {
    int stride = options->stride, half = context - 1 - context / 2;
    size_t shards = (size_t)MAX_OF(options->shard_count, 1);
    self->chunks = count_chunks(self, (size_t)context, (size_t)stride, limit);
    free(self->windows);
    self->windows = cli_allocate(DIVIDE_UP(self->chunks, shards), sizeof *self->windows);
    self->window_count = self->score_count = 0;
    for (size_t chunk = (size_t)options->shard; chunk < self->chunks; chunk += shards) {
        size_t start = chunk * (size_t)(stride ? stride : context);
        window part = {.tokens = self->tokens.ids + start,
                       .length = (int)MIN_OF((size_t)context, self->tokens.count - start),
                       .scored = half,
                       .first = self->tokens.ids[start],
                       .first_score = self->score_count,
                       .first_row = chunk * (size_t)half};
        /* A sliding window scores what the one before it did not reach. */
        if (stride) part.scored = part.length - (chunk ? context - stride : 1);
        if (tokenizer && ingot_tokenizer_adds_bos(tokenizer))
            part.first = ingot_tokenizer_bos(tokenizer);
        self->windows[self->window_count++] = part;
        self->score_count += (size_t)part.scored;
    }
}

token_score *corpus_new_scores(const corpus *self, const ingot_tokenizer *tokenizer) {
    token_score *scores = cli_allocate(self->score_count, sizeof *scores), *score = scores;
    for (const window *part = self->windows; part < self->windows + self->window_count; part++) {
        for (int at = part->length - part->scored; at < part->length; at++, score++) {
            score->position = (uint32_t)(part->tokens - self->tokens.ids + at);
            if (tokenizer)
                score->size = (uint32_t)ingot_token_bytes(tokenizer, part->tokens[at]).size;
        }
    }
    return scores;
}
