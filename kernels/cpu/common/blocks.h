/* Products of block types and of shorts. A few rows multiply codes as they are unpacked. For more,
 * a chunk is first expanded to a byte for each weight. Both ways give the same integer sums and
 * then take the same steps in floats, so their results are equal. */
#include "cpu/common/finish.h"
#include "cpu/common/short_tile.h"

// NOLINTNEXTLINE(bugprone-branch-clone): the two are equal in some sets
enum { STREAMING_ROWS = MIN_OF(4, BLOCK_TILE_ROWS), MOST_STREAMED_ROWS = 2 * STREAMING_ROWS };

/* Registers that held the starts would be missed in the 16-bit sums. */
#define STARTS_LAST HAS_NARROW_SUMS

INLINE const input_term *term_of(coding_traits coding, const uint8_t *input, int row, int group) {
    const void *terms = input + row * input_chunk_bytes(coding.group) + CHUNK_COLUMNS;
    return (const input_term *)terms + group;
}

/* Whether a tile's totals stay in memory, because its sums need the registers. */
INLINE bool is_crowded(int rows) { return 2 * (rows + 1) * PANEL_VECTORS > VECTOR_REGISTERS; }

/* The integer sums of one of block b's groups. */
INLINE void sum_group(coding_traits coding, int rows, const open_chunk *chunk, int b, int half,
                      const uint8_t *input, words sums[][PANEL_VECTORS]) {
    const int g = b * (BLOCK_COLUMNS / coding.group) + half;
#if PAIRS_PRODUCTS
    if (is_paired(coding) && !coding.streams) {
        EACH_CELL(rows) {
            sums[row][v] =
                splat_word(&term_of(coding, input, row, g)->early_start) - chunk->surpluses[g][v];
        }
        dot_pairs(coding, rows, chunk, b, input + b * BLOCK_COLUMNS, sums);
        return;
    }
#endif
    EACH_CELL(rows) {
        const input_term *term = term_of(coding, input, row, g);
        sums[row][v] = STARTS_LAST ? (words){0} : splat_word(&term->start);
        if (wraps_sums(coding)) sums[row][v] = splat_word(&term->early_start);
    }
    dot_group(coding, rows, chunk, b, 4 * half, input + b * BLOCK_COLUMNS, sums);
}

/* Adds that group's products to `totals`, or to `out` if the tile is crowded. */
INLINE void add_group(coding_traits coding, int rows, const open_chunk *chunk, int b, int half,
                      const uint8_t *input, floats totals[][PANEL_VECTORS], float *out) {
    const int g = b * (BLOCK_COLUMNS / coding.group) + half;
    words sums[BLOCK_TILE_ROWS][PANEL_VECTORS];
    sum_group(coding, rows, chunk, b, half, input, sums);
    const floats scales[PANEL_VECTORS] = {chunk->scales[g][0], chunk->scales[g][1]};
    if (is_crowded(rows)) FORGET(out);
    UNROLLED for (int row = 0; row < rows; row++) {
        const input_term *term = term_of(coding, input, row, g);
        const floats origin = splat(term->origin);
        words start = STARTS_LAST ? splat_word(&term->start) : (words){0};
        if (wraps_sums(coding)) start = (words)origin;
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++, out += LANES) {
            const floats sum = (floats)(sums[row][v] + start) - origin;
            if (is_crowded(rows)) totals[row][v] = load(out);
            totals[row][v] = multiply_add(sum, scales[v], totals[row][v]);
            PIN(totals[row][v]);
            if (is_crowded(rows)) store(out, totals[row][v]);
        }
    }
}

/* Adds one chunk's products with `rows` rows of input to `out`. */
INLINE void block_tile(coding_traits coding, int rows, const open_chunk *chunk,
                       const uint8_t *input, float *out) {
    const int tile_bytes = rows * (int)input_chunk_bytes(coding.group);
    const int input_share = tile_bytes / (CHUNK_COLUMNS / BLOCK_COLUMNS);
    const int groups = BLOCK_COLUMNS / coding.group;
    floats totals[BLOCK_TILE_ROWS][PANEL_VECTORS];
    EACH_CELL(rows) totals[row][v] = load(out + row * PANEL_ROWS + v * LANES);
    for (int b = 0; b < chunk->blocks; b++) {
        fetch_for_block(coding, chunk, b);
        UNROLLED for (int at = 0; at < input_share; at += LINE_BYTES) {
            if (rows == BLOCK_TILE_ROWS && !coding.streams)
                fetch(input + b * input_share, 2 * tile_bytes + at);
        }
        UNROLLED for (int half = 0; half < groups; half++) {
            add_group(coding, rows, chunk, b, half, input, totals, out);
        }
    }
    if (is_crowded(rows)) {
        if (!chunk->has_mins) return;
        FORGET(out);
        EACH_CELL(rows) totals[row][v] = load(out + row * PANEL_ROWS + v * LANES);
    }
    for (int g = 0; chunk->has_mins && g < chunk->blocks * groups; g++) {
        EACH_CELL(rows) {
            floats sum = splat(term_of(coding, input, row, g)->negated_sum);
            totals[row][v] = multiply_add(sum, chunk->mins[g][v], totals[row][v]);
        }
    }
    EACH_CELL(rows) store(out + row * PANEL_ROWS + v * LANES, totals[row][v]);
}

