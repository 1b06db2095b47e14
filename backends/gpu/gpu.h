/* The layer that CUDA, HIP and Vulkan share. It turns a run of ops into a list of dispatches, which
 * a driver records once and replays for every step.
 *
 * A driver is a `backend` whose devices begin with gpu_device and whose buffers begin with
 * gpu_buffer. It moves memory itself, and takes its other entries from GPU_BACKEND_ENTRIES. */
#ifndef INGOT_GPU_H
#define INGOT_GPU_H

#include "base/threads.h"
#include "graph/backend.h"

/* Kernels name memory by address, so no tensor meets a limit on bindings. */
typedef uint64_t gpu_address;

/* The address is a multiple of 256. */
typedef struct {
    device_buffer base;
    gpu_address address;
} gpu_buffer;

static inline gpu_address gpu_address_of(const device_buffer *buffer) {
    return ((const gpu_buffer *)buffer)->address;
}

/* What weight.resident points to. */
typedef struct {
    device_buffer *buffer;
    int layout;  /* 0 is the file's, with stacked matrices end to end; a driver numbers its own */
    float scale; /* that the driver's layout has divided the weights by */
} gpu_weight;

enum { GPU_MAX_ARGUMENT_BYTES = 512 };

/* A kernel takes one structure of arguments. It sees all that earlier dispatches wrote. */
typedef struct {
    const char *kernel; /* a string constant */
    int type;           /* the ingot_type that the kernel is specialised for, or GPU_NO_TYPE */
    unsigned groups[3]; /* 0 counts as 1 */
    unsigned threads;
    unsigned shared_bytes; /* beyond what the kernel declares */
    const op *source;      /* for messages */
    const program *work;   /* that `source` is part of */
    /* For a driver's own kernels: a choice among their forms, and whether this dispatch may run
     * beside the one before it. */
    unsigned variant;
    bool overlaps;
    size_t argument_bytes;
    uint64_t arguments[GPU_MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
} gpu_dispatch;

static inline unsigned gpu_groups_along(const gpu_dispatch *dispatch, int axis) {
    return dispatch->groups[axis] ? dispatch->groups[axis] : 1;
}

enum { GPU_NO_TYPE = -1 };

typedef struct gpu_device gpu_device;
typedef struct gpu_pool gpu_pool;

/* Working memory that a device's plans share. */
enum { GPU_SCRATCH, GPU_SPARE, GPU_ZEROS, GPU_POOL_COUNT };

/* A plan being made. Ops are lowered twice, and the first pass only measures their scratch. */
typedef struct {
    gpu_device *device;
    const program *work;
    const op *node; /* the op being lowered */
    gpu_address step;
    struct {
        gpu_address start;
        size_t used, needed;
    } pools[GPU_POOL_COUNT];
    gpu_dispatch *dispatches;
    size_t dispatch_count, dispatch_capacity;
    bool failed;
    ingot_error *error;
} gpu_lowering;

typedef struct {
    /* `dispatches` need not outlive the call. */
    void *(*record)(gpu_device *self, const gpu_dispatch *dispatches, size_t count,
                    ingot_error *error);
    bool (*replay)(gpu_device *self, void *recording, ingot_error *error);
    void (*forget)(gpu_device *self, void *recording);

    /* Optional: fills `to` with a WEIGHT_MATRIX, in a layout of the driver's or by
     * gpu_upload_weight. `lower` must then take every op that uses its own layouts. */
    bool (*load_matrix)(gpu_device *self, const weight *source, gpu_weight *to, ingot_error *error);
    /* Optional: emits the driver's own kernels for lowering->node, or returns false to leave the
     * op to the portable ones. */
    bool (*lower)(gpu_lowering *lowering);
    /* Optional: may change the dispatches, and add some, once all ops are lowered. Memory that it
     * takes is its own for the whole plan. */
    void (*revise)(gpu_lowering *lowering);
} gpu_driver;

struct gpu_device {
    device base;
    const gpu_driver *driver;
    int processors;       /* multiprocessors or compute units; a guess where the driver is silent */
    int wave;             /* lanes that run in step */
    thread_pool *loaders; /* from gpu_start_loaders; the driver frees it */
    gpu_pool
        *pools[GPU_POOL_COUNT]; /* the layer's own; each starts NULL, and goes with the last plan */
};

void *gpu_load_weight(device *self, const weight *source, ingot_error *error);
void gpu_free_weight(device *self, void *resident);
bool gpu_accepts(const device *self, const op *node);
void *gpu_prepare(device *self, const program *work, ingot_error *error);
void gpu_free_plan(device *self, void *plan);
bool gpu_run(device *self, void *plan, ingot_error *error);
bool gpu_measure_bandwidth(device *self, double *bytes_per_second, ingot_error *error);

#define GPU_BACKEND_ENTRIES                                                                 \
    .load_weight = gpu_load_weight, .free_weight = gpu_free_weight, .accepts = gpu_accepts, \
    .prepare = gpu_prepare, .free_plan = gpu_free_plan, .run = gpu_run,                     \
    .measure_bandwidth = gpu_measure_bandwidth

bool gpu_start_loaders(gpu_device *self, int threads, ingot_error *error);

/* The loaders take `count` items, `run` at a time. A run should hold about GPU_RUN_BYTES. */
enum { GPU_RUN_BYTES = 256 << 10 };
typedef void gpu_run_work(void *context, size_t first, size_t count);
void gpu_share_runs(gpu_device *self, size_t count, size_t run, gpu_run_work *work, void *context);

/* memcpy and file_drop_pages, by the loaders. */
void gpu_copy_on_host(gpu_device *self, void *to, const void *from, size_t size);
void gpu_drop_pages(gpu_device *self, const uint8_t *start, size_t size);

/* Copies a weight to a new buffer in layout 0. */
bool gpu_upload_weight(gpu_device *self, const weight *source, gpu_weight *to, ingot_error *error);

/* Appends a dispatch of the current op, with a copy of the arguments. */
void gpu_emit(gpu_lowering *lowering, gpu_dispatch dispatch, const void *arguments, size_t size);

/* Memory, aligned to 1024, that is the current op's until its last dispatch. It starts undefined,
 * but every op's begins at the same address, so the next op's first takes can find it again. */
gpu_address gpu_take_scratch(gpu_lowering *lowering, size_t bytes);
/* The same, but it holds zeros when a dispatch starts, and must when that ends. In `revise`, that
 * goes for the whole plan. */
gpu_address gpu_take_zeros(gpu_lowering *lowering, size_t bytes);
/* Scratch memory that lies apart from all of gpu_take_scratch's, the next op's too. */
gpu_address gpu_take_spare(gpu_lowering *lowering, size_t bytes);

/* The most rows that a value has in this plan's bucket. */
static inline int gpu_max_rows(const gpu_lowering *lowering, operand columns) {
    const program *work = lowering->work;
    return work->values[columns.value].per_output ? work->max_outputs : work->max_tokens;
}

static inline uint32_t gpu_max_span_tokens(const program *work) {
    return work->has_lone_tokens ? 1 : work->max_tokens;
}

/* The word of the step that holds its true number of rows. */
static inline gpu_address gpu_row_count(const gpu_lowering *lowering, operand columns) {
    const bool per_output = lowering->work->values[columns.value].per_output;
    return lowering->step +
           (per_output ? offsetof(step_header, output_count) : offsetof(step_header, token_count));
}

/* An operand's first float, or 0 if it is absent; and the floats from one row to the next. */
static inline gpu_address gpu_operand(const gpu_lowering *lowering, operand columns) {
    if (!columns.value) return 0;
    return gpu_address_of(lowering->work->values[columns.value].buffer) +
           sizeof(float) * columns.offset;
}

static inline int gpu_stride(const gpu_lowering *lowering, operand columns) {
    return columns.value ? lowering->work->values[columns.value].width : 0;
}

/* 0 for NULL. */
static inline gpu_address gpu_weight_address(const weight *source) {
    return source ? gpu_address_of(((const gpu_weight *)source->resident)->buffer) : 0;
}

/* A page of a cache holds each head in turn: its PAGE_TOKENS keys, one after another, and then as
 * many values unless they lie in the keys. A key or value is whole blocks in the file's layout. */

#endif
