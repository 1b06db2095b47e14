/* One tile of a product of shorts. A group's sum is an exact integer: the weights and the input are
 * each at most SHORT_NORM long, so it fits 32 bits, however the partial sums wrap. */
#ifndef INGOT_KERNELS_CPU_SHORT_TILE_H
#define INGOT_KERNELS_CPU_SHORT_TILE_H

#include "cpu/common/paired.h"

#ifndef SHORT_TILE_ROWS
#define SHORT_TILE_ROWS 4
#endif

INLINE bool is_short(coding_traits coding) { return coding.bits == 16; }

INLINE words load_pairs(coding_traits coding, const open_chunk *chunk, int run, int word, int v) {
    return (words)load(plane_at(planes_of(coding, chunk, run, v), word));
}

#ifdef HAS_SHORT_DOT
/* A run is eight words, which pair as those of a block of bytes do. */
enum { RUN_COLUMNS = 2 * BLOCK_WORDS, GROUP_RUNS = SHORT_GROUP / RUN_COLUMNS };

INLINE int groups_of(const open_chunk *chunk) {
    return chunk->blocks / (SHORT_GROUP / BLOCK_COLUMNS);
}
INLINE words add_shorts(words a, words b) { return (words)((shorts)a + (shorts)b); }

INLINE void find_short_surplus(coding_traits coding, open_chunk *chunk) {
    for (int g = 0; g < groups_of(chunk); g++) {
        words surplus[PANEL_VECTORS] = {0};
        for (int run = g * GROUP_RUNS; run < (g + 1) * GROUP_RUNS; run++) {
            EACH_CELL(BLOCK_WORDS) {
                if (starts_pair(row))
                    surplus[v] = dot_shorts(surplus[v], load_pairs(coding, chunk, run, row, v),
                                            load_pairs(coding, chunk, run, row + 2, v));
            }
        }
        EACH_CELL(1) chunk->surpluses[g][v] = surplus[v];
    }
}

INLINE void add_run(coding_traits coding, bool pairs_products, int rows, const open_chunk *chunk,
                    int run, const short_input *input, words sums[][PANEL_VECTORS]) {
    UNROLLED for (int j = 0; j < BLOCK_WORDS; j++) {
        fetch_for_words(coding, chunk, run, j, 1);
        if (j % 4 >= 2) continue;
        words weights[2][PANEL_VECTORS];
        EACH_CELL(2) weights[row][v] = load_pairs(coding, chunk, run, j + 2 * row, v);
        EACH_CELL(rows) {
            const int16_t *pair = input[row].values + run * RUN_COLUMNS + 2 * j;
            const words x = splat_word(pair), y = splat_word(pair + 4);
            sums[row][v] =
                pairs_products && starts_pair(j)
                    ? dot_shorts(sums[row][v], add_shorts(weights[0][v], y),
                                 add_shorts(weights[1][v], x))
                    : dot_shorts(dot_shorts(sums[row][v], weights[0][v], x), weights[1][v], y);
            PIN(sums[row][v]);
        }
    }
}

INLINE void add_short_group(coding_traits coding, int rows, const open_chunk *chunk, int g,
                            const short_input *input, float *out) {
    const bool pairs_products = PAIRS_PRODUCTS && !coding.streams;
    const int tile_bytes = rows * (int)sizeof *input;
    const int input_share = tile_bytes / (CHUNK_COLUMNS / RUN_COLUMNS);
    words sums[SHORT_TILE_ROWS][PANEL_VECTORS];
    EACH_CELL(rows) {
        sums[row][v] = pairs_products
                           ? splat_word(&input[row].paired_starts[g]) - chunk->surpluses[g][v]
                           : (words){0};
    }
    for (int run = g * GROUP_RUNS; run < (g + 1) * GROUP_RUNS; run++) {
        fetch_for_block(coding, chunk, run);
        UNROLLED for (int at = 0; at < input_share; at += LINE_BYTES) {
            if (rows == SHORT_TILE_ROWS && !coding.streams)
                fetch(input, tile_bytes + run * input_share + at);
        }
        add_run(coding, pairs_products, rows, chunk, run, input, sums);
    }
    EACH_CELL(rows) {
        float *to = out + row * PANEL_ROWS + v * LANES;
        const floats sum = to_floats((ints)sums[row][v]) * chunk->scales[g][v];
        store(to, multiply_add(sum, splat(input[row].scales[g]), load(to)));
    }
}

INLINE void short_tile(coding_traits coding, int rows, const open_chunk *chunk,
                       const short_input *input, float *out) {
    for (int g = 0; g < groups_of(chunk); g++) add_short_group(coding, rows, chunk, g, input, out);
}
#endif

#endif
