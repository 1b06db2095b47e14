/* The resident memory that one of several loaded models would need in a process of its own. */
#ifndef INGOT_CMD_BENCH_FOOTPRINT_H
#define INGOT_CMD_BENCH_FOOTPRINT_H

#include <stdint.h>

typedef struct {
    int64_t held, peak; /* bytes */
    int64_t before;     /* the whole process, at footprint_begin */
} footprint;

/* What the process holds now. */
footprint footprint_start(void);

/* What the process gains or frees between these two is put down to `self`. */
void footprint_begin(footprint *self);
void footprint_end(footprint *self);

#endif
