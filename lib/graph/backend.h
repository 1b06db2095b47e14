/* What a backend provides. It sees ops and buffers, never an architecture. */
#ifndef INGOT_GRAPH_BACKEND_H
#define INGOT_GRAPH_BACKEND_H

#include "graph/op.h"
#include "graph/step.h"
#include "ingot/model.h"

typedef struct backend backend;

/* A backend's own device and buffer types begin with these. */
typedef struct {
    const backend *backend;
    ingot_device_info info;
} device;

typedef struct {
    size_t size;
    void *host; /* its bytes, where the host can use them in place; else NULL */
} device_buffer;

/* Dense rows of `width` floats from the buffer's start. Values whose lives do not overlap share a
 * buffer. It has room for the session's capacity in rows, which a plan's bucket never exceeds.
 * The inputs of a ROPE_STORE or a ROUTE live through the next op, so that a backend may fuse the
 * two. */
typedef struct {
    device_buffer *buffer; /* NULL for a value that this device never sees */
    int width;
    bool per_output; /* it has a row for each output, not for each token */
} value_binding;

/* Page p is bytes [p × page_bytes, (p + 1) × page_bytes): the keys and values of PAGE_TOKENS tokens
 * for all heads, in the backend's own order. Pages are copied and saved whole. Cells that the
 * sequence has not written may hold anything, NaN included. F16 may be any 16-bit form about as
 * precise. */
typedef struct {
    device_buffer *buffer;
    page_pool pool;
    int kv_heads, key_width, value_width;
    bool value_in_key; /* values are the first value_width columns of the keys, and take no room */
    ingot_type key_type,
        value_type; /* F32, F16, Q8_0 or Q4_0, rounded as quant_round_simply does */
    size_t page_bytes;
} cache_binding;

/* Slot s is floats [s × slot_floats, (s + 1) × slot_floats). */
typedef struct {
    device_buffer *buffer;
    size_t slot_floats;
} state_binding;

/* A run of ops for one device. All that it points to outlives the plan made from it. */
typedef struct {
    const op *ops;
    int op_count;
    const value_binding *values; /* by operand.value */
    const cache_binding *caches;
    const state_binding *states;
    /* By operand.value: whether anything after this run reads it. The others are the plan's own. */
    const bool *escapes;
    const step_header *step;     /* host memory at a fixed address; its offsets are already set */
    device_buffer *step_copy;    /* GPUs only: holds the step's words by the time of each run */
    int max_tokens, max_outputs; /* the bucket. With max_outputs 0, skip ops on output rows */
    int max_spans, context;
    bool has_lone_tokens; /* GPUs only: every span is one token, as in generation */
} program;

/* Calls on one device take effect in the order made. */
struct backend {
    const char *name;
    /* A missing driver is no error: it lists nothing. */
    int (*list)(ingot_device_info *devices, int capacity);
    /* `threads` is at least 1. */
    device *(*open)(int index, int threads, ingot_error *error);
    void (*close)(device *self);

    /* Contents start undefined. Host memory is committed only as it is touched. */
    device_buffer *(*allocate)(device *self, size_t size, ingot_error *error);
    void (*release)(device *self, device_buffer *buffer);
    /* `data` may be reused as soon as write returns; read waits for earlier work. */
    bool (*write)(device *self, device_buffer *to, size_t offset, const void *data, size_t size,
                  ingot_error *error);
    bool (*read)(device *self, const device_buffer *from, size_t offset, void *data, size_t size,
                 ingot_error *error);
    /* Between two ranges of one buffer that do not overlap. */
    bool (*copy)(device *self, device_buffer *buffer, size_t to, size_t from, size_t size,
                 ingot_error *error);

    /* Returns the weight in the backend's own layout, for weight.resident. */
    void *(*load_weight)(device *self, const weight *source, ingot_error *error);
    void (*free_weight)(device *self, void *resident);

    /* Asked before any weight is loaded. A declined op is split; see graph/split.h. */
    bool (*accepts)(const device *self, const op *node);
    /* `work` itself need not outlive the call. Plans of one device never run at once. */
    void *(*prepare)(device *self, const program *work, ingot_error *error);
    void (*free_plan)(device *self, void *plan);
    /* Starts the plan on the current step. Once a plan has run, running it allocates nothing. */
    bool (*run)(device *self, void *plan, ingot_error *error);
    bool (*wait)(device *self, ingot_error *error);

    /* Optional: bytes a second of a plain read from memory. */
    bool (*measure_bandwidth)(device *self, double *bytes_per_second, ingot_error *error);
    /* Optional: about how many tokens bring dense ops to full speed, or 0 if more always help. */
    int (*slice_tokens)(const device *self);
    /* Optional: the multiple that load_weight pads the rows of a matrix to. */
    int column_multiple;
};

/* The build defines INGOT_HAS_CUDA and the like for those that it includes. */
extern const backend ref_backend, cpu_backend, cuda_backend, hip_backend, vulkan_backend;

/* Host backends first, then GPUs in order of preference. Ends with NULL. */
extern const backend *const backend_registry[];

#endif
