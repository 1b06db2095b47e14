/* From a folder's tokenizer files to GGUF's tokenizer keys. */
#ifndef INGOT_CONVERT_TOKENIZER_VOCABULARY_H
#define INGOT_CONVERT_TOKENIZER_VOCABULARY_H

#include "convert/converter.h"
#include "text/tokenizer/pretokenizers.h"

/* The values are GGUF's and SentencePiece's. */
enum { PIECE_NORMAL = 1, PIECE_UNKNOWN, PIECE_CONTROL, PIECE_ADDED, PIECE_UNUSED, PIECE_BYTE };

/* One entry for each row of the embeddings. The texts borrow from the files below. */
typedef struct {
    size_t count;
    ingot_text *texts; /* no data where the tokenizer has no such id */
    int32_t *types;
    float *scores;
    const json_t **entries; /* an added token's settings, or NULL */
    bool is_byte_level;
    bool adds_space;       /* before the text; not for byte-level tokenizers */
    int64_t bos, eos;      /* as tokenizer.model names them, or -1 */
    json_t *tokenizer;     /* tokenizer.json */
    json_t *settings;      /* tokenizer_config.json over special_tokens_map.json */
    json_t *added;         /* added_tokens.json */
    json_t *generation;    /* generation_config.json */
    file_mapping protobuf; /* tokenizer.model */
} convert_vocabulary;

/* vocabulary.c: sets every tokenizer key, for a model with `count` rows of embeddings. */
bool convert_tokenizer(converter *c, size_t count);

/* Each fills in the ordinary tokens, and sets the keys that name and define its algorithm. */
bool convert_read_bpe(converter *c, convert_vocabulary *v);
bool convert_read_sentencepiece(converter *c, convert_vocabulary *v);

/* steps.c: the first step of this type in a normalizer, a pre-tokenizer or a post-processor. */
const json_t *convert_find_step(const json_t *tokenizer, const char *part, const char *type);
/* Checks the normalizer and the pre-tokenizer, and sets the keys that stand for them. */
bool convert_describe_byte_level(converter *c, const convert_vocabulary *v);
bool convert_read_space_marking(converter *c, convert_vocabulary *v);

/* roles.c: the ids of BOS, EOS and their kind, the chat template and the sampling defaults. */
void convert_describe_roles(converter *c, const convert_vocabulary *v);

#endif
