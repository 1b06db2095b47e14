/* The layouts that the CPU's products read.
 *
 * A matrix is cut into panels of `panel_rows` rows, one for each lane of two vectors, so a product
 * needs no horizontal sums. A panel is a run of chunks of 256 columns, the last perhaps shorter.
 *
 * A chunk of floats holds its columns in order, each with the panel's rows side by side.
 * A chunk of shorts holds four BF16 scales for each row, and then pairs of 16-bit integers in the
 * same way. Both have room for a multiple of 64 columns, which shorts fill with zeros.
 * A chunk of a block type holds, again with rows side by side in each item:
 *
 *   units, one for every `unit_span` columns; as many units for the minimums, if it has them
 *   if `field_bits`: the planes of the groups' integer scales, and then of their minimums
 *   for each 32 columns, `bits` planes of codes
 *
 * A plane has four bytes for each row. A word is four codes, or four fields, one in each byte.
 * Eight words take `bits` planes; common/chunk.h says which bits go where.
 * CODE_TRIPLES puts three codes of six levels in a byte instead; see common/triples.h.
 * For i8mm, each pair of words of codes is zipped, so that a row has eight bytes together.
 *
 * A core reads memory faster from several places at once than from one. So some sets split their
 * panels: the codes of a matrix are dealt out to a few long streams, and the chunks' heads, which
 * are all that comes before the codes, make one more. */
#ifndef INGOT_KERNELS_CPU_PANEL_H
#define INGOT_KERNELS_CPU_PANEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"

enum {
    LINE_BYTES = 64,
    MAX_PANEL_ROWS = 32,
    CHUNK_COLUMNS = 256,
    BLOCK_COLUMNS = 32,
    BLOCK_WORDS = BLOCK_COLUMNS / 4,
    SHORT_GROUP = 64, /* columns of CODE_SHORT that share a scale */
    SHORT_GROUPS = CHUNK_COLUMNS / SHORT_GROUP,
    TRIPLE_PLANES = (CHUNK_COLUMNS / 4 + 2) / 3,
    MAX_GROUPS = CHUNK_COLUMNS / 16,
    FLOAT_STRIDE = CHUNK_COLUMNS + 16 /* of rows of float input, which must not share cache sets */
};

/* X(name, bits of a code, columns that share a scale, bits of a level).
 * Codes that are narrower than their levels index a table. Triples have more planes than their
 * bits say, which only tell how those are dealt out to streams. */
/* clang-format off */
#define CODINGS(X) \
    X(CODE_2,          2, 16, 2) \
    X(CODE_3,          3, 16, 3) \
    X(CODE_TRIPLES,    2, 16, 7) \
    X(CODE_4,          4, 32, 4) \
    X(CODE_4_TABLE,    4, 32, 5) \
    X(CODE_4_TABLE_16, 4, 16, 5) \
    X(CODE_4_WIDE,     4, 32, 8) \
    X(CODE_5,          5, 32, 5) \
    X(CODE_6,          6, 16, 6) \
    X(CODE_8,          8, 32, 8)
/* clang-format on */

#define CODING_NAME(name, bits, group, level_bits) name,
typedef enum { CODE_FLOAT, CODE_SHORT, CODINGS(CODING_NAME) } panel_coding;
#undef CODING_NAME

/* SHORT_PAIRS is two 16-bit integers, as attention multiplies them. */
typedef enum { FLOAT_32, FLOAT_16, FLOAT_BRAIN, SHORT_PAIRS } float_kind;

static inline size_t float_kind_bytes(float_kind kind) {
    return kind == FLOAT_16 || kind == FLOAT_BRAIN ? 2 : 4;
}

/* For one of a triple's codes. Its four bits are its remainder, in the places that `high_bits`
 * leaves free, and those bits of the high nibble. */
typedef struct {
    uint8_t by_six_bits[64], by_four_bits[16], remainders[16];
    uint32_t high_bits;
} triple_tables;

/* A weight is unit × scale × (level - offset) - min unit × min field. The scale is field_step ×
 * (scale field - field_bias), or 1 with no fields. The level is the code, or table[code]. */
typedef struct {
    panel_coding coding;
    float_kind floats; /* the units; or the file's weights, for CODE_FLOAT and CODE_SHORT */
    int unit_span, field_bits;
    float field_step, field_bias;
    bool has_mins, has_table;
    int offset;
    uint8_t table[16];
    triple_tables triples[3];
    int bits, group;           /* the coding's; CODE_FLOAT has no group */
    int code_bias, code_shift; /* a code is (the unpacked value + code_bias) >> code_shift */
    int input_limit;           /* of its integers, and of the weights of CODE_SHORT */
} panel_format;

