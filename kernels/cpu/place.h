/* Where panels lie in memory, split or not. See panel.h. */
#ifndef INGOT_KERNELS_CPU_PLACE_H
#define INGOT_KERNELS_CPU_PLACE_H

#include "cpu/kernels.h"

/* The memory that `count` panels take together. */
size_t place_bytes(const cpu_kernels *kernels, const panel_format *format, int columns,
                   size_t count);

/* Panels that share memory, and the bytes from one to the next. */
typedef struct {
    panel_place first;
    size_t head_step, code_step;
} panel_series;

panel_series place_series(const cpu_kernels *kernels, const panel_format *format, int columns,
                          uint8_t *memory, size_t count);

static inline panel_place place_panel(const panel_series *series, size_t index) {
    return (panel_place){series->first.head + index * series->head_step,
                         series->first.codes + index * series->code_step,
                         series->first.stream_bytes};
}

/* Holds any chunk in one piece. */
typedef struct {
    _Alignas(64) uint8_t bytes[MAX_PANEL_ROWS * CHUNK_COLUMNS * sizeof(float)];
} chunk_room;

/* Where a panel's next chunk is in one piece: the place to write it, before place_write. */
static inline uint8_t *place_whole(const panel_place *panel, chunk_room *room) {
    return panel->stream_bytes ? room->bytes : panel->head;
}

/* Completes the writing of a chunk, and moves `panel` past it. */
void place_write(const cpu_kernels *kernels, const panel_format *format, int columns,
                 chunk_room *room, panel_place *panel);

/* One row of a panel, exactly as the file's row decodes. Not for CODE_SHORT. */
void place_read_row(const cpu_kernels *kernels, const panel_format *format, panel_place panel,
                    int columns, int row, float *out);

#endif
