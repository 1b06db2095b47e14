#include "cpu/pack.h"

#include "base/memory.h"
#include "quant/dialect_c.h"

/* Panels keep the codes of types that index a table. */
#define MAP_NIBBLES(codes, a, b, c, d) (codes)
#include "quant/unpack.h"

enum { CHUNK_PIECES = CHUNK_COLUMNS / 16 };

typedef struct {
    panel_coding coding;
    float_kind floats;
    int unit_span, field_bits, field_bias;
    int odd_units; /* if scales are odd: how many of the unpacker's units the file's F16 holds */
    int offset;    /* minus the lowest value */
    int code_bias, code_shift;
    int8_t values[16]; /* for a coding with a table */
} recipe;

/* clang-format off */
#define IQ1_VALUES {-9, -7, -1, 1, 7, 9}
#define IQ2_VALUES {-43, -25, -8, 8, 25, 43}
#define IQ3_XXS_VALUES {-62, -52, -44, -36, -28, -20, -12, -4, 4, 12, 20, 28, 36, 44, 52, 62}
#define IQ3_S_VALUES {-15, -13, -11, -9, -7, -5, -3, -1, 1, 3, 5, 7, 9, 11, 13, 15}
#define IQ4_VALUES {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
#define FP4_VALUES {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}

static const recipe recipes[INGOT_TYPE_LIMIT] = {
    [INGOT_Q4_0]    = {CODE_4,          FLOAT_16,     32, 0,   0, 0,   8,  0, 0, {0}},
    [INGOT_Q4_1]    = {CODE_4,          FLOAT_16,     32, 0,   0, 0,   0,  0, 0, {0}},
    [INGOT_Q5_0]    = {CODE_5,          FLOAT_16,     32, 0,   0, 0,  16,  0, 0, {0}},
    [INGOT_Q5_1]    = {CODE_5,          FLOAT_16,     32, 0,   0, 0,   0,  0, 0, {0}},
    [INGOT_Q8_0]    = {CODE_8,          FLOAT_16,     32, 0,   0, 0, 128,  0, 0, {0}},
    [INGOT_Q2_K]    = {CODE_2,          FLOAT_16,    256, 4,   0, 0,   0,  0, 0, {0}},
    [INGOT_Q3_K]    = {CODE_3,          FLOAT_16,    256, 6,  32, 0,   4,  0, 0, {0}},
    [INGOT_Q4_K]    = {CODE_4,          FLOAT_16,    256, 6,   0, 0,   0,  0, 0, {0}},
    [INGOT_Q5_K]    = {CODE_5,          FLOAT_16,    256, 6,   0, 0,   0,  0, 0, {0}},
    [INGOT_Q6_K]    = {CODE_6,          FLOAT_16,    256, 8, 128, 0,  32,  0, 0, {0}},
    [INGOT_IQ1_S]   = {CODE_TRIPLES,    FLOAT_16,    256, 4,   0, 8,   9, 11, 2, IQ1_VALUES},
    [INGOT_IQ1_M]   = {CODE_TRIPLES,    FLOAT_16,    256, 4,   0, 8,   9, 11, 2, IQ1_VALUES},
    [INGOT_IQ2_XXS] = {CODE_TRIPLES,    FLOAT_16,    256, 4,   0, 8,  43, 43, 4, IQ2_VALUES},
    [INGOT_IQ2_XS]  = {CODE_TRIPLES,    FLOAT_16,    256, 4,   0, 8,  43, 43, 4, IQ2_VALUES},
    [INGOT_IQ2_S]   = {CODE_TRIPLES,    FLOAT_16,    256, 4,   0, 8,  43, 43, 4, IQ2_VALUES},
    [INGOT_IQ3_XXS] = {CODE_4_WIDE,     FLOAT_16,    256, 4,   0, 4,  62, 62, 3, IQ3_XXS_VALUES},
    [INGOT_IQ3_S]   = {CODE_4_TABLE,    FLOAT_16,    256, 4,   0, 1,  15, 15, 1, IQ3_S_VALUES},
    [INGOT_IQ4_NL]  = {CODE_4_WIDE,     FLOAT_16,     32, 0,   0, 0, 127,  0, 0, IQ4_VALUES},
    [INGOT_IQ4_XS]  = {CODE_4_WIDE,     FLOAT_16,    256, 8,  32, 0, 127,  0, 0, IQ4_VALUES},
    [INGOT_MXFP4]   = {CODE_4_TABLE,    FLOAT_BRAIN,  32, 0,   0, 0,  12,  0, 0, FP4_VALUES},
    [INGOT_NVFP4]   = {CODE_4_TABLE_16, FLOAT_BRAIN,  16, 0,   0, 0,  12,  0, 0, FP4_VALUES},
    [INGOT_TQ1_0]   = {CODE_2,          FLOAT_16,    256, 0,   0, 0,   1,  0, 0, {0}},
    [INGOT_TQ2_0]   = {CODE_2,          FLOAT_16,    256, 0,   0, 0,   1,  0, 0, {0}},
    [INGOT_Q1_0]    = {CODE_2,          FLOAT_16,    128, 0,   0, 0,   1,  0, 0, {0}},
    [INGOT_Q2_0]    = {CODE_2,          FLOAT_16,     64, 0,   0, 0,   1,  0, 0, {0}},
};
/* clang-format on */

