#include "cpu/pack.h"

#include "base/memory.h"
#include "quant/dialect_c.h"
#include "quant/unpack.h"

enum {
    CHUNK_PIECES = CHUNK_COLUMNS / 16,
    ROW_WORDS = CHUNK_COLUMNS / 2 /* the most that one row has in a chunk of planes or halves */
};

typedef struct {
    panel_coding coding;
    float_kind floats;
    int unit_span, field_bits, field_bias;
    int offset;        /* minus the lowest value */
    int8_t values[16]; /* for a coding with a table */
} recipe;

/* clang-format off */
#define IQ1_VALUES {-9, -7, -1, 1, 7, 9}
#define IQ2_VALUES {-43, -25, -8, 8, 25, 43}
#define IQ3_XXS_VALUES {-62, -52, -44, -36, -28, -20, -12, -4, 4, 12, 20, 28, 36, 44, 52, 62}
#define IQ3_S_VALUES {-15, -13, -11, -9, -7, -5, -3, -1, 1, 3, 5, 7, 9, 11, 13, 15}
#define IQ4_VALUES {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
#define FP4_VALUES {-12, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 12}

static const recipe recipes[INGOT_TYPE_LIMIT] = {
    [INGOT_Q4_0]    = {CODE_4,          FLOAT_16,     32, 0,   0,   8, {0}},
    [INGOT_Q4_1]    = {CODE_4,          FLOAT_16,     32, 0,   0,   0, {0}},
    [INGOT_Q5_0]    = {CODE_5,          FLOAT_16,     32, 0,   0,  16, {0}},
    [INGOT_Q5_1]    = {CODE_5,          FLOAT_16,     32, 0,   0,   0, {0}},
    [INGOT_Q8_0]    = {CODE_8,          FLOAT_16,     32, 0,   0, 128, {0}},
    [INGOT_Q2_K]    = {CODE_2,          FLOAT_16,    256, 4,   0,   0, {0}},
    [INGOT_Q3_K]    = {CODE_3,          FLOAT_16,    256, 6,  32,   4, {0}},
    [INGOT_Q4_K]    = {CODE_4,          FLOAT_16,    256, 6,   0,   0, {0}},
    [INGOT_Q5_K]    = {CODE_5,          FLOAT_16,    256, 6,   0,   0, {0}},
    [INGOT_Q6_K]    = {CODE_6,          FLOAT_16,    256, 8, 128,  32, {0}},
    [INGOT_IQ1_S]   = {CODE_3_TABLE,    FLOAT_32,    256, 4,   0,   9, IQ1_VALUES},
    [INGOT_IQ1_M]   = {CODE_3_TABLE,    FLOAT_32,    256, 4,   0,   9, IQ1_VALUES},
    [INGOT_IQ2_XXS] = {CODE_3_TABLE,    FLOAT_32,    256, 6,   0,  43, IQ2_VALUES},
    [INGOT_IQ2_XS]  = {CODE_3_TABLE,    FLOAT_32,    256, 6,   0,  43, IQ2_VALUES},
    [INGOT_IQ2_S]   = {CODE_3_TABLE,    FLOAT_32,    256, 6,   0,  43, IQ2_VALUES},
    [INGOT_IQ3_XXS] = {CODE_4_TABLE,    FLOAT_32,    256, 8,   0,  62, IQ3_XXS_VALUES},
    [INGOT_IQ3_S]   = {CODE_4_TABLE,    FLOAT_16,    256, 8,   0,  15, IQ3_S_VALUES},
    [INGOT_IQ4_NL]  = {CODE_4_TABLE,    FLOAT_16,     32, 0,   0, 127, IQ4_VALUES},
    [INGOT_IQ4_XS]  = {CODE_4_TABLE,    FLOAT_16,    256, 8,  32, 127, IQ4_VALUES},
    [INGOT_MXFP4]   = {CODE_4_TABLE,    FLOAT_BRAIN,  32, 0,   0,  12, FP4_VALUES},
    [INGOT_NVFP4]   = {CODE_4_TABLE_16, FLOAT_BRAIN,  16, 0,   0,  12, FP4_VALUES},
    [INGOT_TQ1_0]   = {CODE_2,          FLOAT_16,    256, 0,   0,   1, {0}},
    [INGOT_TQ2_0]   = {CODE_2,          FLOAT_16,    256, 0,   0,   1, {0}},
    [INGOT_Q1_0]    = {CODE_2,          FLOAT_16,    128, 0,   0,   1, {0}},
    [INGOT_Q2_0]    = {CODE_2,          FLOAT_16,     64, 0,   0,   1, {0}},
};
/* clang-format on */

