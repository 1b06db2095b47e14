/* Matrices in panels. */
#ifndef INGOT_CPU_MATRIX_H
#define INGOT_CPU_MATRIX_H

#include "cpu/cpu.h"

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
    uint8_t *packed;
    cpu_matrix *earlier; /* in the device's list */
};

cpu_matrix *matrix_load(cpu_device *cpu, const weight *source, ingot_error *error);
void matrix_free(cpu_device *cpu, cpu_matrix *matrix);

/* Maps a vector's pages now. A first read during a step would map copied matrices' pages too. */
void matrix_map_vector(const cpu_device *cpu, const weight *vector);

/* Packs a deferred matrix. */
void matrix_settle(cpu_device *cpu, cpu_matrix *matrix);

/* A panel of stacked matrix `stack`: in place, or else packed now into `spare`. */
panel_place matrix_panel(const cpu_kernels *kernels, const cpu_matrix *matrix, int stack, int panel,
                         uint8_t *spare);

#endif
