/* AMD GPUs, through the stream driver and the portable kernels. The runtime is opened on first use,
 * so that the program starts without it. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"
#include "gpu/stream.h"

/* Each image is a bundle with a code object for every target. */
STREAM_EMBED(hip_rows_image, HIP_IMAGES "/rows.hsaco");
STREAM_EMBED(hip_products_image, HIP_IMAGES "/products.hsaco");

/* From hip_runtime_api.h. */
enum { ATTRIBUTE_PROCESSORS = 63, ATTRIBUTE_WAVE = 87 };
enum { ERROR_INVALID_IMAGE = 200, ERROR_NO_BINARY = 209 };
#define LAUNCH_BUFFER ((void *)1)
#define LAUNCH_BUFFER_SIZE ((void *)2)
#define LAUNCH_END ((void *)3)

typedef struct {
    stream_device stream;
    int ordinal;
} hip_device;

static struct {
    stream_api stream;
    int (*initialise)(unsigned flags);
    int (*count_devices)(int *count);
    int (*set_device)(int ordinal);
    int (*get_name)(char *name, int size, int ordinal);
    int (*get_attribute)(int *value, int attribute, int ordinal);
    int (*launch)(void *function, unsigned groups_x, unsigned groups_y, unsigned groups_z,
                  unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                  void *stream, void **parameters, void **extra);
    const char *(*describe_error)(int code);
    int device_count;
} runtime;

static int make_current(stream_device *self) {
    return runtime.set_device(((hip_device *)self)->ordinal);
}

/* HIP documents only `extra` as a way to pass arguments. A capture copies them. */
static int launch(stream_device *self, void *function, const gpu_dispatch *dispatch) {
    size_t size = dispatch->argument_bytes;
    void *extra[] = {LAUNCH_BUFFER, (void *)dispatch->arguments, LAUNCH_BUFFER_SIZE, &size,
                     LAUNCH_END};
    return runtime.launch(function, dispatch->groups[0], dispatch->groups[1], dispatch->groups[2],
                          dispatch->threads, 1, 1, dispatch->shared_bytes, self->stream, NULL,
                          extra);
}

static const char *describe_error(int code) {
    if (code != ERROR_INVALID_IMAGE && code != ERROR_NO_BINARY) return runtime.describe_error(code);
    return "this build has kernels only for " HIP_TARGETS
           "; make it with this GPU in HIP_TARGETS, or choose another --device";
}

static void load_runtime(void) {
    stream_api *api = &runtime.stream;
    const stream_symbol symbols[] = {{&runtime.initialise, "hipInit"},
                                     {&runtime.count_devices, "hipGetDeviceCount"},
                                     {&runtime.set_device, "hipSetDevice"},
                                     {&runtime.get_name, "hipDeviceGetName"},
                                     {&runtime.get_attribute, "hipDeviceGetAttribute"},
                                     {&runtime.launch, "hipModuleLaunchKernel"},
                                     {&runtime.describe_error, "hipGetErrorString"},
                                     {&api->allocate, "hipMalloc"},
                                     {&api->release, "hipFree"},
                                     {&api->allocate_pinned, "hipHostMalloc"},
                                     {&api->release_pinned, "hipHostFree"},
                                     {&api->upload, "hipMemcpyHtoDAsync"},
                                     {&api->download, "hipMemcpyDtoHAsync"},
                                     {&api->copy, "hipMemcpyDtoDAsync"},
                                     {&api->memory_info, "hipMemGetInfo"},
                                     {&api->create_stream, "hipStreamCreateWithFlags"},
                                     {&api->destroy_stream, "hipStreamDestroy"},
                                     {&api->synchronise, "hipStreamSynchronize"},
                                     {&api->load_module, "hipModuleLoadData"},
                                     {&api->unload_module, "hipModuleUnload"},
                                     {&api->find_function, "hipModuleGetFunction"},
                                     {&api->begin_capture, "hipStreamBeginCapture"},
                                     {&api->end_capture, "hipStreamEndCapture"},
                                     {&api->instantiate, "hipGraphInstantiateWithFlags"},
                                     {&api->destroy_graph, "hipGraphDestroy"},
                                     {&api->destroy_executable, "hipGraphExecDestroy"},
                                     {&api->launch_graph, "hipGraphLaunch"}};
    /* ROCm 6 and 7 have the same names, and the same numbers for the attributes. */
    void *library = dlopen("libamdhip64.so.7", RTLD_NOW);
    if (!library) library = dlopen("libamdhip64.so.6", RTLD_NOW);
    if (!stream_find_symbols(library, symbols, COUNT_OF(symbols))) return;
    api->make_current = make_current;
    api->launch = launch;
    api->describe_error = describe_error;
    int count = 0;
    if (!runtime.initialise(0) && !runtime.count_devices(&count)) runtime.device_count = count;
}

static int count_devices(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_runtime);
    return runtime.device_count;
}

/* A device that will not tell its memory is listed with none, and the host's stands in. */
static ingot_device_info describe(int ordinal) {
    ingot_device_info info = {.is_gpu = true};
    snprintf(info.name, sizeof info.name, "hip:%d", ordinal);
    runtime.get_name(info.description, sizeof info.description - 1, ordinal);
    size_t free_bytes = 0, total_bytes = 0;
    if (!runtime.set_device(ordinal) && !runtime.stream.memory_info(&free_bytes, &total_bytes)) {
        info.free_bytes = free_bytes;
        info.total_bytes = total_bytes;
    }
    return info;
}

static bool has_kernels(int ordinal) {
    void *module = NULL;
    if (runtime.set_device(ordinal) || runtime.stream.load_module(&module, hip_rows_image))
        return false;
    runtime.stream.unload_module(module);
    return true;
}

static int list_devices(ingot_device_info *devices, int capacity) {
    const int found = count_devices(), count = MIN_OF(found, capacity);
    for (int i = 0; i < count; i++) {
        devices[i] = describe(i);
        devices[i].is_unusable = !has_kernels(i);
    }
    return count;
}

static void close_device(device *self) {
    stream_stop((stream_device *)self);
    free(self);
}

static device *open_device(int index, int threads, ingot_error *error) {
    static const gpu_driver driver = {STREAM_DRIVER_ENTRIES};
    static const void *const images[] = {hip_rows_image, hip_products_image, NULL};
    if (index >= count_devices()) return error_set(error, "hip:%d: no such device", index), NULL;
    hip_device *self = memory_new(1, sizeof *self, error);
    if (!self) return NULL;
    gpu_device *gpu = &self->stream.gpu;
    *gpu = (gpu_device){{&hip_backend, describe(index)}, .driver = &driver};
    self->stream.api = &runtime.stream;
    self->ordinal = index;
    int code = runtime.get_attribute(&gpu->processors, ATTRIBUTE_PROCESSORS, index);
    if (!code) code = runtime.get_attribute(&gpu->wave, ATTRIBUTE_WAVE, index);
    if (stream_check(&self->stream, code, "reading its attributes", error) &&
        stream_start(&self->stream, images, threads, error)) {
        return &gpu->base;
    }
    close_device(&gpu->base);
    return NULL;
}

const backend hip_backend = {.name = "hip",
                             .list = list_devices,
                             .open = open_device,
                             .close = close_device,
                             STREAM_BACKEND_ENTRIES};
