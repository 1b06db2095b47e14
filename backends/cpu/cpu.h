/* The CPU backend. Every thread walks a plan's ops in step with the others. An op is one or more
 * stages, each a number of items that the threads share out, with a barrier after it. */
#ifndef INGOT_CPU_H
#define INGOT_CPU_H

#include <stdalign.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "base/threads.h"
#include "cpu/kernels.h"
#include "ref/ref.h"

enum { ANGLE_TABLES = 2 };
enum { ITEMS_PER_THREAD = 4 }; /* that a stage aims for, so that threads finish together */

/* How many of one thread's items have been taken, in even and in odd stages. Apart, the next
 * stage's count stays in its owner's cache while others look at the present one. */
typedef struct {
    struct {
        alignas(128) atomic_int taken;
    } stages[2];
} item_counter;

/* Memory that consecutive matrices share, so that small ones lie in huge pages too. */
typedef struct {
    device_buffer *buffer;
    size_t used;
    int matrices;
} matrix_slab;

typedef struct cpu_matrix cpu_matrix;

typedef struct {
    device base;
    const cpu_kernels *kernels;
    thread_pool *pool;
    item_counter *counters; /* one for each thread */
    /* Scratch for all plans: `shared_bytes`, and then `own_bytes` for each thread. */
    device_buffer *scratch;
    size_t shared_bytes, own_bytes;
    size_t packed_bytes, deferred_bytes; /* of matrices */
    matrix_slab *slab;                   /* the last one, or NULL */
    cpu_matrix *matrices;                /* the last of those that have room for a copy */
    bool lacks_room;                     /* for the copy of some matrix */
    bool has_run;
} cpu_device;

typedef struct {
    uint8_t *base;
    size_t used;
} arena;

/* One thread's view of a run. */
typedef struct {
    ref_context ref; /* the program and the current op's rows, as ref_row takes them */
    const cpu_kernels *kernels;
    const cpu_device *device;
    int thread, threads;
    int stage, victim;  /* victim: how many threads away the next item comes from */
    arena shared, own;  /* both start empty for each op */
    const weight *tied; /* a matrix with the same bytes as the embeddings, or NULL */
    const float *table; /* the op's, from cpu_column_table */
    float *angles[ANGLE_TABLES];
    const rope_spec *angles_of[ANGLE_TABLES];
    /* A plan finds how much scratch it needs by calling each op with this set and the most rows
     * that it can have. The op takes its memory, gets NULL, and returns. */
    bool is_sizing;
} cpu_worker;

static inline void *arena_take(arena *from, size_t count, size_t size) {
    size_t start = from->used;
    from->used += ROUND_UP(count * size, 128);
    return from->base ? from->base + start : NULL;
}

/* Gives this thread up to `most` more of the stage's `count` items, from `item` to `last`, and
 * fewer as its share runs out. A stage has one such loop at most. */
bool cpu_next_items(cpu_worker *worker, int count, int most, int *item, int *last);

static inline bool cpu_next_item(cpu_worker *worker, int count, int *item) {
    int last;
    return cpu_next_items(worker, count, 1, item, &last);
}

/* Waits for all threads. Ops call it between their stages, not after the last. */
void cpu_end_stage(cpu_worker *worker);

static inline size_t cpu_row_stride(const cpu_worker *worker, operand columns) {
    return (size_t)worker->ref.work->values[columns.value].width;
}

static inline float *cpu_optional_row(const cpu_worker *worker, operand columns, int row) {
    return columns.value ? ref_row(&worker->ref, columns, row) : NULL;
}

/* For short pieces of rows, which the processor cannot foresee. */
static inline void cpu_fetch(const float *first, int count) {
    for (int at = 0; at < count; at += 16) __builtin_prefetch(first + at);
}

typedef void cpu_op(cpu_worker *worker, const op *node);
cpu_op cpu_embed, cpu_select, cpu_norm, cpu_map, cpu_route, cpu_pick;
cpu_op cpu_matmul, cpu_experts;
cpu_op cpu_rope_store, cpu_attend;
cpu_op cpu_conv, cpu_delta, cpu_scan;

/* The weight that an op reads transposed, as worker.table; or NULL. */
const weight *cpu_column_table(const op *node);

/* These are `backend`'s functions of the same names. */
device_buffer *cpu_allocate(device *self, size_t size, ingot_error *error);
void *cpu_prepare(device *self, const program *work, ingot_error *error);
void cpu_free_plan(device *self, void *plan);
bool cpu_run(device *self, void *plan, ingot_error *error);

#endif
