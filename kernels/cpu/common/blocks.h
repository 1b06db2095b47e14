/* Products of block types. A few rows multiply codes as they are unpacked. More rows first expand
 * each chunk to a byte for each weight. Both then run the same tile, so their results are equal. */
#include "cpu/common/vector.h"

enum { PLANE_BYTES = PANEL_VECTORS * VECTOR_BYTES, DIRECT_ROWS = 4 };

/* Constant wherever it is passed, so that each use compiles to a loop of its own. */
typedef struct {
    int bits, group;
    bool has_table;
    int level_bits; /* a bound on the levels */
    bool streams;   /* the codes come from memory */
} coding_traits;

typedef struct {
    floats scales[MAX_GROUPS][PANEL_VECTORS], mins[MAX_GROUPS][PANEL_VECTORS];
    const uint8_t *codes, *table;
    int blocks;
    bool has_mins;
} open_chunk;

INLINE words load_plane(const uint8_t *planes, int index) {
    return (words)load(planes + index * PLANE_BYTES);
}

/* In each byte, `count` bits from bit `from` of a plane, moved to bit `to`. */
INLINE words plane_bits(const uint8_t *planes, int index, int from, int count, int to) {
    words plane = load_plane(planes, index);
    return (from >= to ? plane >> (from - to) : plane << (to - from)) &
           (((1u << count) - 1) << to) * 0x01010101u;
}

INLINE words load_word(const uint8_t *planes, int bits, int j) {
    switch (bits) {
    case 2: return plane_bits(planes, j / 4, j % 4 * 2, 2, 0);
    case 3: return plane_bits(planes, j / 4, j % 4 * 2, 2, 0) | plane_bits(planes, 2, j, 1, 2);
    case 4: return plane_bits(planes, j / 2, j % 2 * 4, 4, 0);
    case 5: return plane_bits(planes, j / 2, j % 2 * 4, 4, 0) | plane_bits(planes, 4, j, 1, 4);
    case 6:
        planes += j / 4 * 3 * PLANE_BYTES;
        if (j % 4 < 3) return plane_bits(planes, j % 4, 0, 6, 0);
        return plane_bits(planes, 0, 6, 2, 0) | plane_bits(planes, 1, 6, 2, 2) |
               plane_bits(planes, 2, 6, 2, 4);
    default: return load_plane(planes, j);
    }
}

INLINE words load_levels(coding_traits coding, const uint8_t *table, const uint8_t *block,
                         int vector, int j) {
    words codes = load_word(block + vector * VECTOR_BYTES, coding.bits, j);
    return coding.has_table ? look_up(table, codes) : codes;
}

/* Four groups' fields times their unit. */
INLINE void scale_fields(words fields, int bias, floats unit, floats (*out)[PANEL_VECTORS], int v) {
    UNROLLED for (int i = 0; i < 4; i++) {
        out[i][v] = to_floats((ints)(fields >> 8 * i & 255) - bias) * unit;
    }
}

INLINE void read_fields(const panel_format *format, int bits, int groups, const uint8_t *head,
                        open_chunk *chunk) {
    const size_t unit_bytes = float_kind_bytes(format->floats) * LANES;
    const uint8_t *fields = head + (unit_bytes * PANEL_VECTORS << format->has_mins);
    for (int v = 0; v < PANEL_VECTORS; v++, head += unit_bytes, fields += VECTOR_BYTES) {
        floats unit = load_kind(format->floats, head);
        UNROLLED for (int g = 0; g < groups; g += 4) {
            words word = load_word(fields, bits, g / 4);
            scale_fields(word, format->field_bias, unit, chunk->scales + g, v);
        }
        if (!format->has_mins) continue;
        unit = load_kind(format->floats, head + unit_bytes * PANEL_VECTORS);
        UNROLLED for (int g = 0; g < groups; g += 4) {
            scale_fields(load_word(fields, bits, (groups + g) / 4), 0, unit, chunk->mins + g, v);
        }
    }
}

/* Returns what follows the units. */
INLINE const uint8_t *read_units(const panel_format *format, int columns, const uint8_t *units,
                                 floats (*out)[PANEL_VECTORS]) {
    const size_t unit_bytes = float_kind_bytes(format->floats) * LANES;
    const int span = format->unit_span, group = format->group;
    for (int first = 0; first < columns; first += span, units += PANEL_VECTORS * unit_bytes) {
        for (int at = 0; at < span; at += group, out++) {
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
                (*out)[v] = load_kind(format->floats, units + v * unit_bytes);
            }
        }
    }
    return units;
}

/* Decodes the scales and minimums of the chunk at `head`. */
static void chunk_open(const panel_format *format, const uint8_t *head, int columns,
                       open_chunk *chunk) {
    chunk->table = format->table;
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
    } else if (format->group == 32) {
        bits == 6 ? read_fields(format, 6, 8, head, chunk) : read_fields(format, 8, 8, head, chunk);
    } else if (bits == 4) {
        read_fields(format, 4, 16, head, chunk);
    } else {
        bits == 6 ? read_fields(format, 6, 16, head, chunk)
                  : read_fields(format, 8, 16, head, chunk);
    }
    for (const uint8_t *line = head; line < chunk->codes; line += LINE_BYTES)
        fetch(line, STREAM_AHEAD);
}

