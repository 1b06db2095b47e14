/* A product by cooperative matrices, of an input that round_to_halves has made.
 *
 * Group (x, y) takes TOKENS tokens from x × TOKENS, and THREADS rows. Each thread keeps a span of
 * its row in registers, and expands TILE_DEPTH weights of it into shared memory for every step. */
#version 460
#include "matrices.glsl"
#include "product.glsl"

/* A wave takes half of the tokens, and the rows of two waves' threads. */
const uint WAVE_SLOTS = 2u * WAVE_SIZE, WAVE_TOKENS = TOKENS / 2u;
const uint ACROSS = WAVE_SLOTS / MATRIX_SIDE, DOWN = WAVE_TOKENS / MATRIX_SIDE;

/* These count the uvec4s of `tiles`. A buffer holds the weights and then the input. */
const uint PITCH = TILE_ROW_BYTES / 16u, STEP_FOURS = TILE_DEPTH / 8u;
const uint BUFFER_SIZE = (THREADS + TOKENS) * PITCH, SUM_PITCH = WAVE_SLOTS / 4u + 1u;
const bool HAS_TWO_BUFFERS = (VARIANT & PRODUCT_TWO_BUFFERS) != 0u;
const uint INPUT_LOADS = (TOKENS * STEP_FOURS + THREADS - 1u) / THREADS;

shared uvec4 tiles[SHARED_BYTES / 16u];
shared uint result_rows[TOKENS];
shared float input_scales[TOKENS];

sum_matrix sums[DOWN][ACROSS];

/* Two of the word's signed bytes, the first and the third. A byte set in the fraction of an F16
 * whose last place is 1 needs no conversion. */
uint expand_pair(uint word, f16vec2 scale, f16vec2 offset) {
    precise f16vec2 values = unpackFloat2x16((word & 0x00ff00ffu) ^ 0x64806480u) - 1152.0hf;
    return packFloat2x16(HAS_MINIMUMS ? fma(values, scale, offset) : values * scale);
}

/* Every four weights go in the order 0, 2, 1, 3, as the input does. */
void expand_piece(uint index, uint place) {
    uvec2 halves[4];
#if TYPE == 1 /* F16 */
    EACH (i, 4u) {
        uint low = span[8u * index + 2u * i], high = span[8u * index + 2u * i + 1u];
        halves[i] = uvec2((low & 0xffffu) | high << 16u, low >> 16u | (high & 0xffff0000u));
    }
#elif IS_FLOAT
    EACH (i, 4u) {
        f16vec4 four = f16vec4(span_floats(4u * index + i));
        halves[i] = uvec2(packFloat2x16(four.xz), packFloat2x16(four.yw));
    }
#else
    piece p = span_piece(index);
    f16vec2 scale = f16vec2(p.unit * float(p.scale)), offset = f16vec2(-p.min_unit * float(p.min));
    EACH (i, 4u) {
        halves[i] = uvec2(expand_pair(p.values[i], scale, offset),
                          expand_pair(p.values[i] >> 8u, scale, offset));
    }
#endif
    tiles[place] = uvec4(halves[0], halves[1]);
    tiles[place + 1u] = uvec4(halves[2], halves[3]);
}

uint wave_slot() { return gl_SubgroupID / 2u * WAVE_SLOTS; }
uint wave_token() { return gl_SubgroupID % 2u * WAVE_TOKENS; }

void multiply_step(uint start) {
    uint weights_at = start + wave_slot() * PITCH,
         input_at = start + (THREADS + wave_token()) * PITCH;
    EACH (k, TILE_DEPTH / MATRIX_SIDE) {
        uint depth = k * MATRIX_SIDE / 8u;
        right_matrix weights[ACROSS];
        EACH (j, ACROSS) {
            coopMatLoadNV(weights[j], tiles, weights_at + j * MATRIX_SIDE * PITCH + depth, PITCH,
                        BY_COLUMNS);
        }
        EACH (i, DOWN) {
            left_matrix x;
            coopMatLoadNV(x, tiles, input_at + i * MATRIX_SIDE * PITCH + depth, PITCH, BY_ROWS);
            EACH (j, ACROSS) sums[i][j] = coopMatMulAddNV(x, weights[j], sums[i][j]);
        }
    }
}

uint source_row_of(uint result_row) {
    if (MODE == BY_HEAD) return result_row * a.used + GROUP_Z;
    return MODE == BY_EXPERT ? result_row / a.used : result_row;
}

