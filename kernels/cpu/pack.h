/* From a file's rows to panels. Every weight keeps its exact value, except in CODE_SHORT. */
#ifndef INGOT_KERNELS_CPU_PACK_H
#define INGOT_KERNELS_CPU_PACK_H

#include "cpu/place.h"

/* False for a type that has no panels. Floats narrower than F32 become shorts where those are
 * faster, unless `is_exact`. */
bool pack_format(const cpu_kernels *kernels, ingot_type type, bool is_exact, panel_format *format);

/* Whether packing costs little more than reading the bytes. */
bool pack_is_cheap(ingot_type type);

typedef struct {
    ingot_type type;
    const uint8_t *data;
    size_t row_bytes;
    int rows, columns; /* rows <= panel_rows; the panel's other rows are zero */
} pack_source;

void pack_panel(const cpu_kernels *kernels, const panel_format *format, const pack_source *source,
                panel_place panel);

#endif
