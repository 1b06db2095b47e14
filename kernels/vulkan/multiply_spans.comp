/* A product by integer dots, for a few tokens or a device without cooperative matrices.
 *
 * A thread takes whole spans of one row. The group rounds its tokens' input into shared memory,
 * 32 values to a scale, while the first weights are on their way. Group (x, y) takes tokens from
 * x × TOKENS, and the y-th run of rows. */
#version 460
#extension GL_EXT_spirv_intrinsics : require
#define MAY_BE_GENERAL
#include "product.glsl"

/* OpSDot, which older compilers know by no name. */
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [ 6018, 6019 ],
                  id = 4450) int signed_dot(uint x, uint y, spirv_literal int format);

int dot_bytes(uint x, uint y) { return signed_dot(x, y, 0); }

/* A piece of the input is 16 floats, or one or two planes of 16 bytes. */
const uint PLANES = IS_FLOAT ? 4u : ((VARIANT & PRODUCT_FINE) != 0u ? 2u : 1u);
const uint HELD_PIECES = SHARED_BYTES / (16u * PLANES + 8u);
const float FINE_STEPS = 128.0; /* of the second plane, in a step of the first */
#define IS_FINE has_flag(PRODUCT_FINE)
#define IS_SINGLE (FLAGS >> PRODUCT_TOKENS_SHIFT == 1u)

shared uvec4 held[HELD_PIECES * PLANES];
shared vec2 held_factors[HELD_PIECES]; /* the scale, and the sum of the piece or of its pair */
shared float partial_sums[TOKENS * THREADS];
shared float wave_squares[THREADS / WAVE_SIZE];

uint pack_bytes(vec4 whole_numbers) {
    uvec4 bytes = uvec4(ivec4(whole_numbers)) & 255u;
    return bytes.x | bytes.y << 8u | bytes.z << 16u | bytes.w << 24u;
}

/* Threads 2i and 2i + 1 come here together, with the two pieces that share a scale. */
void hold(uint place, vec4 x[4]) {
    if (IS_FLOAT) {
        EACH (i, 4u) held[place * PLANES + i] = floatBitsToUint(x[i]);
        return;
    }
    float top = largest_of(max(max(abs(x[0]), abs(x[1])), max(abs(x[2]), abs(x[3]))));
    top = max(top, subgroupShuffleXor(top, 1u));
    float scale = top / 127.0, inverse = top > 1e-30 ? 127.0 / top : 0.0;
    uvec4 coarse, fine;
    vec4 total = vec4(0.0), exact = vec4(0.0);
    EACH (i, 4u) {
        vec4 steps = roundEven(x[i] * inverse);
        vec4 rest = roundEven(fma(x[i], vec4(inverse), -steps) * FINE_STEPS);
        coarse[i] = pack_bytes(steps);
        fine[i] = pack_bytes(rest);
        total += IS_FINE ? steps + rest / FINE_STEPS : steps;
        exact += x[i];
    }
    /* max and the conversions drop a NaN, which must reach the result. Only bits can carry it,
     * since a driver may assume that no float is one. */
    uint fault = is_finite(dot(exact, vec4(1.0))) ? 0u : NAN_BITS;
    float sum = dot(total, vec4(scale));
    if (IS_PAIRED) sum += subgroupShuffleXor(sum, 1u);
    scale = FLOAT_FROM_BITS(FLOAT_TO_BITS(scale) | fault | subgroupShuffleXor(fault, 1u));
    held[place * PLANES] = coarse;
    if (IS_FINE) held[place * PLANES + 1u] = fine;
    held_factors[place] = vec2(IS_FINE ? scale / FINE_STEPS : scale, sum);
}

address source_of(uint entry) {
    if (MODE == BY_HEAD)
        return floats_on(row_at(a.source, entry, a.source_stride), GROUP_Z * a.depth_stride);
    return row_at(a.source, MODE == BY_TOKEN ? entry : result_row_of(entry) / a.used,
                  a.source_stride);
}

vec4[4] load_input(address row, uint index) {
    vec4 x[4];
    if (has_flag(PRODUCT_RAGGED)) {
        EACH (i, 4u) x[i] = load_four(row, 4u * index + i, a.columns);
    } else {
        address start = floats_on(row, 16u * index);
        EACH (i, 4u) x[i] = LOAD_FLOAT4(start, i);
    }
    return x;
}

