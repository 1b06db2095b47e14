/* Finding and opening NVIDIA's GPUs. The driver's library is opened at run time, so that the same
 * program starts on a machine without it. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/driver.h"

/* From cuda.h, which the build does not otherwise need. */
enum {
    PROCESSOR_COUNT = 16,
    MAJOR_VERSION = 75,
    MINOR_VERSION = 76,
    PROCESSOR_SHARED = 81,
    GROUP_SHARED = 97
};
enum { STATIC_SHARED = 1, MOST_DYNAMIC_SHARED = 8, SHARED_CARVEOUT = 9, EARLY_START = 6 };

typedef struct {
    int id;
    union {
        char size[64];
        void *alignment;
        int number;
    } value;
} launch_attribute;

typedef struct {
    unsigned groups[3], threads[3], shared_bytes;
    void *stream;
    launch_attribute *attributes;
    unsigned attribute_count;
} launch_config;

/* A group's shared memory holds this much that the kernels declare, and the driver reserves more.
 */
enum { OLDEST_VERSION = 75, DECLARED_SHARED = 2048, RESERVED_SHARED = 1024 };
/* Enough to tell a little over half of a multiprocessor's from a little under, where a kernel
 * declares exactly DECLARED_SHARED. Aligning the rest to 1024 makes the products' do so. */
enum { SHARED_MARGIN = 256 };

static struct {
    stream_api stream;
    int (*start)(unsigned flags);
    int (*count_devices)(int *count);
    int (*find_device)(int *handle, int index);
    int (*name_device)(char *name, int size, int handle);
    int (*ask_device)(int *value, int attribute, int handle);
    int (*retain_context)(void **context, int handle);
    int (*release_context)(int handle);
    int (*set_context)(void *context);
    int (*ask_function)(int *value, int attribute, void *function);
    int (*set_function)(void *function, int attribute, int value);
    int (*launch)(const launch_config *config, void *function, void **arguments, void **extra);
    int (*describe_error)(int code, const char **text);
    int device_count;
} cuda;

static int make_current(stream_device *self) {
    return cuda.set_context(((cuda_device *)self)->context);
}

static const char *describe_error(int code) {
    const char *text = NULL;
    return cuda.describe_error(code, &text) ? "unknown error" : text;
}

/* A portable kernel may declare more than DECLARED_SHARED. */
static int allow_all_shared(const cuda_device *self, void *function) {
    int declared = 0;
    const int code = cuda.ask_function(&declared, STATIC_SHARED, function);
    const int room = (int)self->shared_alone - MAX_OF(declared - DECLARED_SHARED, 0);
    return code ? code : cuda.set_function(function, MOST_DYNAMIC_SHARED, room);
}

/* Kernels run side by side on a multiprocessor only if they divide its memory in the same way. */
static int launch(stream_device *base, void *function, const gpu_dispatch *dispatch) {
    const cuda_device *self = (cuda_device *)base;
    launch_attribute early = {EARLY_START, {.number = 1}};
    const launch_config config = {{dispatch->groups[0], dispatch->groups[1], dispatch->groups[2]},
                                  {dispatch->threads, 1, 1},
                                  dispatch->shared_bytes,
                                  base->stream,
                                  &early,
                                  self->is_hopper};
    void *arguments[] = {(void *)dispatch->arguments};
    int code = self->is_hopper ? cuda.set_function(function, SHARED_CARVEOUT, 100) : 0;
    if (!code && dispatch->shared_bytes) code = allow_all_shared(self, function);
    return code ? code : cuda.launch(&config, function, arguments, NULL);
}

static void load_driver(void) {
    static const stream_symbol symbols[] = {
        {&cuda.start, "cuInit"},
        {&cuda.count_devices, "cuDeviceGetCount"},
        {&cuda.find_device, "cuDeviceGet"},
        {&cuda.name_device, "cuDeviceGetName"},
        {&cuda.ask_device, "cuDeviceGetAttribute"},
        {&cuda.retain_context, "cuDevicePrimaryCtxRetain"},
        {&cuda.release_context, "cuDevicePrimaryCtxRelease_v2"},
        {&cuda.set_context, "cuCtxSetCurrent"},
        {&cuda.ask_function, "cuFuncGetAttribute"},
        {&cuda.set_function, "cuFuncSetAttribute"},
        {&cuda.launch, "cuLaunchKernelEx"},
        {&cuda.describe_error, "cuGetErrorString"},
        {&cuda.stream.allocate, "cuMemAlloc_v2"},
        {&cuda.stream.release, "cuMemFree_v2"},
        {&cuda.stream.allocate_pinned, "cuMemHostAlloc"},
        {&cuda.stream.release_pinned, "cuMemFreeHost"},
        {&cuda.stream.upload, "cuMemcpyHtoDAsync_v2"},
        {&cuda.stream.download, "cuMemcpyDtoHAsync_v2"},
        {&cuda.stream.copy, "cuMemcpyDtoDAsync_v2"},
        {&cuda.stream.memory_info, "cuMemGetInfo_v2"},
        {&cuda.stream.create_stream, "cuStreamCreate"},
        {&cuda.stream.destroy_stream, "cuStreamDestroy_v2"},
        {&cuda.stream.synchronise, "cuStreamSynchronize"},
        {&cuda.stream.load_module, "cuModuleLoadData"},
        {&cuda.stream.unload_module, "cuModuleUnload"},
        {&cuda.stream.find_function, "cuModuleGetFunction"},
        {&cuda.stream.begin_capture, "cuStreamBeginCapture_v2"},
        {&cuda.stream.end_capture, "cuStreamEndCapture"},
        {&cuda.stream.instantiate, "cuGraphInstantiateWithFlags"},
        {&cuda.stream.destroy_graph, "cuGraphDestroy"},
        {&cuda.stream.destroy_executable, "cuGraphExecDestroy"},
        {&cuda.stream.launch_graph, "cuGraphLaunch"}};
    if (!stream_find_symbols(dlopen("libcuda.so.1", RTLD_NOW), symbols, COUNT_OF(symbols))) return;
    cuda.stream.make_current = make_current;
    cuda.stream.launch = launch;
    cuda.stream.describe_error = describe_error;
    if (cuda.start(0) || cuda.count_devices(&cuda.device_count)) cuda.device_count = 0;
}