#define UNPACK_RUN(NAME, name, id, weights, bytes, has_mins, is_paired)                            \
    static void unpack_run_##name(const uint8_t *block, int count, piece *pieces) {                \
        for (int first = 0; first < count; first += (weights) / 16, block += (bytes)) {            \
            for (uint i = 0; i < (weights) / 16; i++) pieces[first + i] = unpack_##name(block, i); \
        }                                                                                          \
    }
BLOCK_TYPES(UNPACK_RUN)

#define TYPE_ENTRY(NAME, name, id, weights, bytes, has_mins, is_paired) \
    [id] = {unpack_run_##name, weights, bytes, has_mins},
static const struct {
    void (*unpack)(const uint8_t *block, int count, piece *pieces);
    int weights, bytes;
    bool has_mins;
} block_types[INGOT_TYPE_LIMIT] = {BLOCK_TYPES(TYPE_ENTRY)};

#define CODING_ENTRY(name, bits, group, has_table) [name] = {bits, group, has_table},
static const struct {
    int bits, group;
    bool has_table;
} codings[] = {CODINGS(CODING_ENTRY)};

bool pack_is_cheap(ingot_type type) {
    return type == INGOT_Q8_0 || type == INGOT_F32 || type == INGOT_F16 || type == INGOT_BF16;
}

bool pack_format(const cpu_kernels *kernels, ingot_type type, panel_format *format) {
    if ((unsigned)type >= INGOT_TYPE_LIMIT) return false;
    const recipe *known = &recipes[type];
    if (known->coding == CODE_FLOAT) {
        float_kind narrow = type == INGOT_BF16 ? FLOAT_BRAIN : FLOAT_16;
        *format = (panel_format){.floats = type == INGOT_F32 ? FLOAT_32 : narrow};
        return pack_is_cheap(type) || type == INGOT_F8_E4M3;
    }
    *format =
        (panel_format){.coding = known->coding,
                       .floats = known->floats,
                       .unit_span = known->unit_span,
                       .field_bits = known->field_bits,
                       .field_bias = known->field_bias,
                       .has_mins = block_types[type].has_mins,
                       .offset = kernels->signed_levels && known->offset > 63 ? 0 : known->offset,
                       .bits = codings[known->coding].bits,
                       .group = codings[known->coding].group};
    for (int code = 0; code < 16; code++)
        format->table[code] = known->values[code] + format->offset;
    return true;
}

size_t pack_panel_bytes(const cpu_kernels *kernels, const panel_format *format, int columns) {
    return (columns / CHUNK_COLUMNS * chunk_bytes(format, CHUNK_COLUMNS) +
            (columns % CHUNK_COLUMNS ? chunk_bytes(format, columns % CHUNK_COLUMNS) : 0)) *
           kernels->panel_rows;
}

/* One chunk on its way. Each row is gathered in `rows`, which is then transposed. */
typedef struct {
    const cpu_kernels *kernels;
    const panel_format *format;
    ingot_type type;
    uint8_t code_of[256]; /* by value, for a coding with a table */
    int columns;
    uint8_t *out;
    uint32_t rows[MAX_PANEL_ROWS][ROW_WORDS];
} packer;

/* The reverse of the kernels' load_word. Returns the end of the planes. */
UNPACKER uint32_t *to_planes(const uint32_t *words, int count, int bits, uint32_t *planes) {
    if (bits == 8) return (uint32_t *)memcpy(planes, words, sizeof *words * count) + count;
    if (bits == 6) {
        for (int j = 0; j < count; j += 4)
            for (int i = 0; i < 3; i++)
                *planes++ = words[j + i] | (words[j + 3] << (6 - 2 * i) & EACH_BYTE(0xc0u));
        return planes;
    }
    const int low = bits & 6, per_plane = 8 / low;
    uint32_t top = 0, plane = 0;
#pragma GCC unroll 8
    for (int j = 0; j < count; j++) {
        plane |= (words[j] & EACH_BYTE((1u << low) - 1)) << j % per_plane * low;
        top |= (words[j] >> low & EACH_BYTE(1u)) << j;
        if (j % per_plane == per_plane - 1) *planes++ = plane, plane = 0;
    }
    if (bits & 1) *planes++ = top;
    return planes;
}

static void store_unit(const packer *job, int index, int row, float unit) {
    const float_kind kind = job->format->floats;
    uint8_t *to = job->out + (index * job->kernels->panel_rows + row) * float_kind_bytes(kind);
    if (kind == FLOAT_32)
        memcpy(to, &unit, sizeof unit);
    else
        memcpy(to, &(uint16_t){kind == FLOAT_16 ? half_from_float(unit) : bf16_from_float(unit)},
               2);
}

/* Returns where the row's codes go. */
static uint32_t *pack_scales(packer *job, int row, const piece *pieces) {
    const panel_format *format = job->format;
    const int units = job->columns / format->unit_span, groups = CHUNK_COLUMNS / format->group;
    for (int i = 0; i < units; i++) {
        const piece *first = &pieces[i * format->unit_span / 16];
        store_unit(job, i, row, first->unit);
        if (format->has_mins)
            store_unit(job, units + i, row,
                       first->min_unit * (format->field_bits ? 1 : first->min));
    }
    if (!format->field_bits) return job->rows[row];
    union {
        uint8_t bytes[2 * MAX_GROUPS];
        uint32_t words[MAX_GROUPS / 2];
    } fields;
    for (int g = 0; g < groups; g++) {
        fields.bytes[g] = pieces[g * format->group / 16].scale + format->field_bias;
        fields.bytes[groups + g] = pieces[g * format->group / 16].min;
    }
    return to_planes(fields.words, groups / 4 << format->has_mins, format->field_bits,
                     job->rows[row]);
}

UNPACKER void pack_codes(const packer *job, int bits, bool has_table, const piece *pieces,
                         uint32_t *planes) {
    const uint32_t offset = EACH_BYTE((uint32_t)job->format->offset);
    for (int left = job->columns; left > 0; left -= BLOCK_COLUMNS, pieces += 2) {
        uint32_t words[BLOCK_WORDS];
        memcpy(words, pieces[0].values, sizeof pieces->values);
        memcpy(words + 4, pieces[1].values, sizeof pieces->values);
        uint8_t *bytes = (uint8_t *)words;
        for (int i = 0; has_table && i < BLOCK_COLUMNS; i++) bytes[i] = job->code_of[bytes[i]];
        for (int j = 0; !has_table && j < BLOCK_WORDS; j++)
            words[j] = ((words[j] & EACH_BYTE(127u)) + offset) ^ (words[j] & EACH_BYTE(128u));
        planes = to_planes(words, BLOCK_WORDS, bits, planes);
    }
}

static void gather_blocks(packer *job, int row, const uint8_t *blocks) {
    piece pieces[CHUNK_PIECES];
    block_types[job->type].unpack(blocks, job->columns / 16, pieces);
    uint32_t *planes = pack_scales(job, row, pieces);
    switch (job->format->coding) {
#define CODING_CASE(name, bits, group, has_table) \
    case name: pack_codes(job, bits, has_table, pieces, planes); break;
        CODINGS(CODING_CASE) /* NOLINT(bugprone-branch-clone) */
    default: break;
    }
}

static void gather_q8_0(packer *job, int row, const uint8_t *block) {
    uint8_t *unit = job->out + 2 * row;
    const int unit_stride = 2 * job->kernels->panel_rows, words = job->columns / 4;
    for (int word = 0; word < words; word += BLOCK_WORDS, block += 34, unit += unit_stride) {
        memcpy(unit, block, 2);
        memcpy(&job->rows[row][word], block + 2, BLOCK_COLUMNS);
    }
}

static void pack_block_chunk(packer *job, const pack_source *source, int first) {
    const panel_format *format = job->format;
    const int rows = job->kernels->panel_rows;
    const size_t bytes = chunk_bytes(format, job->columns);
    const size_t unit_bytes = job->columns / format->unit_span * float_kind_bytes(format->floats)
                              << format->has_mins;
    const int block_bytes = block_types[job->type].bytes, weights = block_types[job->type].weights;
    const uint8_t *blocks = source->data + first / weights * block_bytes;
    if (source->rows < rows) memset(job->out, 0, unit_bytes * rows);
    for (int row = 0; row < source->rows; row++)
        (job->type == INGOT_Q8_0 ? gather_q8_0 : gather_blocks)(job, row,
                                                                blocks + row * source->row_bytes);
    job->kernels->transpose(job->rows, sizeof job->rows[0], rows, (int)(bytes - unit_bytes) / 4,
                            job->out + unit_bytes * rows, 4 * (size_t)rows,
                            job->type == INGOT_Q8_0 ? EACH_BYTE((uint32_t)format->offset) : 0);
}

static void pack_half_chunk(packer *job, const pack_source *source, int first) {
    const int rows = job->kernels->panel_rows;
    for (int row = 0; row < source->rows; row++) {
        const uint8_t *from = source->data + row * source->row_bytes;
        uint8_t *to = (uint8_t *)job->rows[row];
        if (job->type != INGOT_F8_E4M3) memcpy(to, from + 2 * first, 2 * (size_t)job->columns);
        for (int i = 0; job->type == INGOT_F8_E4M3 && i < job->columns; i++)
            memcpy(to + 2 * i, &(uint16_t){half_from_float(unpack_f8_e4m3(from[first + i]))}, 2);
    }
    uint32_t pairs[ROW_WORDS][MAX_PANEL_ROWS];
    job->kernels->transpose(job->rows, sizeof job->rows[0], rows, DIVIDE_UP(job->columns, 2), pairs,
                            sizeof pairs[0], 0);
    uint16_t *to = (uint16_t *)job->out;
    for (int column = 0; column < job->columns; column++) {
        for (int row = 0; row < rows; row += 8, to += 8) {
            const uint32_t *from = &pairs[column / 2][row];
            for (int i = 0; i < 8; i++) to[i] = (uint16_t)(from[i] >> column % 2 * 16);
        }
    }
}

void pack_panel(const cpu_kernels *kernels, const panel_format *format, const pack_source *source,
                uint8_t *panel) {
    const int rows = kernels->panel_rows;
    if (source->type == INGOT_F32) {
        if (source->rows < rows)
            memset(panel, 0, pack_panel_bytes(kernels, format, source->columns));
        kernels->transpose(source->data, source->row_bytes, source->rows, source->columns, panel,
                           4 * (size_t)rows, 0);
        return;
    }
    packer job; /* too large to clear for every panel */
    job.kernels = kernels, job.format = format, job.type = source->type, job.out = panel;
    memset(job.rows + source->rows, 0, sizeof job.rows[0] * (rows - source->rows));
    for (int code = 15; codings[format->coding].has_table && code >= 0; code--)
        job.code_of[(uint8_t)recipes[source->type].values[code]] = code;
    for (int first = 0; first < source->columns; first += CHUNK_COLUMNS) {
        job.columns = MIN_OF(CHUNK_COLUMNS, source->columns - first);
        (format->coding == CODE_FLOAT ? pack_half_chunk : pack_block_chunk)(&job, source, first);
        job.out += chunk_bytes(format, job.columns) * rows;
    }
}
