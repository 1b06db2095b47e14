/* Reading one chunk of a panel of a block type. See panel.h. */
#ifndef INGOT_KERNELS_CPU_CHUNK_H
#define INGOT_KERNELS_CPU_CHUNK_H

#include "cpu/common/triples.h"

/* Constant wherever it is passed, so that each use compiles to a loop of its own. */
typedef struct {
    int bits, group;
    bool has_table;
    int level_bits; /* a bound on the levels */
    bool streams;   /* the codes come from memory */
} coding_traits;

INLINE bool has_triples(coding_traits coding) { return coding.bits == 2 && coding.has_table; }

enum { SPLIT_ROWS = 2 }; /* the registers hold the sums of both nibbles of this many */

typedef struct {
    floats scales[MAX_GROUPS][PANEL_VECTORS], mins[MAX_GROUPS][PANEL_VECTORS];
    /* The levels, for many rows to share. Nibbles, split shorts and BF16 take twice the room. */
    words expanded[CHUNK_COLUMNS / 4 << SPLITS_PANELS][PANEL_VECTORS];
    words surpluses[CHUNK_COLUMNS / BLOCK_COLUMNS][PANEL_VECTORS]; /* see paired.h */
    uint8_t input_nibbles[SPLIT_ROWS][2][CHUNK_COLUMNS];           /* see dot.h */
    const panel_format *format;
    const uint8_t *codes;
    size_t stream_bytes;
    int blocks;
    bool has_mins;
} open_chunk;

typedef struct {
    int plane, from, count;
} bit_run;

enum { WORD_RUNS = 3 };

/* Where word j's bits lie in each byte, lowest run first. As many words as fit lie whole, since
 * those take the fewest steps to read, and the others fill the top bits that are left. */
INLINE bit_run word_run(int bits, int j, int run) {
    static const bit_run three[2][WORD_RUNS] = {{{0, 6, 2}, {2, 6, 1}}, {{1, 6, 2}, {2, 7, 1}}};
    static const bit_run five[3][WORD_RUNS] = {
        {{0, 5, 3}, {3, 5, 2}}, {{1, 5, 3}, {4, 5, 2}}, {{2, 5, 3}, {3, 7, 1}, {4, 7, 1}}};
    const int per_plane = 8 / bits, count = run ? 0 : bits;
    if (bits == 3 && j >= 6) return three[j - 6][run];
    if (bits == 5 && j >= 5) return five[j - 5][run];
    if (bits == 6 && j % 4 == 3) return (bit_run){j / 4 * 3 + run, 6, 2};
    if (bits == 6) return (bit_run){j - j / 4, 0, count};
    return (bit_run){j / per_plane, j % per_plane * bits, count};
}

/* In each byte, `count` bits from bit `from`, moved to bit `to`. */
INLINE words move_bits(words x, int from, int count, int to) {
    return (from >= to ? x >> (from - to) : x << (to - from)) &
           (((1u << count) - 1) << to) * 0x01010101u;
}

/* Up to eight planes, from byte `offset` of each. Every stream has `turn` bytes of them, or that is
 * 0 and they lie together. */
typedef struct {
    const uint8_t *first;
    int offset, turn;
    size_t stream_bytes;
} plane_set;

INLINE const uint8_t *plane_at(plane_set planes, int plane) {
    const int at = plane * PLANE_BYTES + planes.offset;
    if (!planes.turn) return planes.first + at;
    return planes.first + at / planes.turn * planes.stream_bytes + at % planes.turn;
}

/* The planes of a block, or of half a block of shorts, from those of the panel's `vector` on. */
INLINE plane_set planes_of(coding_traits coding, const open_chunk *chunk, int block, int vector) {
    const bool is_split = SPLITS_PANELS && coding.streams;
    const int turn = turn_bytes(is_split ? streams_of(coding.bits) : 1, PANEL_ROWS, coding.bits);
    return (plane_set){chunk->codes + block * turn, vector * VECTOR_BYTES, is_split ? turn : 0,
                       is_split ? chunk->stream_bytes : 0};
}