#define CODING_ENTRY(name, bits, group, level_bits) [name] = {bits, group, level_bits},
static const struct { int bits, group, level_bits; } codings[] = {CODINGS(CODING_ENTRY)};

/* Keeps what a row needs of its piece `index`. It has `units` units in this chunk. */
UNPACKER void keep_piece(piece part, int index, const recipe *known, bool has_mins, int units,
                         unpacked_row *row) {
    const int column = 16 * index, group = codings[known->coding].group;
    memcpy(row->values + column, part.values, sizeof part.values);
    if (column % known->unit_span == 0) {
        float *unit = row->units + column / known->unit_span;
        unit[0] = part.unit * (float)MAX_OF(1, known->odd_units);
        if (has_mins) unit[units] = part.min_unit * (known->field_bits ? 1 : (float)part.min);
    }
    if (known->field_bits && column % group == 0) {
        uint8_t *field = (uint8_t *)row->units + UNPACKED_FIELDS_AT + column / group;
        field[0] = (uint8_t)(known->odd_units ? part.scale >> 1 : part.scale + known->field_bias);
        if (has_mins) field[CHUNK_COLUMNS / group] = (uint8_t)part.min;
    }
}

/* Unrolled, each piece's offsets and shifts are constants. */
/* clang-format off */
#define UNPACK_ROW(NAME, name, id, weights, bytes, has_mins, is_paired)                            \
    static void unpack_row_##name(const uint8_t *restrict block, int columns,                      \
                                  unpacked_row *restrict row) {                                    \
        const int units = columns / recipes[id].unit_span, count = (weights) / 16;                 \
        for (int first = 0; first < columns / 16; first += count, block += (bytes)) {              \
            _Pragma("GCC unroll 16") for (int i = 0; i < count; i++)                               \
                keep_piece(unpack_##name(block, i), count == CHUNK_PIECES ? i : first + i,         \
                           &recipes[id], has_mins, units, row);                                    \
        }                                                                                          \
    }
/* clang-format on */
BLOCK_TYPES(UNPACK_ROW)