/* Keeps the compiler from gathering a tile's loads or products up front, and then spilling them. */
#if defined(INGOT_SIMDE) || !(defined(__x86_64__) || defined(__aarch64__))
#define PIN(vector) (void)0
#elif defined(__x86_64__)
#define PIN(vector) __asm__ volatile("" : "+v"(vector))
#else
#define PIN(vector) __asm__ volatile("" : "+w"(vector))
#endif

#ifdef HAS_DOT
/* Adds the products of a block's words [first, first + group / 4) to `sums`. */
INLINE void dot_group(coding_traits coding, int rows, const uint8_t *table, const uint8_t *block,
                      int first, const uint8_t *input, words sums[][PANEL_VECTORS]) {
    UNROLLED for (int j = first; j < first + coding.group / 4; j++) {
        words levels[PANEL_VECTORS];
        EACH_CELL(1) levels[v] = load_levels(coding, table, block, v, j);
        EACH_CELL(rows) {
            words four = splat_word(input + row * input_chunk_bytes(coding.group) + 4 * j);
            sums[row][v] = dot_bytes(sums[row][v], levels[v], four);
            PIN(sums[row][v]);
        }
    }
}
#else
/* The same through 16-bit sums, which hold 2^(7 - level_bits) pairs of products. Levels of eight
 * bits would overflow a single pair, so they go a nibble at a time. */
INLINE void dot_group(coding_traits coding, int rows, const uint8_t *table, const uint8_t *block,
                      int first, const uint8_t *input, words sums[][PANEL_VECTORS]) {
    const int passes = coding.level_bits == 8 ? 2 : 1, count = coding.group / 4;
    const int run = passes == 2 ? count : MIN_OF(count, 128 >> coding.level_bits);
    UNROLLED for (int pass = 0; pass < passes; pass++) {
        shorts pairs[BLOCK_TILE_ROWS][PANEL_VECTORS];
        UNROLLED for (int j = first; j < first + count; j++) {
            words levels[PANEL_VECTORS];
            EACH_CELL(1) {
                levels[v] = load_levels(coding, table, block, v, j);
                if (passes == 2) levels[v] = levels[v] >> 4 * pass & 0x0f0f0f0f;
            }
            EACH_CELL(rows) {
                words four = splat_word(input + row * input_chunk_bytes(coding.group) + 4 * j);
                shorts products = pair_products(levels[v], four);
                pairs[row][v] = j % run == 0 ? products : pairs[row][v] + products;
                PIN(pairs[row][v]);
                if (j % run == run - 1) sums[row][v] += widen_pairs(pairs[row][v], 1 << 4 * pass);
            }
        }
    }
}
#endif

INLINE const input_term *term_of(coding_traits coding, const uint8_t *input, int row, int group) {
    const void *terms = input + row * input_chunk_bytes(coding.group) + CHUNK_COLUMNS;
    return (const input_term *)terms + group;
}

/* Adds one chunk's products with `rows` rows of input to `out`. */
INLINE void block_tile(coding_traits coding, int rows, const open_chunk *chunk,
                       const uint8_t *input, float *out) {
    const int groups = BLOCK_COLUMNS / coding.group, block_bytes = coding.bits * PLANE_BYTES;
    floats totals[BLOCK_TILE_ROWS][PANEL_VECTORS];
    EACH_CELL(rows) totals[row][v] = load(out + row * PANEL_ROWS + v * LANES);
    for (int b = 0; b < chunk->blocks; b++) {
        const uint8_t *block = chunk->codes + b * block_bytes;
        UNROLLED for (int at = 0; at < block_bytes; at += LINE_BYTES) {
            if (coding.streams) fetch(block, STREAM_AHEAD + at);
        }
        UNROLLED for (int half = 0; half < groups; half++) {
            const int g = b * groups + half;
            words sums[BLOCK_TILE_ROWS][PANEL_VECTORS];
            EACH_CELL(rows) sums[row][v] = splat_word(&term_of(coding, input, row, g)->start);
            dot_group(coding, rows, chunk->table, block, 4 * half, input + b * BLOCK_COLUMNS, sums);
            EACH_CELL(rows) {
                floats sum = (floats)sums[row][v] - term_of(coding, input, row, g)->origin;
                totals[row][v] = multiply_add(sum, chunk->scales[g][v], totals[row][v]);
            }
        }
    }
    for (int g = 0; chunk->has_mins && g < chunk->blocks * groups; g++) {
        EACH_CELL(rows) {
            floats sum = splat(term_of(coding, input, row, g)->negated_sum);
            totals[row][v] = multiply_add(sum, chunk->mins[g][v], totals[row][v]);
        }
    }
    EACH_CELL(rows) store(out + row * PANEL_ROWS + v * LANES, totals[row][v]);
}

