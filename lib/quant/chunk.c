#include "quant/chunk.h"

#include <float.h>
#include <math.h>

#include "base/error.h"
#include "base/half.h"
#include "base/memory.h"
#include "quant/vector.h"

/* The index of the first weight that is NaN or beyond `limit`, or else `count`. */
VECTORISED static size_t find_bad_weight(const float *weights, size_t count, float limit) {
    int any = 0;
    for (size_t i = 0; i < count; i++) any |= !(fabsf(weights[i]) <= limit);
    size_t index = any ? 0 : count;
    while (index < count && fabsf(weights[index]) <= limit) index++;
    return index;
}

/* Both arrays are padded with zeros to whole vectors. */
VECTORISED static void add_squares(const float *weights, const float *decoded, size_t count,
                                   quant_tally *tally) {
    double source[LANES] = {0}, error[LANES] = {0};
    for (size_t i = 0; i < count; i += LANES) {
        FOR_LANES(lane) {
            double weight = weights[i + lane], change = weights[i + lane] - decoded[i + lane];
            source[lane] += weight * weight;
            error[lane] += change * change;
        }
    }
    for (int lane = 0; lane < LANES; lane++) {
        tally->source_squares += source[lane];
        tally->error_squares += error[lane];
    }
}

static void gather_importance(const ingot_planned_tensor *tensor, size_t start, size_t count,
                              float *importance) {
    size_t width = (size_t)tensor->source->shape[0], rows = (size_t)tensor->source->shape[1];
    for (size_t done = 0, run; done < count; done += run) {
        size_t row = (start + done) / width, column = (start + done) % width;
        run = MIN_OF(width - column, count - done);
        memcpy(importance + done, tensor->importance + row / rows * width + column,
               run * sizeof(float));
    }
}

/* Most types' scales are F16, so one limit serves them all. */
static float largest_weight(const ingot_planned_tensor *tensor) {
    if (tensor->type == tensor->source->type || tensor->type == INGOT_F32) return FLT_MAX;
    return tensor->type == INGOT_BF16 ? bf16_to_float(0x7f7f) : HALF_LARGEST;
}

static bool read_weights(const ingot_planned_tensor *tensor, size_t start, size_t count,
                         float *weights, quant_tally *tally) {
    ingot_type type = tensor->source->type;
    ingot_dequantize(type, (const uint8_t *)tensor->source->data + ingot_type_bytes(type, start),
                     weights, count);
    size_t bad = find_bad_weight(weights, count, largest_weight(tensor));
    if (bad == count) return true;
    *tally =
        (quant_tally){.has_bad_weight = true, .bad_weight = weights[bad], .bad_index = start + bad};
    return false;
}

void quant_encode_chunk(const ingot_planned_tensor *tensor, size_t start, size_t count,
                        uint8_t *output, quant_tally *tally) {
    ingot_type from = tensor->source->type, to = tensor->type;
    const uint8_t *source = (const uint8_t *)tensor->source->data + ingot_type_bytes(from, start);
    _Alignas(64) float weights[QUANT_CHUNK], scratch[QUANT_CHUNK];
    if (!read_weights(tensor, start, count, weights, tally)) return;
    if (tensor->encoded) {
        memcpy(output, (const uint8_t *)tensor->encoded + ingot_type_bytes(to, start),
               ingot_type_bytes(to, count));
    } else if (to == from) {
        memcpy(output, source, ingot_type_bytes(to, count));
        return;
    } else {
        if (tensor->importance) gather_importance(tensor, start, count, scratch);
        ingot_quantize(to, weights, tensor->importance ? scratch : NULL, output, count);
    }
    ingot_dequantize(to, output, scratch, count);
    for (size_t i = count; i % LANES != 0; i++) weights[i] = scratch[i] = 0;
    add_squares(weights, scratch, count, tally);
}

bool quant_fail_on_weight(const ingot_planned_tensor *tensor, const quant_tally *tally,
                          ingot_error *error) {
    const ingot_gguf_tensor *source = tensor->source;
    size_t row = tally->bad_index / (size_t)source->shape[0],
           column = tally->bad_index % (size_t)source->shape[0];
    if (!isfinite(tally->bad_weight))
        return FAIL(error, "%.*s holds %s, at row %zu, column %zu", TEXT_ARGS(source->name),
                    isnan(tally->bad_weight) ? "NaN" : "an infinity", row, column);
    return FAIL(error,
                "%.*s holds %g, at row %zu, column %zu, which is too large for %s; keep it as F32 "
                "with --tensor-type",
                TEXT_ARGS(source->name), (double)tally->bad_weight, row, column,
                ingot_type_describe(tensor->type)->name);
}

bool quant_check_weights(const ingot_quantize_plan *plan, ingot_error *error) {
    for (const ingot_planned_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->count;
         tensor++) {
        if (!ingot_type_describe(tensor->source->type)->can_decode) continue;
        size_t count = ingot_gguf_weight_count(tensor->source);
        for (size_t start = 0; start < count; start += QUANT_CHUNK) {
            float weights[QUANT_CHUNK];
            quant_tally tally;
            if (!read_weights(tensor, start, MIN_OF((size_t)QUANT_CHUNK, count - start), weights,
                              &tally))
                return quant_fail_on_weight(tensor, &tally, error);
        }
    }
    return true;
}