#define TYPE_ENTRY(NAME, name, id, weights, bytes, has_mins, is_paired) \
    [id] = {unpack_row_##name, weights, bytes, has_mins},
static const struct {
    void (*unpack)(const uint8_t *blocks, int columns, unpacked_row *row);
    int weights, bytes;
    bool has_mins;
} block_types[INGOT_TYPE_LIMIT] = {BLOCK_TYPES(TYPE_ENTRY)};

bool pack_is_cheap(ingot_type type) {
    return type == INGOT_Q8_0 || type == INGOT_F32 || type == INGOT_F16 || type == INGOT_BF16;
}

static panel_format float_format(const cpu_kernels *kernels, ingot_type type, bool is_exact) {
    if (type == INGOT_F32) return (panel_format){.floats = FLOAT_32, .bits = 32};
    const float_kind narrow = type == INGOT_BF16 ? FLOAT_BRAIN : FLOAT_16;
    if (is_exact || !kernels->shorts) return (panel_format){.floats = narrow, .bits = 16};
    return (panel_format){.coding = CODE_SHORT,
                          .floats = narrow,
                          .bits = 16,
                          .group = SHORT_GROUP,
                          .input_limit = kernels->pairs_products ? SHORT_PEAK / 2 : SHORT_PEAK};
}

static void make_triple_tables(panel_format *format) {
    static const uint8_t spread[3][3] = {{0, 4, 8}, {0, 2, 8}, {0, 2, 4}};
    for (int digit = 0, worth = 1; digit < 3; digit++, worth *= 3) {
        triple_tables *tables = &format->triples[digit];
        tables->high_bits = (1u | 2u << digit) * 0x01010101u;
        for (int i = 0; i < 64; i++) {
            const int remainder = i % 16 / worth % 3, is_mirrored = i / 16 % 2, quotient = i / 32;
            const int index = spread[digit][remainder] | is_mirrored | 2 * quotient << digit;
            tables->remainders[i % 16] = spread[digit][remainder];
            tables->by_six_bits[i] = tables->by_four_bits[index] =
                format->table[(is_mirrored ? 2 - remainder : remainder) + 3 * quotient];
        }
    }
}

bool pack_format(const cpu_kernels *kernels, ingot_type type, bool is_exact, panel_format *format) {
    if ((unsigned)type >= INGOT_TYPE_LIMIT) return false;
    const recipe *known = &recipes[type];
    if (known->coding == CODE_FLOAT) {
        *format = float_format(kernels, type, is_exact);
        return pack_is_cheap(type) || type == INGOT_F8_E4M3;
    }
    *format =
        (panel_format){.coding = known->coding,
                       .floats = known->floats,
                       .unit_span = known->unit_span,
                       .field_bits = known->field_bits,
                       .field_bias = known->odd_units ? -0.5f : (float)known->field_bias,
                       .field_step = known->odd_units ? 2 / (float)known->odd_units : 1,
                       .has_mins = block_types[type].has_mins,
                       .offset = kernels->signed_levels && known->offset > 63 ? 0 : known->offset,
                       .bits = codings[known->coding].bits,
                       .group = codings[known->coding].group};
    format->has_table = codings[known->coding].level_bits > format->bits;
    format->code_bias = format->has_table ? known->code_bias : format->offset;
    format->code_shift = known->code_shift;
    for (int code = 0; code < 16; code++)
        format->table[code] = known->values[code] + format->offset;
    if (known->coding == CODE_TRIPLES) make_triple_tables(format);
    const int level_bits = codings[known->coding].level_bits;
    const bool is_paired = kernels->pairs_products && can_pair(format->group, level_bits);
    format->input_limit = is_paired ? 128 - (1 << level_bits) / 2 : 127;
    return true;
}

/* A short run spends most of its time packing Q8_0, and converting the units would be a fifth of
 * that. So their bits travel as they are, in the top half of a float. */
static void move_row_q8_0(const uint8_t *block, int columns, unpacked_row *row) {
    for (int i = 0; i < columns / BLOCK_COLUMNS; i++, block += block_types[INGOT_Q8_0].bytes) {
        const uint32_t unit = (uint32_t)(block[0] | block[1] << 8) << 16;
        memcpy(row->units + i, &unit, sizeof unit);
        memcpy(row->values + i * BLOCK_COLUMNS, block + 2, BLOCK_COLUMNS);
    }
}

static void pack_block_panel(const cpu_kernels *kernels, const panel_format *format,
                             const pack_source *source, panel_place panel) {
    const int weights = block_types[source->type].weights, bytes = block_types[source->type].bytes;
    const int step = CHUNK_COLUMNS / weights * bytes;
    unpacked_row rows[MAX_PANEL_ROWS];
    memset(rows, 0, kernels->panel_rows * sizeof *rows);
    const bool is_moved = source->type == INGOT_Q8_0;
    panel_format stored = *format;
    if (is_moved) stored.floats = FLOAT_BRAIN;
    const uint8_t *blocks = source->data;
    for (int first = 0; first < source->columns; first += CHUNK_COLUMNS) {
        const int columns = MIN_OF(CHUNK_COLUMNS, source->columns - first);
        if (first) blocks += step;
        for (int row = 0; row < source->rows; row++) {
            const uint8_t *from = blocks + row * source->row_bytes;
            /* Each chunk fetches its share of the next panel, in the order of memory. */
            const uintptr_t later = (uintptr_t)source->data + source->rows * source->row_bytes +
                                    (first / CHUNK_COLUMNS * source->rows + row) * step;
            for (int at = 0; at < step; at += LINE_BYTES) __builtin_prefetch((void *)(later + at));
            (is_moved ? move_row_q8_0 : block_types[source->type].unpack)(from, columns,
                                                                          &rows[row]);
        }
        chunk_room room;
        kernels->pack_blocks(&stored, rows, columns, place_whole(&panel, &room));
        place_write(kernels, format, columns, &room, &panel);
    }
}

/* A chunk that cannot be read in place: one of F8, of too few rows, or that ends within a group. */
static void copy_halves(const pack_source *source, int first, int columns,
                        uint16_t (*rows)[CHUNK_COLUMNS]) {
    memset(rows, 0, MAX_PANEL_ROWS * sizeof *rows);
    for (int row = 0; row < source->rows; row++) {
        const uint8_t *from = source->data + row * source->row_bytes;
        if (source->type != INGOT_F8_E4M3) memcpy(rows[row], from + 2 * first, 2 * (size_t)columns);
        for (int i = 0; source->type == INGOT_F8_E4M3 && i < columns; i++)
            rows[row][i] = half_from_float(unpack_f8_e4m3(from[first + i]));
    }
}

static void pack_float_chunk(const cpu_kernels *kernels, const panel_format *format,
                             const pack_source *source, int first, int columns, uint8_t *chunk) {
    const bool is_whole = source->rows == kernels->panel_rows && columns % SHORT_GROUP == 0;
    if (!is_whole) memset(chunk, 0, chunk_bytes(format, columns) * kernels->panel_rows);
    if (source->type == INGOT_F32) {
        kernels->transpose(source->data + sizeof(float) * first, source->row_bytes, source->rows,
                           columns, chunk, sizeof(float) * kernels->panel_rows);
    } else if (source->type != INGOT_F8_E4M3 && is_whole) {
        kernels->pack_halves(format, source->data + 2 * first, source->row_bytes, columns, chunk);
    } else {
        uint16_t rows[MAX_PANEL_ROWS][CHUNK_COLUMNS];
        copy_halves(source, first, columns, rows);
        kernels->pack_halves(format, (const uint8_t *)rows, sizeof rows[0], columns, chunk);
    }
}

void pack_panel(const cpu_kernels *kernels, const panel_format *format, const pack_source *source,
                panel_place panel) {
    if (format->coding > CODE_SHORT) {
        pack_block_panel(kernels, format, source, panel);
        return;
    }
    for (int first = 0; first < source->columns; first += CHUNK_COLUMNS) {
        const int columns = MIN_OF(CHUNK_COLUMNS, source->columns - first);
        chunk_room room;
        pack_float_chunk(kernels, format, source, first, columns, place_whole(&panel, &room));
        place_write(kernels, format, columns, &room, &panel);
    }
}
