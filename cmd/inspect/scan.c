#include "inspect/scan.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "common/cli.h"

/* Both are whole blocks of every type. */
enum { STRIP_WEIGHTS = 1 << 11, PIECE_WEIGHTS = 1 << 18 };

typedef struct {
    const ingot_gguf_tensor *tensor, *other;
    scan_result *pieces;
} scan;

bool scan_can_read(const ingot_gguf_tensor *tensor) {
    return tensor->data && ingot_type_describe(tensor->type)->can_decode;
}

static void read_strip(const ingot_gguf_tensor *tensor, size_t first, size_t count,
                       float *weights) {
    const char *blocks = (const char *)tensor->data + ingot_type_bytes(tensor->type, first);
    ingot_dequantize(tensor->type, blocks, weights, count);
}

static void scan_piece(void *context, size_t piece, int thread) {
    (void)thread;
    const scan *job = context;
    const size_t end = MIN_OF((piece + 1) * PIECE_WEIGHTS, ingot_gguf_weight_count(job->tensor));
    scan_result result = {0};
    for (size_t first = piece * PIECE_WEIGHTS; first < end; first += STRIP_WEIGHTS) {
        const size_t count = MIN_OF(end - first, STRIP_WEIGHTS);
        float weights[STRIP_WEIGHTS], others[STRIP_WEIGHTS];
        read_strip(job->tensor, first, count, weights);
        for (size_t i = 0; i < count; i++) result.not_finite += !isfinite(weights[i]);
        if (!job->other) continue;
        read_strip(job->other, first, count, others);
        for (size_t i = 0; i < count; i++) {
            const double error = fabs((double)weights[i] - others[i]);
            result.squares += (double)others[i] * others[i];
            result.error_squares += error * error;
            result.largest_error = MAX_OF(error, result.largest_error);
        }
    }
    job->pieces[piece] = result;
}

scan_result scan_tensor(thread_pool *pool, const ingot_gguf_tensor *tensor,
                        const ingot_gguf_tensor *other) {
    const size_t count = DIVIDE_UP(ingot_gguf_weight_count(tensor), PIECE_WEIGHTS);
    scan job = {tensor, other, cli_allocate(count, sizeof(scan_result))};
    threads_for_each(pool, count, scan_piece, &job);
    scan_result total = {0};
    for (const scan_result *piece = job.pieces; piece < job.pieces + count; piece++) {
        total.not_finite += piece->not_finite;
        total.squares += piece->squares;
        total.error_squares += piece->error_squares;
        total.largest_error = MAX_OF(total.largest_error, piece->largest_error);
    }
    free(job.pieces);
    return total;
}
