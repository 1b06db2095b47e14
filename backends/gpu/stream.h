/* The driver for CUDA and HIP, whose module and stream interfaces differ only in their names. It
 * records dispatches as a graph, captured from one stream. */
#ifndef INGOT_GPU_STREAM_H
#define INGOT_GPU_STREAM_H

#include "gpu/gpu.h"

typedef struct stream_device stream_device;

/* Each returns 0 or the runtime's error code. Handles are opaque pointers. */
typedef struct {
    int (*allocate)(gpu_address *address, size_t size);
    int (*release)(gpu_address address);
    int (*allocate_pinned)(void **memory, size_t size, unsigned flags);
    int (*release_pinned)(void *memory);
    int (*upload)(gpu_address to, const void *from, size_t size, void *stream);
    int (*download)(void *to, gpu_address from, size_t size, void *stream);
    int (*copy)(gpu_address to, gpu_address from, size_t size, void *stream);
    int (*memory_info)(size_t *free_bytes, size_t *total_bytes);
    int (*create_stream)(void **stream, unsigned flags);
    int (*destroy_stream)(void *stream);
    int (*synchronise)(void *stream);
    int (*load_module)(void **module, const void *image);
    int (*unload_module)(void *module);
    int (*find_function)(void **function, void *module, const char *name);
    int (*begin_capture)(void *stream, int mode);
    int (*end_capture)(void *stream, void **graph);
    int (*instantiate)(void **executable, void *graph, unsigned long long flags);
    int (*destroy_graph)(void *graph);
    int (*destroy_executable)(void *executable);
    int (*launch_graph)(void *executable, void *stream);

    /* The rest are the backend's own. */
    int (*make_current)(stream_device *self);
    /* No count of groups is 0. */
    int (*launch)(stream_device *self, void *function, const gpu_dispatch *dispatch);
    const char *(*describe_error)(int code);
} stream_api;

enum { STREAM_MAX_MODULES = 16 };

struct stream_device {
    gpu_device gpu;
    const stream_api *api;
    void *stream;
    void *modules[STREAM_MAX_MODULES];
    int module_count;
    uint8_t *pinned; /* through which the host's memory travels */
    size_t pinned_used;
};

/* A runtime's function, and the pointer that is to hold it. */
typedef struct {
    void *pointer;
    const char *name;
} stream_symbol;

/* False if the library, which is from dlopen, is NULL or lacks one of them. */
bool stream_find_symbols(void *library, const stream_symbol *symbols, size_t count);

/* Defines the array `symbol`, with a file's bytes. */
#define STREAM_EMBED(symbol, path)                                                                 \
    __asm__(".pushsection .rodata\n.balign 4096\n" #symbol ": .incbin \"" path "\"\n.popsection"); \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

/* Given `gpu` and `api`, makes the stream and loads the images of kernels, which end with NULL. A
 * kernel for one type is named KERNEL_ID, after the type's number. Call stream_stop either way. */
bool stream_start(stream_device *self, const void *const *images, int threads, ingot_error *error);
void stream_stop(stream_device *self);

/* Turns a runtime's code into an error that says what failed. */
bool stream_check(const stream_device *self, int code, const char *action, ingot_error *error);

/* Looks in each image, and returns the runtime's code. */
int stream_find_kernel(stream_device *self, const char *name, void **function);

/* Queues one dispatch, outside any recording. */
bool stream_launch(stream_device *self, const gpu_dispatch *dispatch, ingot_error *error);

device_buffer *stream_allocate(device *self, size_t size, ingot_error *error);
void stream_release(device *self, device_buffer *buffer);
bool stream_write(device *self, device_buffer *to, size_t offset, const void *data, size_t size,
                  ingot_error *error);
bool stream_read(device *self, const device_buffer *from, size_t offset, void *data, size_t size,
                 ingot_error *error);
bool stream_copy(device *self, device_buffer *buffer, size_t to, size_t from, size_t size,
                 ingot_error *error);
bool stream_wait(device *self, ingot_error *error);

#define STREAM_BACKEND_ENTRIES                                                     \
    .allocate = stream_allocate, .release = stream_release, .write = stream_write, \
    .read = stream_read, .copy = stream_copy, .wait = stream_wait, GPU_BACKEND_ENTRIES

void *stream_record(gpu_device *self, const gpu_dispatch *dispatches, size_t count,
                    ingot_error *error);
bool stream_replay(gpu_device *self, void *recording, ingot_error *error);
void stream_forget(gpu_device *self, void *recording);

#define STREAM_DRIVER_ENTRIES \
    .record = stream_record, .replay = stream_replay, .forget = stream_forget

#endif
