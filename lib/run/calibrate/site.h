/* A site is a place in the graph where matrices share an input, and so a covariance. */
#ifndef INGOT_RUN_CALIBRATE_SITE_H
#define INGOT_RUN_CALIBRATE_SITE_H

#include "quant/feedback/feedback.h"
#include "run/calibrate/sweep.h"

enum { OP_MAX_SITES = 2 };

typedef struct {
    const op *node;
    bool is_hidden; /* the experts' down matrices, whose input the op itself makes */
    int width, stacked;
    quant_drift drift; /* what a calibration follows there */
    ingot_planned_tensor *tensors[OP_MAX_PARTS];
    int tensor_count;
} site;

/* Whether a planned tensor's weights are to be rounded to blocks. */
bool tensor_is_rounded(const ingot_planned_tensor *tensor);

/* Lists an op's sites in the order of their use, with those tensors that are to be rounded and that
 * the site uses whole. Returns how many have any. */
int sites_of(const ingot_quantize_plan *plan, const op *node, site sites[OP_MAX_SITES]);

/* By tensor: whether it is at any site. Release with free(). */
bool *sites_find_tensors(const ingot_quantize_plan *plan, const ingot_model *model,
                         ingot_error *error);

/* Two sweeps that have reached a site. The original has run its op. The quantized one has too,
 * where the site is hidden or follows the outputs. With none, there is no drift. */
typedef struct {
    const sweep *original, *quantized;
    ingot_chunks chunks;
} site_sample;

/* The metric for one of the stacked matrices. On failure, free it all the same. */
bool site_measure(const site *place, int matrix, site_sample sample, unsigned runs,
                  quant_metric *metric, ingot_error *error);

/* One of a tensor's stacked matrices, to be encoded at its place in `encoded`. */
quant_matrix tensor_matrix(const ingot_planned_tensor *tensor, int matrix, uint8_t *encoded);

/* Room for all of a tensor in its planned type. */
uint8_t *tensor_new_bytes(const ingot_planned_tensor *tensor, ingot_error *error);

/* Sets `encoded`, with no feedback. */
bool tensor_encode_plainly(ingot_planned_tensor *tensor, thread_pool *pool, ingot_error *error);

#endif