/* Fetches ahead of the share of a block's planes that goes with its words [first, end). */
INLINE void fetch_share(coding_traits coding, const open_chunk *chunk, int block, int first,
                        int end) {
    // NOLINTNEXTLINE(bugprone-branch-clone): the two are equal in some sets
    const int ahead = coding.bits == 8 ? BYTE_STREAM_AHEAD : STREAM_AHEAD;
    const int count = !coding.streams ? 0 : has_triples(coding) ? 4 : MIN_OF(coding.bits, 8);
    if (has_triples(coding)) block = place_in_triples(block, 0).pair;
    UNROLLED for (int plane = DIVIDE_UP(first * count, BLOCK_WORDS);
                  plane < DIVIDE_UP(end * count, BLOCK_WORDS); plane++) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v += LINE_BYTES / VECTOR_BYTES) {
            const plane_set planes = planes_of(coding, chunk, block + plane / coding.bits, v);
            fetch_ahead(plane_at(planes, plane % coding.bits), LINE_BYTES, ahead);
        }
    }
}

/* A product calls the first before each block and, with HAS_DOT, the second as it goes. */
INLINE void fetch_for_block(coding_traits coding, const open_chunk *chunk, int block) {
    if (!SPREADS_FETCHES) fetch_share(coding, chunk, block, 0, BLOCK_WORDS);
}

INLINE void fetch_for_words(coding_traits coding, const open_chunk *chunk, int block, int first,
                            int count) {
    if (SPREADS_FETCHES) fetch_share(coding, chunk, block, first, first + count);
}

INLINE words load_word(plane_set planes, int bits, int j) {
    words word = {0};
    int to = 0;
    UNROLLED for (int i = 0; i < WORD_RUNS; i++) {
        const bit_run run = word_run(bits, j, i);
        if (run.count)
            word |= move_bits((words)load(plane_at(planes, run.plane)), run.from, run.count, to);
        to += run.count;
    }
    return word;
}

INLINE words load_levels(coding_traits coding, const open_chunk *chunk, int block, int vector,
                         int j) {
    if (has_triples(coding)) {
        const triple_place place = place_in_triples(block, j);
        const plane_set planes = planes_of(coding, chunk, place.pair, vector);
        return triple_levels(chunk->format, (words)load(plane_at(planes, place.plane)),
                             place.digit);
    }
    const words codes = load_word(planes_of(coding, chunk, block, vector), coding.bits, j);
    return coding.has_table ? look_up(chunk->format->table, codes) : codes;
}

/* Four groups' fields times their unit. Scaling the unit instead saves shifting the middle two. */
INLINE void scale_fields(words fields, float bias, floats unit, floats (*out)[PANEL_VECTORS],
                         int v) {
    UNROLLED for (int i = 0; i < 4; i++) {
        const floats field = to_floats((ints)(i == 3 ? fields >> 24 : fields & 255u << 8 * i));
        const floats worth = i % 3 ? unit * (i == 1 ? 0x1p-8f : 0x1p-16f) : unit;
        out[i][v] = multiply_add(field, worth, unit * (0 - bias));
    }
}

/* Every type with fields has F16 units. */
INLINE void read_fields(const panel_format *format, int bits, int groups, const uint8_t *head,
                        open_chunk *chunk) {
    const size_t unit_bytes = float_kind_bytes(FLOAT_16) * LANES;
    const uint8_t *fields = head + (unit_bytes * PANEL_VECTORS << format->has_mins);
    for (int v = 0; v < PANEL_VECTORS; v++, head += unit_bytes, fields += VECTOR_BYTES) {
        const plane_set planes = {.first = fields};
        floats unit = load_halves(head) * format->field_step;
        UNROLLED for (int g = 0; g < groups; g += 4) {
            words word = load_word(planes, bits, g / 4);
            scale_fields(word, format->field_bias, unit, chunk->scales + g, v);
        }
        if (!format->has_mins) continue;
        unit = load_halves(head + unit_bytes * PANEL_VECTORS);
        UNROLLED for (int g = 0; g < groups; g += 4) {
            scale_fields(load_word(planes, bits, (groups + g) / 4), 0, unit, chunk->mins + g, v);
        }
    }
}