void sum_tile(uint matrix) {
    uint first = MODE == BY_SPLIT ? GROUP_Z * row_spans() / a.used : 0u;
    uint end = MODE == BY_SPLIT ? (GROUP_Z + 1u) * row_spans() / a.used : row_spans();
    uint slot = GROUP_Y * THREADS + THREAD, first_span = first_span_of(matrix, slot);
    const uint SPAN_STEPS = SPAN_WEIGHTS / TILE_DEPTH;

    /* The input for the next step. After the last, this reads a little past the row's end. */
    uvec4 next[INPUT_LOADS];
    address sources[INPUT_LOADS];
    EACH (i, INPUT_LOADS) {
        uint token = (i * THREADS + THREAD) / STEP_FOURS % TOKENS;
        address row = bytes_on(a.source, source_row_of(result_rows[token]), 2u * a.source_stride);
        sources[i] = row + (2u * first * SPAN_WEIGHTS + 16u * (THREAD % STEP_FOURS));
        next[i] = LOAD_UINT4(sources[i], 0u);
    }
    load_span(matrices_of(slot), first_span + first, slot % STRIP_ROWS);
    EACH (i, DOWN)
        EACH (j, ACROSS) sums[i][j] = sum_matrix(0.0);

    for (uint index = first; index < end; index++) {
        EACH (step, SPAN_STEPS) {
            uint start = HAS_TWO_BUFFERS ? (index * SPAN_STEPS + step) % 2u * BUFFER_SIZE : 0u;
            EACH (i, 2u) expand_piece(2u * step + i, start + THREAD * PITCH + 2u * i);
            EACH (i, INPUT_LOADS) {
                uint token = (i * THREADS + THREAD) / STEP_FOURS;
                if (TOKENS * STEP_FOURS >= THREADS || token < TOKENS) {
                    tiles[start + (THREADS + token) * PITCH + THREAD % STEP_FOURS] = next[i];
                }
                next[i] = LOAD_UINT4(sources[i], (step + 1u) * STEP_FOURS);
            }
            if (step == SPAN_STEPS - 1u) {
                load_span(matrices_of(slot), first_span + min(index + 1u, end - 1u),
                          slot % STRIP_ROWS);
            }
            barrier();
            multiply_step(start);
            if (!HAS_TWO_BUFFERS) barrier();
        }
        EACH (i, INPUT_LOADS) sources[i] += 2u * SPAN_WEIGHTS;
    }
}

/* Writes MATRIX_SIDE tokens of the wave's sums, which lie in `tiles` from `start`. */
void write_sums(uint matrix, uint start, uint first_token, uint entries) {
    const uint ROW_FOURS = WAVE_SLOTS / (IS_GATED ? 8u : 4u),
               TOKENS_AT_ONCE = WAVE_SIZE / ROW_FOURS;
    const uint ROUNDS = MATRIX_SIDE / TOKENS_AT_ONCE;
    uint lane = gl_SubgroupInvocationID, slot = slot_of_row(4u * (lane % ROW_FOURS));
    uint row = row_of_slot(GROUP_Y * THREADS + wave_slot() + slot);
    vec4 residuals[ROUNDS];
    EACH (i, ROUNDS) {
        uint token = first_token + i * TOKENS_AT_ONCE + lane / ROW_FOURS;
        address residual = row_at(a.residual, result_rows[token], a.residual_stride);
        residuals[i] = a.residual != ABSENT ? load_four(residual, row / 4u, a.rows) : vec4(0.0);
    }
    EACH (i, ROUNDS) {
        uint line = i * TOKENS_AT_ONCE + lane / ROW_FOURS, token = first_token + line;
        uint at = start + line * SUM_PITCH + slot / 4u, result_row = result_rows[token];
        vec4 y = uintBitsToFloat(tiles[at]) * input_scales[token];
        vec4 up = IS_GATED ? uintBitsToFloat(tiles[at + STRIP_ROWS / 4u]) * input_scales[token] : y;
        if (token < entries) {
            EACH (j, 4u)
                y[j] = finish(vec2(y[j], up[j]), matrix, min(row + j, a.rows - 1u), result_row);
            store_four(result_at(a.result, result_row), row / 4u, a.rows, y + residuals[i]);
        }
    }
}

void main() {
    uint count = entry_count(), matrix = MODE == BY_SPLIT ? 0u : GROUP_Z;
    for (uint first = GROUP_X * TOKENS; first < count; first += EXTRAS.token_groups * TOKENS) {
        /* Tokens past the last repeat it. */
        for (uint token = THREAD; token < TOKENS; token += THREADS) {
            result_rows[token] = result_row_of(min(first + token, count - 1u));
            input_scales[token] = LOAD_FLOAT(a.gain, source_row_of(result_rows[token]));
        }
        barrier();
        sum_tile(matrix);
        barrier();
        uint start = gl_SubgroupID * MATRIX_SIDE * SUM_PITCH;
        ROLLED for (uint part = 0u; part < DOWN; part++) {
            EACH (i, DOWN) {
                if (i != part) continue;
                EACH (j, ACROSS)
                    coopMatStoreNV(sums[i][j], tiles, start + j * MATRIX_SIDE / 4u, SUM_PITCH,
                                 BY_ROWS);
            }
            subgroupBarrier();
            write_sums(matrix, start, wave_token() + part * MATRIX_SIDE, count - first);
            subgroupBarrier();
        }
        barrier();
    }
}
