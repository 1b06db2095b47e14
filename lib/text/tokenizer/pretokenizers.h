/* The pre-tokenizers that ingot knows: how each cuts text into words before any merging. */
#ifndef INGOT_TEXT_TOKENIZER_PRETOKENIZERS_H
#define INGOT_TEXT_TOKENIZER_PRETOKENIZERS_H

#include "ingot/base.h"

enum { PRETOKENIZER_MAX_PATTERNS = 6 };

#define SPACE_MARK "\xE2\x96\x81" /* U+2581, which stands for a space */

/* What the steps of a tokenizer.json stand for: ByteLevel with use_regex, and Digits with and
 * without individual_digits. A Split step carries its own pattern. */
#define PRETOKENIZER_BYTE_LEVEL \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define PRETOKENIZER_EACH_DIGIT "\\p{N}"
#define PRETOKENIZER_DIGITS "\\p{N}+"

enum {
    PRETOKENIZER_WHOLE_WORDS = 1, /* a word that is a token stays whole: ignore_merges */
    PRETOKENIZER_ADDS_BOS = 2,    /* unless the file says otherwise */
    PRETOKENIZER_RAW_TEXT = 4     /* tokens are UTF-8 with U+2581 for a space, not byte-level */
};

typedef struct {
    const char *name; /* the value of tokenizer.ggml.pre */
    unsigned flags;
    /* Applied in turn. Each cuts every piece into its matches and the gaps between them. */
    const char *patterns[PRETOKENIZER_MAX_PATTERNS + 1];
} pretokenizer;

/* NULL for an unknown name. */
const pretokenizer *pretokenizer_named(ingot_text name);

/* The name of the byte-level pre-tokenizer with exactly these patterns, spelled as in a
 * tokenizer.json, and this ignore_merges. NULL if there is none. */
const char *pretokenizer_identify(const ingot_text *patterns, size_t count, bool ignore_merges);

/* A pattern with the same matches that needs only linear time and constant stack. */
const char *pretokenizer_linear_form(const char *pattern);

#endif