/* Returns what follows the units. */
INLINE const uint8_t *read_units(const panel_format *format, int columns, const uint8_t *units,
                                 floats (*out)[PANEL_VECTORS]) {
    const size_t unit_bytes = float_kind_bytes(format->floats) * LANES;
    const int span = format->unit_span, group = format->group;
    if (span == BLOCK_COLUMNS && group == span && columns == CHUNK_COLUMNS &&
        format->floats == FLOAT_16) {
        EACH_CELL(CHUNK_COLUMNS / BLOCK_COLUMNS)
        out[row][v] = load_halves(units + (row * PANEL_VECTORS + v) * 2 * LANES);
        return units + CHUNK_COLUMNS / BLOCK_COLUMNS * PANEL_VECTORS * unit_bytes;
    }
    for (int first = 0; first < columns; first += span, units += PANEL_VECTORS * unit_bytes) {
        for (int at = 0; at < span; at += group, out++) {
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
                (*out)[v] = load_kind(format->floats, units + v * unit_bytes);
            }
        }
    }
    return units;
}

static inline void open_shorts(const uint8_t *head, int columns, open_chunk *chunk) {
    const size_t unit_bytes = float_kind_bytes(FLOAT_BRAIN) * LANES;
    EACH_CELL(SHORT_GROUPS)
    chunk->scales[row][v] = load_kind(FLOAT_BRAIN, head + (row * PANEL_VECTORS + v) * unit_bytes);
    chunk->blocks = ROUND_UP(columns, SHORT_GROUP) / BLOCK_COLUMNS;
    chunk->codes = head + SHORT_GROUPS * PANEL_VECTORS * unit_bytes;
    if (SPLITS_PANELS || SPREADS_FETCHES)
        fetch_ahead(head, (int)(chunk->codes - head), STREAM_AHEAD);
}

/* Decodes the scales and minimums of the chunk at `head`. */
INLINE void read_head(const panel_format *format, const uint8_t *head, int columns,
                      open_chunk *chunk) {
    chunk->blocks = columns / BLOCK_COLUMNS;
    chunk->has_mins = format->has_mins;
    const int bits = format->field_bits;
    if (bits) {
        size_t units = float_kind_bytes(format->floats),
               fields = (format->group == 16 ? 2 : 1) * bits;
        chunk->codes = head + ((units + fields) * PANEL_ROWS << format->has_mins);
    }
    if (!bits) {
        chunk->codes = read_units(format, columns, head, chunk->scales);
        if (format->has_mins) chunk->codes = read_units(format, columns, chunk->codes, chunk->mins);
    } else if (bits == 4) {
        format->group == 32 ? read_fields(format, 4, 8, head, chunk)
                            : read_fields(format, 4, 16, head, chunk);
    } else if (format->group == 32) {
        bits == 6 ? read_fields(format, 6, 8, head, chunk) : read_fields(format, 8, 8, head, chunk);
    } else {
        bits == 6 ? read_fields(format, 6, 16, head, chunk)
                  : read_fields(format, 8, 16, head, chunk);
    }
    for (const uint8_t *line = head; STREAM_AHEAD && line < chunk->codes; line += LINE_BYTES)
        fetch_stream(line, STREAM_AHEAD);
}

static void chunk_open(const panel_format *format, const uint8_t *head, int columns,
                       open_chunk *chunk) {
    chunk->format = format;
    read_head(format, head, columns, chunk);
}

/* For one row, a head is a quarter of the work, and it takes fewer steps if its format is constant.
 * Q4_K, Q5_K and Q6_K are the only types with fields in their codings, and all triples have the
 * same. The gain is untimed where prefetching is left to the processor, so such a set keeps the
 * general way. */
INLINE void open_coding(coding_traits coding, const panel_format *format, const uint8_t *head,
                        int columns, open_chunk *chunk) {
    panel_format known = {.floats = FLOAT_16, .field_step = 1, .group = coding.group};
    if (has_triples(coding))
        known.field_bits = 4, known.field_step = 0.25f, known.field_bias = -0.5f;
    else if (coding.bits == 6)
        known.field_bits = 8, known.field_bias = 128;
    else
        known.field_bits = 6, known.has_mins = true;
    if (has_triples(coding)) chunk->format = format;
    if (STREAM_AHEAD && (has_triples(coding) || (!coding.has_table && coding.bits >= 4 &&
                                                 coding.bits <= 6 && format->field_bits)))
        read_head(&known, head, CHUNK_COLUMNS, chunk);
    else
        chunk_open(format, head, columns, chunk);
}

#endif
