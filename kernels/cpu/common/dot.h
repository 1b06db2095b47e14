/* dot_group adds the products of a block's words [first, first + group / 4) to `sums`, in whichever
 * way the instruction set has. The sums are exact, so all ways agree. */
#ifndef INGOT_KERNELS_CPU_DOT_H
#define INGOT_KERNELS_CPU_DOT_H

#include "cpu/common/chunk.h"

/* Keeps the compiler from gathering a tile's loads or products up front, and then spilling them. */
#if defined(INGOT_SIMDE) || !(defined(__x86_64__) || defined(__aarch64__))
#define PIN(vector) (void)0
#elif defined(__x86_64__)
#define PIN(vector) __asm__ volatile("" : "+v"(vector))
#else
#define PIN(vector) __asm__ volatile("" : "+w"(vector))
#endif

/* Loading through a pointer again costs less than the spills of a compiler that remembers. */
#define FORGET(pointer) __asm__ volatile("" : "+r"(pointer))

/* Whether a block of expanded 8-bit levels becomes two blocks of nibbles, the low ones first. */
#ifdef HAS_DOT
#define EXPANDS_NIBBLES false
#define HAS_NARROW_SUMS false
#else
#define EXPANDS_NIBBLES SPLITS_PANELS
#define HAS_NARROW_SUMS true
#endif

/* A few rows of input take fewer steps to split into nibbles than a panel's levels do. */
INLINE bool splits_input(coding_traits coding) {
    return HAS_NARROW_SUMS && coding.level_bits == 8 && coding.streams;
}

/* A group's products with levels of six bits overflow a 16-bit sum, unless the levels' offset is
 * taken off. So such sums start from the input's early_start, and may wrap on the way. */
INLINE bool wraps_sums(coding_traits coding) { return HAS_NARROW_SUMS && coding.level_bits == 6; }

/* A row's chunk of input as 16 × high + low, with both from -8 to 8. */
INLINE void split_input(const uint8_t *input, uint8_t nibbles[2][CHUNK_COLUMNS]) {
    UNROLLED for (int at = 0; at < CHUNK_COLUMNS; at += VECTOR_BYTES) {
        const octets x = (octets)load(input + at);
        store(nibbles[0] + at, (floats)(((x & 15) ^ 8) - 8));
        store(nibbles[1] + at, (floats)(((((x ^ 128) >> 1) + 4) >> 3) - 8));
    }
}

#if defined(HAS_SQUARE_DOT)
/* A square is two rows of input by two rows of the panel. An odd row of input is taken twice. */
INLINE void dot_group(coding_traits coding, int rows, const open_chunk *chunk, int block, int first,
                      const uint8_t *input, words sums[][PANEL_VECTORS]) {
    const size_t row_bytes = input_chunk_bytes(coding.group);
    words squares[BLOCK_TILE_ROWS][PANEL_VECTORS];
    EACH_CELL(ROUND_UP(rows, 2)) {
        squares[row][v] = join_halves(sums[row & ~1][v], sums[MIN_OF(row | 1, rows - 1)][v], 0);
    }
    UNROLLED for (int j = first; j < first + coding.group / 4; j += 2) {
        words levels[2][PANEL_VECTORS];
        EACH_CELL(2) levels[row][v] = load_levels(coding, chunk, block, v, j + row);
        EACH_CELL(ROUND_UP(rows, 2)) {
            squares[row][v] = dot_square(squares[row][v], levels[row % 2][v],
                                         input + (row & ~1) * row_bytes + 4 * j,
                                         input + MIN_OF(row | 1, rows - 1) * row_bytes + 4 * j);
            PIN(squares[row][v]);
        }
    }
    EACH_CELL(rows) sums[row][v] = join_halves(squares[row & ~1][v], squares[row | 1][v], row % 2);
}
#elif defined(HAS_PAIR_DOT)
INLINE void dot_group(coding_traits coding, int rows, const open_chunk *chunk, int block, int first,
                      const uint8_t *input, words sums[][PANEL_VECTORS]) {
    UNROLLED for (int j = first; j < first + coding.group / 4; j += 2) {
        words levels[2][PANEL_VECTORS];
        EACH_CELL(2) levels[row][v] = load_levels(coding, chunk, block, v, j + row);
        EACH_CELL(rows) {
            const uint8_t *eight = input + row * input_chunk_bytes(coding.group) + 4 * j;
            sums[row][v] = dot_pair(sums[row][v], levels[0][v], levels[1][v], eight);
            PIN(sums[row][v]);
        }
    }
}
#elif defined(HAS_DOT)
/* For one row, shifting the sum of the high nibbles takes fewer steps than shifting each. */
INLINE void dot_nibbles(coding_traits coding, const open_chunk *chunk, int block,
                        const uint8_t *input, words *sums) {
    words highs[PANEL_VECTORS] = {0};
    UNROLLED for (int plane = 0; plane < 4; plane++) {
        fetch_for_words(coding, chunk, block, 2 * plane, 2);
        EACH_CELL(1) {
            words codes = (words)load(plane_at(planes_of(coding, chunk, block, v), plane));
            PIN(codes);
            sums[v] = dot_bytes(sums[v], codes & 0x0f0f0f0f, splat_word(input + 8 * plane));
            highs[v] = dot_bytes(highs[v], codes & 0xf0f0f0f0, splat_word(input + 8 * plane + 4));
        }
    }
    EACH_CELL(1) sums[v] += (words)((ints)highs[v] >> 4);
}