/* One chunk's share of a product, from row `row` on. */
typedef struct {
    open_chunk chunk;
    const uint8_t *input;
    float *sums;
    int row, rows;
    const product_finish *finish; /* in the last chunk */
    panel_place next;             /* the next chunk */
    size_t next_bytes;            /* in each of its streams */
    int streams;
} chunk_product;

/* Finishing each tile at once lets its stores wait for memory while the next tile runs. */
INLINE void next_tile(coding_traits coding, int rows, chunk_product *job) {
    const int row = job->row;
    if (job->finish) fetch_residual(job->finish, row, rows);
    const uint8_t *input = job->input + row * input_chunk_bytes(coding.group);
    for (int i = 0; splits_input(coding) && i < rows; i++) {
        split_input(input + i * input_chunk_bytes(coding.group), job->chunk.input_nibbles[i]);
    }
#ifdef HAS_SHORT_DOT
    if (is_short(coding))
        short_tile(coding, rows, &job->chunk, (const short_input *)input,
                   job->sums + row * PANEL_ROWS);
    else
#endif
        block_tile(coding, rows, &job->chunk, input, job->sums + row * PANEL_ROWS);
    if (job->finish) finish_rows(job->finish, row, rows);
    job->row = row + rows;
}

/* Unpacks the chunk's codes, and makes it read the levels in their place. */
INLINE void expand(coding_traits coding, const panel_format *format, open_chunk *chunk) {
    const int count = coding.group / 4, groups = BLOCK_COLUMNS / coding.group;
    (void)format;
    for (int b = 0; b < chunk->blocks; b++) {
        EACH_CELL(groups) {
            const int g = b * groups + row;
            words levels[BLOCK_WORDS];
            UNROLLED for (int j = 0; j < count; j++) {
                levels[j] = load_levels(coding, chunk, b, v, row * count + j);
            }
#if PAIRS_PRODUCTS
            if (is_paired(coding)) chunk->surpluses[g][v] = pair_levels(format, levels);
#endif
            UNROLLED for (int j = 0; j < count; j++) chunk->expanded[g * count + j][v] = levels[j];
        }
    }
    chunk->codes = (const uint8_t *)chunk->expanded;
}

/* As `expand`, for a split chunk of shorts or of levels of eight bits. */
INLINE void expand_wide(coding_traits coding, open_chunk *chunk) {
    const int parts = EXPANDS_NIBBLES && !is_short(coding) ? 2 : 1;
    for (int b = 0; b < chunk->blocks << is_short(coding); b++) {
        EACH_CELL(BLOCK_WORDS) {
            const words levels = is_short(coding) ? load_pairs(coding, chunk, b, row, v)
                                                  : load_levels(coding, chunk, b, v, row);
            chunk->expanded[b * parts * BLOCK_WORDS + row][v] =
                parts == 2 ? levels & 0x0f0f0f0f : levels;
            if (parts == 2)
                chunk->expanded[(2 * b + 1) * BLOCK_WORDS + row][v] = levels >> 4 & 0x0f0f0f0f;
        }
    }
    chunk->codes = (const uint8_t *)chunk->expanded;
}

INLINE void fetch_next(const chunk_product *job, size_t at) {
    if (!SPLITS_PANELS) fetch_far(job->next.head, (ptrdiff_t)at);
    for (int i = 0; SPLITS_PANELS && i < job->streams; i++)
        fetch_far(job->next.codes, (ptrdiff_t)(at + i * job->next.stream_bytes));
}

/* All rows against expanded levels, fetching the next chunk a little at a time. */
INLINE void expanded_tiles(int group, int level_bits, chunk_product *job) {
    const coding_traits coding = {
        .bits = MAX_OF(8, level_bits), .group = group, .level_bits = level_bits};
    // NOLINTNEXTLINE(bugprone-branch-clone): the two are equal in some sets
    const int tile = is_short(coding) ? SHORT_TILE_ROWS : BLOCK_TILE_ROWS;
    const size_t share = job->next_bytes / DIVIDE_UP(job->rows, tile);
    size_t fetched = 0, due = 0;
    while (job->row + tile <= job->rows) {
        for (due += share; fetched < due; fetched += LINE_BYTES) fetch_next(job, fetched);
        next_tile(coding, tile, job);
    }
    for (; fetched < job->next_bytes; fetched += LINE_BYTES) fetch_next(job, fetched);
    if (tile > 4 && job->row + 4 <= job->rows) next_tile(coding, 4, job);
    if (tile > 2 && job->row + 2 <= job->rows) next_tile(coding, 2, job);
    if (job->row < job->rows) next_tile(coding, 1, job);
}

