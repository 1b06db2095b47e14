/* The inside of a tokenizer.
 *
 * Tokens stay in the file, in its spelling. A byte-level vocabulary spells each byte as one
 * printable character. The others are UTF-8 with U+2581 for a space, and fall back on byte tokens.
 */
#ifndef INGOT_TEXT_TOKENIZER_VOCABULARY_H
#define INGOT_TEXT_TOKENIZER_VOCABULARY_H

#include <pthread.h>
#include <stdatomic.h>

#include "ingot/tokenizer.h"
#include "text/tokenizer/splitter.h"
#include "text/tokenizer/string_index.h"

enum { SPACE_MARK_SIZE = 3, MAX_SPECIAL_SIZE = 1024, BYTE_CHARACTER_LIMIT = 324 };

enum {
    TOKEN_CONTROL = 1,       /* found in text only on request */
    TOKEN_ADDED = 2,         /* always found in text */
    TOKEN_BYTE = 4,          /* spelled <0xNN> */
    TOKEN_UNUSED = 8,        /* stands for no text */
    TOKEN_ENDS = 16,         /* ends generation */
    TOKEN_STRIPS_RIGHT = 32, /* takes the white space after it */
    TOKEN_STRIPS_LEFT = 64,  /* and before it */
    TOKEN_SPECIAL = TOKEN_CONTROL | TOKEN_ADDED
};

/* The tokens that are cut out of a text before it is split. */
typedef struct {
    uint8_t openings[256 * 256 / 8];  /* a bit for each pair of bytes that may start one */
    uint16_t sizes[MAX_SPECIAL_SIZE]; /* those that occur, largest first */
    int size_count;
} special_filter;

/* The bytes of each token, decoded on first use to keep loading short. */
typedef struct {
    pthread_mutex_t lock;
    char *bytes;              /* at the offset that the token has in the file's array */
    _Atomic uint32_t sizes[]; /* one more than the size; 0 until decoded */
} decoded_tokens;

struct ingot_tokenizer {
    string_index tokens;
    string_index merges;            /* "LEFT RIGHT", best first */
    const ingot_gguf_value *scores; /* SentencePiece ranks a pair by its token's score instead */
    uint8_t *flags;
    decoded_tokens *decoded;
    splitter *splitter; /* NULL for SentencePiece */
    special_filter specials;

    bool is_byte_level, keeps_whole_words, adds_space, adds_bos, adds_eos;
    bool composes; /* it puts text in Unicode's form NFC */
    int32_t bos, eos, unknown;

    int32_t byte_tokens[256];                      /* -1 where there is none */
    uint16_t byte_characters[256];                 /* byte-level spelling */
    int16_t character_bytes[BYTE_CHARACTER_LIMIT]; /* its inverse, or -1 */
    bool joins_space[256];                         /* some token has a space mark after this byte */
};

/* Sets the flags, the special ids and the filter, once the tokens are indexed. */
bool specials_load(ingot_tokenizer *tokenizer, const ingot_gguf *file, ingot_error *error);

typedef struct {
    size_t start, end; /* both are the text's size if there is no match */
    int32_t id;
} special_match;

/* The first special token at or after `from`, and the longest there. Control tokens count only
 * with `parse_control`, and outside the bytes that `is_literal`, if given, marks. */
special_match specials_find(const ingot_tokenizer *tokenizer, ingot_text text, size_t from,
                            bool parse_control, const char *is_literal);

#endif