/* All rows against an expanded chunk, fetching the next chunk a little at a time. */
INLINE void expanded_tiles(int group, int level_bits, const open_chunk *chunk, const uint8_t *input,
                           int rows, float *out, const uint8_t *next, size_t next_bytes) {
    const coding_traits coding = {.bits = 8, .group = group, .level_bits = level_bits};
    const size_t row_bytes = input_chunk_bytes(group);
    const size_t share = next_bytes / DIVIDE_UP(rows, BLOCK_TILE_ROWS);
    size_t fetched = 0, due = 0;
    int row = 0;
    for (; row + BLOCK_TILE_ROWS <= rows; row += BLOCK_TILE_ROWS) {
        for (due += share; fetched < due; fetched += LINE_BYTES) fetch(next, (ptrdiff_t)fetched);
        block_tile(coding, BLOCK_TILE_ROWS, chunk, input + row * row_bytes, out + row * PANEL_ROWS);
    }
    for (; fetched < next_bytes; fetched += LINE_BYTES) fetch(next, (ptrdiff_t)fetched);
    for (; row < rows; row++)
        block_tile(coding, 1, chunk, input + row * row_bytes, out + row * PANEL_ROWS);
}

typedef void expanded_kernel(const open_chunk *chunk, const uint8_t *input, int rows, float *out,
                             const uint8_t *next, size_t next_bytes);

#define EXPANDED_KERNEL(group, level_bits)                                                        \
    static __attribute__((noinline, unused)) void expanded_##group##_##level_bits(                \
        const open_chunk *chunk, const uint8_t *input, int rows, float *out, const uint8_t *next, \
        size_t next_bytes) {                                                                      \
        expanded_tiles(group, level_bits, chunk, input, rows, out, next, next_bytes);             \
    }
EXPANDED_KERNEL(16, 4)
EXPANDED_KERNEL(16, 6)
EXPANDED_KERNEL(16, 8)
EXPANDED_KERNEL(32, 4)
EXPANDED_KERNEL(32, 5)
EXPANDED_KERNEL(32, 8)

INLINE expanded_kernel *expanded_kernel_for(coding_traits coding) {
#ifdef HAS_DOT
    coding.level_bits = 8;
#endif
    if (coding.level_bits == 8) return coding.group == 16 ? expanded_16_8 : expanded_32_8;
    if (coding.level_bits > 4) return coding.group == 16 ? expanded_16_6 : expanded_32_5;
    return coding.group == 16 ? expanded_16_4 : expanded_32_4;
}

INLINE void multiply_coding(coding_traits coding, const panel_product *product) {
    words expanded[CHUNK_COLUMNS / 4][PANEL_VECTORS];
    open_chunk chunk;
    const uint8_t *head = product->panel, *input = product->input;
    const int rows = product->rows, block_bytes = coding.bits * PLANE_BYTES;
    for (int left = product->columns; left > 0; left -= CHUNK_COLUMNS) {
        chunk_open(product->format, head, MIN_OF(left, CHUNK_COLUMNS), &chunk);
        const uint8_t *next = chunk.codes + chunk.blocks * block_bytes;
        if (rows > DIRECT_ROWS) {
            for (int b = 0; b < chunk.blocks; b++) {
                const uint8_t *block = chunk.codes + b * block_bytes;
                EACH_CELL(BLOCK_WORDS) {
                    expanded[b * BLOCK_WORDS + row][v] =
                        load_levels(coding, chunk.table, block, v, row);
                }
            }
            chunk.codes = (const uint8_t *)expanded;
            expanded_kernel_for(coding)(&chunk, input, rows, product->sums, next, next - head);
        } else {
            int row = 0;
            for (; row + 2 <= rows; row += 2)
                block_tile(coding, 2, &chunk, input + row * input_chunk_bytes(coding.group),
                           product->sums + row * PANEL_ROWS);
            if (row < rows)
                block_tile(coding, 1, &chunk, input + row * input_chunk_bytes(coding.group),
                           product->sums + row * PANEL_ROWS);
        }
        head = next;
        if (left > CHUNK_COLUMNS) input += product->input_stride;
    }
}

#define CODING_KERNEL(name, bits, group, has_table)                                              \
    static void multiply_##name(const panel_product *product) {                                  \
        multiply_coding((coding_traits){bits, group, has_table, (has_table) ? 8 : (bits), true}, \
                        product);                                                                \
    }
CODINGS(CODING_KERNEL)

static void multiply_blocks(const panel_product *product) {
#define CODING_ENTRY(name, bits, group, has_table) [name] = multiply_##name,
    static void (*const kernels[])(const panel_product *) = {CODINGS(CODING_ENTRY)};
    for (int at = 0; at < product->rows * PANEL_ROWS; at += LANES)
        store(product->sums + at, splat(0));
    kernels[product->format->coding](product);
}
