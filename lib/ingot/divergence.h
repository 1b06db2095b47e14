/* Comparing two models' predictions, and llama.cpp's file of them. All logits must be finite. */
#ifndef INGOT_DIVERGENCE_H
#define INGOT_DIVERGENCE_H

#include "ingot/base.h"

/* One row of logits, as a distribution over the vocabulary. */
typedef struct {
    const float *logits;
    int count;
    int32_t top;    /* the likeliest token; the lower id wins a tie */
    double log_sum; /* a token's log-probability is its logit minus this */
    float floor;    /* log-probabilities at or below this count as impossible in a base */
} ingot_distribution;

ingot_distribution ingot_distribution_of(const float *logits, int count);

/* The Kullback-Leibler divergence of `other` from `base`, in nats: exactly 0 for equal rows, and
 * otherwise good to about 1e-7. The counts must be equal. */
double ingot_divergence(const ingot_distribution *base, const ingot_distribution *other);

/* A --kl-divergence-base file is this header, chunks × context 32-bit ids, and then a row for each
 * scored position. */
enum { INGOT_LOGITS_HEADER_SIZE = 20 };

typedef struct {
    int32_t context, vocabulary, chunks;
} ingot_logits_header;

void ingot_logits_header_write(const ingot_logits_header *header,
                               uint8_t bytes[INGOT_LOGITS_HEADER_SIZE]);
/* `start` is the opening of a file of `file_size` bytes, which must be what the header implies. */
bool ingot_logits_header_read(ingot_text start, uint64_t file_size, ingot_logits_header *header,
                              ingot_error *error);

size_t ingot_logits_row_size(const ingot_logits_header *header);
uint64_t ingot_logits_row_count(const ingot_logits_header *header);
/* The offset of the row after the last is the file's size. */
uint64_t ingot_logits_row_offset(const ingot_logits_header *header, uint64_t row);

void ingot_logits_row_write(const ingot_distribution *distribution, uint8_t *row);
/* `logits` receives the `count` values that `distribution` points to. */
bool ingot_logits_row_read(const uint8_t *row, int count, float *logits,
                           ingot_distribution *distribution, ingot_error *error);

#endif
