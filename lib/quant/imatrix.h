/* Importance matrices: building one, and looking in it. */
#ifndef INGOT_QUANT_IMATRIX_H
#define INGOT_QUANT_IMATRIX_H

#include "ingot/quantize.h"

typedef struct {
    char *name;                 /* of the weight tensor */
    size_t width, matrix_count; /* the older format holds all experts as one wide matrix */
    float *means;               /* [matrix_count][width]; zeros for a matrix never used */
    float *counts;              /* of inputs, for each matrix */
} imatrix_entry;

struct ingot_importance {
    char *path;    /* NULL unless it was read from a file */
    char *dataset; /* the calibration text's name; may be NULL */
    uint32_t chunk_count, chunk_size;
    imatrix_entry *entries;
    size_t count, capacity;
};

/* To build one: start from zeroed memory, add the entries, and sort them. */

/* `sums` are [matrix_count][width] floats, each a column's squared inputs added up. They need not
 * be aligned, nor need the `matrix_count` floats of `counts`. */
bool imatrix_add(ingot_importance *importance, ingot_text name, size_t width, size_t matrix_count,
                 const void *sums, const void *counts, ingot_error *error);
bool imatrix_set_dataset(ingot_importance *importance, ingot_text name, ingot_error *error);
/* Fails if there are no entries, or two with one name. */
bool imatrix_sort(ingot_importance *importance, ingot_error *error);

const imatrix_entry *imatrix_find(const ingot_importance *importance, ingot_text name);

#endif
