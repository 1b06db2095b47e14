/* Tensor types: their sizes, and conversion to and from floats. */
#ifndef INGOT_QUANT_H
#define INGOT_QUANT_H

#include "ingot/base.h"

/* The values are GGUF's. */
typedef enum {
    INGOT_F32 = 0,
    INGOT_F16 = 1,
    INGOT_Q4_0 = 2,
    INGOT_Q4_1 = 3,
    INGOT_Q5_0 = 6,
    INGOT_Q5_1 = 7,
    INGOT_Q8_0 = 8,
    INGOT_Q2_K = 10,
    INGOT_Q3_K = 11,
    INGOT_Q4_K = 12,
    INGOT_Q5_K = 13,
    INGOT_Q6_K = 14,
    INGOT_IQ2_XXS = 16,
    INGOT_IQ2_XS = 17,
    INGOT_IQ3_XXS = 18,
    INGOT_IQ1_S = 19,
    INGOT_IQ4_NL = 20,
    INGOT_IQ3_S = 21,
    INGOT_IQ2_S = 22,
    INGOT_IQ4_XS = 23,
    INGOT_I8 = 24,
    INGOT_I16 = 25,
    INGOT_I32 = 26,
    INGOT_I64 = 27,
    INGOT_F64 = 28,
    INGOT_IQ1_M = 29,
    INGOT_BF16 = 30,
    INGOT_TQ1_0 = 34,
    INGOT_TQ2_0 = 35,
    INGOT_MXFP4 = 39,
    INGOT_NVFP4 = 40,
    INGOT_Q1_0 = 41,
    INGOT_Q2_0 = 42,
    INGOT_F8_E4M3 = 43,
    INGOT_TYPE_LIMIT
} ingot_type;

typedef struct {
    const char *name; /* "Q4_K" */
    int block_weights, block_bytes;
    bool can_decode, can_encode;
} ingot_type_info;

/* NULL for an id that this release does not know. */
const ingot_type_info *ingot_type_describe(uint32_t type);

/* Ignores case. */
bool ingot_type_find(const char *name, ingot_type *type);

/* Here and below, `count` is a whole number of blocks. */
size_t ingot_type_bytes(ingot_type type, size_t count);

void ingot_dequantize(ingot_type type, const void *blocks, float *weights, size_t count);

/* `weights` are finite. `importance` is NULL or holds one non-negative factor for each weight. */
void ingot_quantize(ingot_type type, const float *weights, const float *importance, void *blocks,
                    size_t count);

#endif