typedef void expanded_kernel(chunk_product *job);

#define EXPANDED_KERNEL(group, level_bits)                                         \
    static __attribute__((noinline, unused)) void expanded_##group##_##level_bits( \
        chunk_product *job) {                                                      \
        expanded_tiles(group, level_bits, job);                                    \
    }
EXPANDED_KERNEL(16, 4)
EXPANDED_KERNEL(16, 6)
EXPANDED_KERNEL(16, 7)
EXPANDED_KERNEL(32, 4)
EXPANDED_KERNEL(32, 5)
EXPANDED_KERNEL(32, 8)
EXPANDED_KERNEL(SHORT_GROUP, 16)

INLINE expanded_kernel *expanded_kernel_for(coding_traits coding) {
    if (is_short(coding)) return expanded_SHORT_GROUP_16;
#ifdef HAS_DOT
    coding.level_bits = is_paired(coding) ? 4 : 8;
#endif
    if (coding.level_bits > 6) return coding.group == 16 ? expanded_16_7 : expanded_32_8;
    if (coding.level_bits > 4) return coding.group == 16 ? expanded_16_6 : expanded_32_5;
    return coding.group == 16 ? expanded_16_4 : expanded_32_4;
}

INLINE void open_next(coding_traits coding, const panel_format *format, int columns,
                      chunk_product *job) {
    open_chunk *chunk = &job->chunk;
    const uint8_t *head = job->next.head;
    if (is_short(coding))
        open_shorts(head, columns, chunk);
    else
        open_coding(coding, format, head, columns, chunk);
    const size_t head_bytes = (size_t)(chunk->codes - head);
    const int planes = has_triples(coding) ? TRIPLE_PLANES : chunk->blocks * coding.bits;
    const size_t code_bytes = (size_t)planes * PLANE_BYTES;
    if (SPLITS_PANELS) {
        chunk->codes = job->next.codes, chunk->stream_bytes = job->next.stream_bytes;
        job->streams = streams_of(coding.bits);
        job->next_bytes = code_bytes / job->streams;
        job->next.head += head_bytes, job->next.codes += job->next_bytes;
    } else {
        job->next_bytes = head_bytes + code_bytes;
        job->next.head += job->next_bytes;
    }
}

#ifdef HAS_AMX
#include "cpu/amx/bands.h"
#endif

INLINE void multiply_coding(coding_traits coding, const panel_product *product) {
    chunk_product job; /* too large to clear */
    job.input = product->input, job.sums = product->sums, job.rows = product->rows;
    job.next = product->panel;
    for (int left = product->columns; left > 0; left -= CHUNK_COLUMNS) {
        open_next(coding, product->format, MIN_OF(left, CHUNK_COLUMNS), &job);
        job.finish = left <= CHUNK_COLUMNS ? product->finish : NULL;
        job.row = 0;
#ifdef HAS_AMX
        multiply_bands(coding, product, left, &job);
#endif
        if (job.rows - job.row > MOST_STREAMED_ROWS) {
            if (SPLITS_PANELS && coding.level_bits >= 8)
                expand_wide(coding, &job.chunk);
            else if (coding.bits < 8)
                expand(coding, product->format, &job.chunk);
#if PAIRS_PRODUCTS
            if (is_short(coding)) find_short_surplus(coding, &job.chunk);
#endif
            expanded_kernel_for(coding)(&job);
        } else {
            const int tile = splits_input(coding) ? SPLIT_ROWS : STREAMING_ROWS;
            while (job.row + tile <= job.rows) next_tile(coding, tile, &job);
            if (tile > 2 && job.row + 2 <= job.rows) next_tile(coding, 2, &job);
            if (job.row < job.rows) next_tile(coding, 1, &job);
        }
        if (left > CHUNK_COLUMNS) job.input += product->input_stride;
    }
}

#define CODING_KERNEL(name, bits, group, level_bits)                                           \
    static void multiply_##name(const panel_product *product) {                                \
        multiply_coding((coding_traits){bits, group, (level_bits) > (bits), level_bits, true}, \
                        product);                                                              \
    }
CODINGS(CODING_KERNEL)
#ifdef HAS_SHORT_DOT
CODING_KERNEL(CODE_SHORT, 16, SHORT_GROUP, 16)
#else
#define multiply_CODE_SHORT NULL
#endif

static void multiply_blocks(const panel_product *product) {
#define CODING_ENTRY(name, bits, group, level_bits) [name] = multiply_##name,
    static void (*const kernels[])(const panel_product *) = {[CODE_SHORT] = multiply_CODE_SHORT,
                                                             CODINGS(CODING_ENTRY)};
    for (int at = 0; at < product->rows * PANEL_ROWS; at += LANES)
        store(product->sums + at, splat(0));
#ifdef HAS_AMX
    if (takes_bands(product)) configure_unit(product->format->group);
#endif
    kernels[product->format->coding](product);
#ifdef HAS_AMX
    if (takes_bands(product)) AMX_RELEASE();
#endif
}
