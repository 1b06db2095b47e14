/* Matrices in panels. */
#ifndef INGOT_CPU_MATRIX_H
#define INGOT_CPU_MATRIX_H

#include "cpu/cpu.h"
#include "cpu/place.h"

typedef enum {
    MATRIX_PACKED,
    MATRIX_DEFERRED, /* read from the file until matrix_settle */
    MATRIX_UNPACKED  /* always read from the file: memory has no room for a copy */
} matrix_state;

struct cpu_matrix {
    weight source;
    panel_format format;
    int panels; /* in each stacked matrix */
    size_t panel_bytes;
    matrix_state state;
    matrix_slab *slab;
    panel_series packed;
    cpu_matrix *earlier; /* in the device's list */
};

cpu_matrix *matrix_load(cpu_device *cpu, const weight *source, ingot_error *error);
void matrix_free(cpu_device *cpu, cpu_matrix *matrix);

/* Maps a vector's pages now. A first read during a step would map copied matrices' pages too. */
void matrix_map_vector(const cpu_device *cpu, const weight *vector);

/* Packs a deferred matrix. */
void matrix_settle(cpu_device *cpu, cpu_matrix *matrix);

/* Packs one panel from the file into `spare`, which has room for `panel_bytes`. */
panel_place matrix_pack_panel(const cpu_kernels *kernels, const cpu_matrix *matrix, int stack,
                              int panel, uint8_t *spare);

/* A panel of stacked matrix `stack`: in place, or else packed now into `spare`. */
static inline panel_place matrix_panel(const cpu_kernels *kernels, const cpu_matrix *matrix,
                                       int stack, int panel, uint8_t *spare) {
    if (matrix->state != MATRIX_PACKED)
        return matrix_pack_panel(kernels, matrix, stack, panel, spare);
    return place_panel(&matrix->packed, (size_t)stack * matrix->panels + panel);
}

#endif
