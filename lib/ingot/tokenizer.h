/* Text to token ids and back. */
#ifndef INGOT_TOKENIZER_H
#define INGOT_TOKENIZER_H

#include "ingot/gguf.h"

/* Borrows from its file, which must stay open. Several threads may use one at once. */
typedef struct ingot_tokenizer ingot_tokenizer;

ingot_tokenizer *ingot_tokenizer_load(const ingot_gguf *file, ingot_error *error);
void ingot_tokenizer_free(ingot_tokenizer *tokenizer);

int32_t ingot_tokenizer_size(const ingot_tokenizer *tokenizer);
/* -1 where the model has none. */
int32_t ingot_tokenizer_bos(const ingot_tokenizer *tokenizer);
int32_t ingot_tokenizer_eos(const ingot_tokenizer *tokenizer);
bool ingot_tokenizer_adds_bos(const ingot_tokenizer *tokenizer);
/* Whether generation stops at this token: the end of the text, of a turn or of a message. */
bool ingot_token_ends_generation(const ingot_tokenizer *tokenizer, int32_t id);
bool ingot_token_is_control(const ingot_tokenizer *tokenizer, int32_t id);

enum {
    INGOT_ADD_SPECIAL = 1,  /* add BOS and EOS where the model asks for them */
    INGOT_PARSE_SPECIAL = 2 /* the text of a control token becomes that token */
};

/* Appends to `tokens`. Any bytes are accepted, up to 1 GiB. */
bool ingot_tokenize(const ingot_tokenizer *tokenizer, ingot_text text, unsigned flags,
                    ingot_tokens *tokens, ingot_error *error);

/* As ingot_tokenize, but a control token is not recognised where any of its bytes has a non-zero
 * entry in `is_literal`, which has one entry for each byte of the text. */
bool ingot_tokenize_marked(const ingot_tokenizer *tokenizer, ingot_text text,
                           const char *is_literal, unsigned flags, ingot_tokens *tokens,
                           ingot_error *error);

/* How many bytes of `text` tokenizing leaves out, because a byte-level vocabulary has no token
 * for them. Some lack a few control codes, or bytes that UTF-8 never uses. */
size_t ingot_tokenizer_lost_bytes(const ingot_tokenizer *tokenizer, ingot_text text);

/* The bytes that a token stands for, which may end inside a character. For a control token, its
 * marker text. Empty for an id out of range. */
ingot_text ingot_token_bytes(const ingot_tokenizer *tokenizer, int32_t id);

/* Appends the text of a whole sequence, without the space that tokenizing puts before it. */
bool ingot_detokenize(const ingot_tokenizer *tokenizer, const int32_t *ids, size_t count,
                      bool show_control, ingot_bytes *text, ingot_error *error);

/* For streaming: the size of `text` without a final character that is still incomplete. */
size_t ingot_utf8_complete(ingot_text text);

#endif