/* Wider levels would leave input too little of a byte, and shorter groups gain nothing. */
static inline bool can_pair(int group, int level_bits) {
    return group == BLOCK_COLUMNS && level_bits <= 5;
}

enum { UNPACKED_HEAD_WORDS = 16, UNPACKED_FIELDS_AT = 32 };

/* One row of a chunk, on its way from the file to a panel. */
typedef struct {
    _Alignas(64) uint8_t values[CHUNK_COLUMNS];
    /* In the chunk's order. Fields, a byte each, start at byte UNPACKED_FIELDS_AT. */
    float units[UNPACKED_HEAD_WORDS];
} unpacked_row;

/* The bytes that one row has in a chunk of `columns`, before its codes and in all. */
static inline size_t chunk_head_bytes(const panel_format *format, int columns) {
    if (format->coding == CODE_FLOAT) return 0;
    if (format->coding == CODE_SHORT) return SHORT_GROUPS * float_kind_bytes(FLOAT_BRAIN);
    size_t units = (size_t)(columns / format->unit_span) * float_kind_bytes(format->floats);
    size_t fields = (size_t)(CHUNK_COLUMNS / format->group * format->field_bits / 8);
    return (units + fields) << format->has_mins;
}

static inline size_t chunk_bytes(const panel_format *format, int columns) {
    if (format->coding == CODE_TRIPLES)
        return chunk_head_bytes(format, columns) + 4 * (size_t)TRIPLE_PLANES;
    const int padded = format->coding > CODE_SHORT ? columns : ROUND_UP(columns, SHORT_GROUP);
    return chunk_head_bytes(format, columns) + (size_t)(padded * format->bits / 8);
}

/* Streams a power of two apart would compete for the same cache sets. */
enum { STREAM_GAP = 13 * LINE_BYTES };

/* Where a panel, or what is left of it, lies. Unless it is split, `head` has all of it. */
typedef struct {
    uint8_t *head;
    uint8_t *codes;      /* in the first stream */
    size_t stream_bytes; /* from one stream to the next, or 0 if it is not split */
} panel_place;

/* A block of codes, or eight planes of wider ones, gives each stream a turn of equal length. A turn
 * is whole cache lines, and holds whole columns of floats. `most_streams` is at least 4. */
static inline int stream_count(int most_streams, int panel_rows, int bits) {
    const int turns = MIN_OF(bits, 8) * 4 * panel_rows / MAX_OF(LINE_BYTES, panel_rows * bits / 8);
    return turns <= most_streams ? turns : turns <= 2 * most_streams ? turns / 2 : turns / 4;
}

static inline int turn_bytes(int streams, int panel_rows, int bits) {
    return MIN_OF(bits, 8) * 4 * panel_rows / streams;
}

/* Input is stored a chunk at a time: chunk 0 of every row, then chunk 1. For block types a row's
 * chunk is 256 signed bytes and a term for each group. A value is its byte × the row's scale × a
 * power of two that its 32 columns share.
 *
 * That power costs no multiplication. A group's integer sum starts from the bits of a float whose
 * last place is worth the power, so subtracting that float converts and scales the sum, exactly. */
typedef struct {
    int32_t start;     /* the bits of `origin`, less the format's offset × the sum of the bytes */
    float origin;      /* 1.5 × 2^23 × the power */
    float negated_sum; /* of the bytes, times the power */
    int32_t early_start; /* for paired products or wrapping sums; see common/paired.h and dot.h */
} input_term;

/* A row's chunk of input for block types once more, as a matrix unit takes it. See amx/widen.h. */
typedef struct {
    uint16_t values[CHUNK_COLUMNS]; /* in BF16, times their powers */
    float negated_sums[MAX_GROUPS];
} wide_input;

/* A row's chunk of input for CODE_SHORT. */
typedef struct {
    int16_t values[CHUNK_COLUMNS];
    float scales[SHORT_GROUPS];
    int32_t paired_starts[SHORT_GROUPS]; /* see common/paired.h */
} short_input;

/* `group` is 0 for floats. */
static inline size_t input_chunk_bytes(int group) {
    if (!group) return FLOAT_STRIDE * sizeof(float);
    if (group == SHORT_GROUP) return sizeof(short_input);
    return CHUNK_COLUMNS + (size_t)(CHUNK_COLUMNS / group) * sizeof(input_term);
}

#endif