INLINE void dot_group(coding_traits coding, int rows, const open_chunk *chunk, int block, int first,
                      const uint8_t *input, words sums[][PANEL_VECTORS]) {
    if (rows == 1 && coding.bits == 4 && !coding.has_table) {
        dot_nibbles(coding, chunk, block, input, sums[0]);
        return;
    }
    UNROLLED for (int j = first; j < first + coding.group / 4; j++) {
        fetch_for_words(coding, chunk, block, j, 1);
        words levels[PANEL_VECTORS];
        EACH_CELL(1) levels[v] = load_levels(coding, chunk, block, v, j);
        EACH_CELL(rows) {
            words four = splat_word(input + row * input_chunk_bytes(coding.group) + 4 * j);
            sums[row][v] = dot_bytes(sums[row][v], levels[v], four);
            PIN(sums[row][v]);
        }
    }
}
#else
/* Levels of eight bits would overflow a 16-bit sum at once, but a whole block of their products
 * with nibbles of input fits. */
INLINE void dot_split_input(coding_traits coding, int rows, const open_chunk *chunk, int block,
                            words sums[][PANEL_VECTORS]) {
    shorts pairs[2][SPLIT_ROWS][PANEL_VECTORS];
    UNROLLED for (int j = 0; j < BLOCK_WORDS; j++) {
        words levels[PANEL_VECTORS];
        EACH_CELL(1) {
            levels[v] = load_levels(coding, chunk, block, v, j);
            PIN(levels[v]);
        }
        UNROLLED for (int high = 0; high < 2; high++) EACH_CELL(rows) {
            const uint8_t *four = chunk->input_nibbles[row][high] + block * BLOCK_COLUMNS + 4 * j;
            const shorts products = pair_products(levels[v], splat_word(four));
            pairs[high][row][v] = j ? pairs[high][row][v] + products : products;
            PIN(pairs[high][row][v]);
        }
    }
    EACH_CELL(rows) {
        sums[row][v] += widen_pairs(pairs[0][row][v], 1) + widen_pairs(pairs[1][row][v], 16);
    }
}

/* The low or the high nibbles of expanded levels of eight bits. */
INLINE words load_nibbles(coding_traits coding, const open_chunk *chunk, int block, int vector,
                          int j, int high) {
    if (EXPANDS_NIBBLES) return load_levels(coding, chunk, 2 * block + high, vector, j);
    return load_levels(coding, chunk, block, vector, j) >> 4 * high & 0x0f0f0f0f;
}

/* Through 16-bit sums, which hold 2^(7 - level_bits) pairs of products. Levels of eight bits would
 * overflow a single pair, so they go a nibble at a time: side by side if the registers suffice. */
INLINE void dot_group(coding_traits coding, int rows, const open_chunk *chunk, int block, int first,
                      const uint8_t *input, words sums[][PANEL_VECTORS]) {
    if (splits_input(coding)) {
        dot_split_input(coding, rows, chunk, block, sums);
        return;
    }
    const int passes = coding.level_bits == 8 ? 2 : 1, count = coding.group / 4;
    const bool wraps = wraps_sums(coding);
    const int run = passes == 2 || wraps ? count : MIN_OF(count, 128 >> coding.level_bits);
    shorts pairs[2][BLOCK_TILE_ROWS][PANEL_VECTORS];
    UNROLLED for (int step = 0; step < passes * count; step++) {
        const int pass = rows <= 2 ? step % passes : step / count;
        const int j = first + (rows <= 2 ? step / passes : step % count);
        if (rows > 2 && step == count) FORGET(input);
        words levels[PANEL_VECTORS];
        EACH_CELL(1) {
            levels[v] = passes == 2 ? load_nibbles(coding, chunk, block, v, j, pass)
                                    : load_levels(coding, chunk, block, v, j);
        }
        EACH_CELL(rows) {
            const words four = splat_word(input + row * input_chunk_bytes(coding.group) + 4 * j);
            const shorts products = pair_products(levels[v], four);
            if (j % run == 0) pairs[pass][row][v] = wraps ? (shorts)sums[row][v] : (shorts){0};
            pairs[pass][row][v] += products;
            PIN(pairs[pass][row][v]);
            if (j % run != run - 1) continue;
            if (wraps) sums[row][v] = (words){0};
            sums[row][v] += widen_pairs(pairs[pass][row][v], 1 << 4 * pass);
            PIN(sums[row][v]);
        }
    }
}
#endif

#endif