/* Holds `count` spans from `first` for each entry. Returns the thread's part of the squares. */
float hold_chunk(uint first_entry, uint entries, uint first, uint count) {
    uint pieces = count * SPAN_PIECES;
    float squares = 0.0;
    ROLLED for (uint place = THREAD; place < entries * pieces; place += THREADS) {
        uint entry = IS_SINGLE ? 0u : place / pieces;
        uint index = first * SPAN_PIECES + place - entry * pieces;
        address source = source_of(first_entry + entry);
        if (MODE == BY_TOKEN) {
            source = floats_on(source, index / (row_spans() * SPAN_PIECES) * a.columns);
            index %= row_spans() * SPAN_PIECES;
        }
        vec4 x[4] = load_input(source, index);
        if (has_flag(PRODUCT_NORMED)) {
            vec4 gain[4] = load_input(a.gain, index);
            EACH (i, 4u) {
                squares += dot(x[i], x[i]);
                x[i] *= gain[i];
            }
        }
        hold(place, x);
    }
    return squares;
}

int dot_plane(int sum, piece p, uint place) {
    uvec4 x = held[place];
    EACH (i, 4u) sum += dot_bytes(p.values[i], x[i]);
    return sum;
}

/* The span, times the held pieces from `place`. */
float dot_span(uint place) {
#if IS_FLOAT
    vec4 sums = vec4(0.0);
    EACH (i, SPAN_WEIGHTS / 4u) {
        sums = fma(span_floats(i), uintBitsToFloat(held[4u * place + i]), sums);
    }
    return dot(sums, vec4(1.0));
#else
    float total = 0.0;
    int coarse = 0, fine = 0;
    EACH (i, SPAN_PIECES) {
        piece p = span_piece(i);
        coarse = dot_plane(coarse, p, (place + i) * PLANES);
        if (IS_FINE) fine = dot_plane(fine, p, (place + i) * PLANES + 1u);
        if (!IS_PAIRED || i % 2u == 1u) {
            vec2 factors = held_factors[place + i];
            int sum = IS_FINE ? coarse * int(FINE_STEPS) + fine : coarse;
            total = fma(float(sum) * (p.unit * float(p.scale)), factors.x, total);
            if (HAS_MINIMUMS) total = fma(-p.min_unit * float(p.min), factors.y, total);
            coarse = fine = 0;
        }
    }
    return total;
#endif
}

uint chosen_expert(uint token, uint rank) {
    return uint(LOAD_FLOAT(a.choices, token * a.depth_stride + rank));
}

float share_of(uint rank) {
    return LOAD_FLOAT(a.choices, GROUP_Z * a.depth_stride + a.used + rank);
}

/* Loads the slot's span `index`, and returns what its sum is to be multiplied by. */
float fetch(uint matrix, uint slot, uint index) {
    float weight = 1.0;
    if (MODE == BY_TOKEN) {
        uint rank = index / row_spans();
        index %= row_spans();
        matrix = chosen_expert(GROUP_Z, rank);
        weight = share_of(rank) * expert_scale(0u, matrix);
    }
    load_span(matrices_of(slot), first_span_of(matrix, slot) + index, slot % STRIP_ROWS);
    return weight;
}

float wave_sum(float x, uint lowest_mask) {
    UNROLL for (uint mask = 1u; mask < WAVE_SIZE; mask *= 2u) {
        if (mask >= lowest_mask) x += subgroupShuffleXor(x, mask);
    }
    return x;
}