static int device_count(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    return cuda.device_count;
}

static int attribute_of(const cuda_device *self, int attribute) {
    int value = 0;
    cuda.ask_device(&value, attribute, self->handle);
    return value;
}

/* Only a context knows the free memory. It takes a good part of a second to make, so that of the
 * first GPU is kept for the process's life. */
static int connect_device(cuda_device *self, int index) {
    ingot_device_info *info = &self->stream.gpu.base.info;
    *info = (ingot_device_info){.is_gpu = true};
    snprintf(info->name, sizeof info->name, "cuda:%d", index);
    size_t free_bytes = 0, total_bytes = 0;
    int code = cuda.find_device(&self->handle, index);
    if (!code) code = cuda.name_device(info->description, sizeof info->description, self->handle);
    if (!code) code = cuda.retain_context(&self->context, self->handle);
    if (!code) code = cuda.set_context(self->context);
    if (!code) code = cuda.stream.memory_info(&free_bytes, &total_bytes);
    info->free_bytes = free_bytes;
    info->total_bytes = total_bytes;
    return code;
}

static void disconnect_device(const cuda_device *self) {
    if (self->context && self->handle) cuda.release_context(self->handle);
}

static int version_of(const cuda_device *self) {
    return 10 * attribute_of(self, MAJOR_VERSION) + attribute_of(self, MINOR_VERSION);
}

static int list_devices(ingot_device_info *devices, int capacity) {
    const int count = MIN_OF(device_count(), capacity);
    for (int i = 0; i < count; i++) {
        cuda_device found = {0};
        const int code = connect_device(&found, i);
        devices[i] = found.stream.gpu.base.info;
        devices[i].is_unusable = code || version_of(&found) < OLDEST_VERSION;
        disconnect_device(&found);
    }
    return count;
}

static bool lower(gpu_lowering *lowering) {
    switch (lowering->node->kind) {
    case OP_MATMUL: cuda_lower_matmul(lowering); return true;
    case OP_EXPERTS: cuda_lower_experts(lowering); return true;
    case OP_SCAN: cuda_lower_scan(lowering); return true;
    case OP_NORM: return cuda_folds_norm(lowering, lowering->node);
    case OP_ROUTE: return cuda_lower_route(lowering);
    case OP_ROPE_STORE: return cuda_attends_with(lowering, lowering->node);
    case OP_DELTA: return cuda_lower_delta(lowering);
    case OP_ATTEND: return cuda_lower_attend(lowering);
    default: return false;
    }
}

static void revise(gpu_lowering *lowering) {
    cuda_choose_narrow_kernel(lowering);
    cuda_add_relays(lowering);
}

static void close_device(device *base) {
    cuda_device *self = (cuda_device *)base;
    if (self->context) stream_stop(&self->stream);
    disconnect_device(self);
    free(self);
}

/* The driver chooses between Hopper's code and the generic, and only the first has this kernel. */
static void learn_kernels(cuda_device *self) {
    void *function = NULL;
    self->is_hopper = !stream_find_kernel(&self->stream, "route_in_warp", &function);
    self->shared_alone = attribute_of(self, GROUP_SHARED) - DECLARED_SHARED;
    const unsigned whole = attribute_of(self, PROCESSOR_SHARED);
    const unsigned fixed = DECLARED_SHARED + RESERVED_SHARED;
    self->shared_paired = whole / 2 - fixed - SHARED_MARGIN;
    self->shared_spread = whole / 2 - fixed + SHARED_MARGIN;
    self->stream.gpu.processors = attribute_of(self, PROCESSOR_COUNT);
}

static device *open_device(int index, int threads, ingot_error *error) {
    static const gpu_driver driver = {STREAM_DRIVER_ENTRIES, .load_matrix = cuda_load_matrix,
                                      .lower = lower, .revise = revise};
    if (index >= device_count()) {
        error_set(error, "there is no device cuda:%d", index);
        return NULL;
    }
    cuda_device *self = memory_new(1, sizeof *self, error);
    if (!self) return NULL;
    self->stream =
        (stream_device){{.base.backend = &cuda_backend, .driver = &driver, .wave = WARP_THREADS},
                        .api = &cuda.stream};
    if (stream_check(&self->stream, connect_device(self, index), "starting", error) &&
        (version_of(self) >= OLDEST_VERSION ||
         FAIL(error, "cuda:%d is older than compute capability 7.5; try --device vulkan or cpu",
              index)) &&
        stream_start(&self->stream, cuda_images, threads, error)) {
        learn_kernels(self);
        return &self->stream.gpu.base;
    }
    close_device(&self->stream.gpu.base);
    return NULL;
}

const backend cuda_backend = {"cuda",
                              .list = list_devices,
                              .open = open_device,
                              .close = close_device,
                              STREAM_BACKEND_ENTRIES,
                              .column_multiple = BLOCK_COLUMNS};