/* Leaves the parts of each slot's sum in partial_sums, `max(slots, WAVE_SIZE)` apart. */
void sum_rows(uint matrix, uint first_entry, uint entries) {
    uint slots = 1u << a.row_shift, lanes = THREADS >> a.row_shift;
    uint slot = GROUP_Y * slots + (THREAD & (slots - 1u)), index = THREAD >> a.row_shift;
    uint spans = MODE == BY_TOKEN ? a.used * row_spans() : row_spans();
    float weight = fetch(matrix, slot, min(index, spans - 1u)), total = 0.0, squares = 0.0;
    for (uint t = 0u; !IS_SINGLE && t < entries; t++) partial_sums[t * THREADS + THREAD] = 0.0;

    ROLLED for (uint first = 0u; first < spans; first += a.chunk_spans) {
        uint count = min(a.chunk_spans, spans - first);
        if (first > 0u) barrier();
        squares += hold_chunk(first_entry, entries, first, count);
        barrier();
        ROLLED while (index < first + count) {
            uint place = (index - first) * SPAN_PIECES;
            ROLLED for (uint t = 0u; t < entries; t++) {
                float sum = dot_span(t * count * SPAN_PIECES + place);
                if (IS_SINGLE) total = fma(sum, weight, total);
                if (!IS_SINGLE) partial_sums[t * THREADS + THREAD] += sum;
                if (IS_SINGLE) break;
            }
            index += lanes;
            if (index < spans) weight = fetch(matrix, slot, index);
        }
    }
    for (uint t = 0u; t < entries; t++) {
        uint at = t * THREADS + THREAD;
        partial_sums[at] = wave_sum(IS_SINGLE ? total : partial_sums[at], slots);
    }
    if (has_flag(PRODUCT_NORMED)) {
        squares = wave_sum(squares, 1u);
        if (THREAD % WAVE_SIZE == 0u) wave_squares[THREAD / WAVE_SIZE] = squares;
    }
    barrier();
}

vec2 gather_sums(uint t, uint slot) {
    vec2 sums = vec2(0.0);
    ROLLED for (uint at = slot; at < THREADS; at += max(1u << a.row_shift, WAVE_SIZE)) {
        sums.x += partial_sums[t * THREADS + at];
        if (IS_GATED) sums.y += partial_sums[t * THREADS + at + STRIP_ROWS];
    }
    if (!has_flag(PRODUCT_NORMED)) return sums;
    float squares = 0.0;
    EACH (i, THREADS / WAVE_SIZE) squares += wave_squares[i];
    return sums * norm_factor(squares / float(a.columns) + a.epsilon);
}

float shared_biases(uint row) {
    float total = 0.0;
    for (uint rank = 0u; has_flag(PRODUCT_EXTRAS) && rank < a.used; rank++) {
        total = fma(share_of(rank), bias_of(0u, chosen_expert(GROUP_Z, rank), row), total);
    }
    return total;
}

float residual_of(uint entry, uint row) {
    bool is_there = a.residual != ABSENT && row < a.rows;
    return is_there ? LOAD_FLOAT(row_at(a.residual, entry, a.residual_stride), row) : 0.0;
}

void multiply(uint matrix, uint first_entry, uint entries) {
    uint shift = a.row_shift - (IS_GATED ? 1u : 0u), rows = 1u << shift;
    /* Asked for now, so that it has come by the end. */
    float residual =
        IS_SINGLE && THREAD < rows ? residual_of(first_entry, GROUP_Y * rows + THREAD) : 0.0;
    sum_rows(matrix, first_entry, entries);
    ROLLED for (uint i = THREAD; i < entries * rows; i += THREADS) {
        uint t = i >> shift, row = GROUP_Y * rows + (i & (rows - 1u));
        if (row >= a.rows) continue;
        uint result_row = result_row_of(first_entry + t);
        vec2 sums = gather_sums(t, slot_of_row(i & (rows - 1u)));
        float y =
            MODE == BY_TOKEN ? sums.x + shared_biases(row) : finish(sums, matrix, row, result_row);
        if (!IS_SINGLE) residual = residual_of(result_row, row);
        STORE_FLOAT(result_at(a.result, result_row), row, y + residual);
    }
}

void main() {
    uint matrix = GROUP_Z, first = GROUP_X * TOKENS, count = 0u;
    if (IS_SINGLE) {
        /* There is always a first token, which thus need not wait for the count. */
        first = MODE == BY_HEAD ? 0u : GROUP_Z;
        uint token = MODE == BY_PAIR ? first / a.used : first;
        if (token > 0u && token >= LOAD_UINT(a.row_count, 0u)) return;
        if (MODE == BY_PAIR) matrix = chosen_expert(token, first % a.used);
    } else {
        count = entry_count();
    }
    for (; IS_SINGLE || first < count; first += EXTRAS.token_groups * TOKENS) {
        multiply(matrix, first, IS_SINGLE ? 1u : min(TOKENS, count - first));
        if (IS_SINGLE) break;
        barrier();
    }
}
