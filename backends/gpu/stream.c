#include "gpu/stream.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

enum { PINNED_BYTES = 8 << 20, NON_BLOCKING_STREAM = 1, CAPTURE_THIS_THREAD = 1 };

bool stream_find_symbols(void *library, const stream_symbol *symbols, size_t count) {
    for (size_t i = 0; i < count; i++) {
        void *function = library ? dlsym(library, symbols[i].name) : NULL;
        if (!function) return false;
        memcpy(symbols[i].pointer, (const void *)&function, sizeof function);
    }
    return true;
}

bool stream_check(const stream_device *self, int code, const char *action, ingot_error *error) {
    return !code || FAIL(error, "%s: %s: %s", self->gpu.base.info.name, action,
                         self->api->describe_error(code));
}

/* A runtime acts on the thread's current device, and a model may use several. */
static stream_device *enter(void *base) {
    stream_device *self = base;
    (void)self->api->make_current(self);
    return self;
}

bool stream_start(stream_device *self, const void *const *images, int threads, ingot_error *error) {
    const stream_api *api = self->api;
    int code = api->make_current(self);
    if (!code) code = api->create_stream(&self->stream, NON_BLOCKING_STREAM);
    if (!code) code = api->allocate_pinned((void **)&self->pinned, PINNED_BYTES, 0);
    if (!stream_check(self, code, "starting", error)) return false;
    for (; *images; images++, self->module_count++) {
        code = api->load_module(&self->modules[self->module_count], *images);
        if (!stream_check(self, code, "loading kernels", error)) return false;
    }
    return gpu_start_loaders(&self->gpu, threads, error);
}

void stream_stop(stream_device *self) {
    const stream_api *api = enter(self)->api;
    if (self->stream) api->synchronise(self->stream);
    while (self->module_count) api->unload_module(self->modules[--self->module_count]);
    if (self->pinned) api->release_pinned(self->pinned);
    if (self->stream) api->destroy_stream(self->stream);
    threads_free(self->gpu.loaders);
}

device_buffer *stream_allocate(device *base, size_t size, ingot_error *error) {
    stream_device *self = enter(base);
    gpu_buffer *buffer = memory_new(1, sizeof *buffer, error);
    if (!buffer) return NULL;
    buffer->base.size = size;
    const int code = self->api->allocate(&buffer->address, MAX_OF(size, 1));
    if (!code) return &buffer->base;
    free(buffer);
    size_t free_bytes = 0, total_bytes = 0;
    self->api->memory_info(&free_bytes, &total_bytes);
    error_set(error, "%s: %s: %zu MiB needed and %zu MiB free; lower -ngl, -c or -b",
              base->info.name, self->api->describe_error(code), DIVIDE_UP(size, 1 << 20),
              free_bytes >> 20);
    return NULL;
}

void stream_release(device *base, device_buffer *buffer) {
    stream_device *self = enter(base);
    self->api->synchronise(self->stream);
    self->api->release(gpu_address_of(buffer));
    free(buffer);
}

bool stream_wait(device *base, ingot_error *error) {
    stream_device *self = enter(base);
    self->pinned_used = 0;
    return stream_check(self, self->api->synchronise(self->stream), "running", error);
}

static bool upload(stream_device *self, gpu_address to, const void *pinned, size_t size,
                   ingot_error *error) {
    return stream_check(self, self->api->upload(to, pinned, size, self->stream), "writing", error);
}

/* The host fills one half of the pinned memory while the other travels. */
static bool write_in_halves(stream_device *self, gpu_address to, const uint8_t *from, size_t size,
                            ingot_error *error) {
    if (!stream_wait(&self->gpu.base, error)) return false;
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN_OF(size - done, PINNED_BYTES / 2);
        uint8_t *half = self->pinned + done % PINNED_BYTES;
        gpu_copy_on_host(&self->gpu, half, from + done, part);
        if (!stream_wait(&self->gpu.base, error)) return false;
        self->pinned_used = PINNED_BYTES;
        if (!upload(self, to + done, half, part, error)) return false;
    }
    return true;
}

bool stream_write(device *base, device_buffer *to, size_t offset, const void *data, size_t size,
                  ingot_error *error) {
    stream_device *self = enter(base);
    const gpu_address start = gpu_address_of(to) + offset;
    if (!size) return true;
    if (size > PINNED_BYTES / 4) return write_in_halves(self, start, data, size, error);
    if (self->pinned_used + size > PINNED_BYTES && !stream_wait(base, error)) return false;
    const void *pinned = memcpy(self->pinned + self->pinned_used, data, size);
    self->pinned_used += ROUND_UP(size, 256);
    return upload(self, start, pinned, size, error);
}

bool stream_read(device *base, const device_buffer *from, size_t offset, void *data, size_t size,
                 ingot_error *error) {
    stream_device *self = enter(base);
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN_OF(size - done, PINNED_BYTES);
        const int code = self->api->download(self->pinned, gpu_address_of(from) + offset + done,
                                             part, self->stream);
        if (!stream_check(self, code, "reading", error) || !stream_wait(base, error)) return false;
        memcpy((char *)data + done, self->pinned, part);
    }
    return true;
}

bool stream_copy(device *base, device_buffer *buffer, size_t to, size_t from, size_t size,
                 ingot_error *error) {
    stream_device *self = enter(base);
    const gpu_address start = gpu_address_of(buffer);
    const int code = self->api->copy(start + to, start + from, size, self->stream);
    return stream_check(self, code, "copying", error);
}

int stream_find_kernel(stream_device *self, const char *name, void **function) {
    int code = enter(self)->api->find_function(function, self->modules[0], name);
    for (int i = 1; code && i < self->module_count; i++) {
        code = self->api->find_function(function, self->modules[i], name);
    }
    return code;
}

bool stream_launch(stream_device *self, const gpu_dispatch *dispatch, ingot_error *error) {
    char name[64];
    snprintf(name, sizeof name, "%s", dispatch->kernel);
    if (dispatch->type != GPU_NO_TYPE) {
        snprintf(name, sizeof name, "%s_%d", dispatch->kernel, dispatch->type);
    }
    void *function = NULL;
    int code = stream_find_kernel(self, name, &function);
    gpu_dispatch whole = *dispatch;
    for (int i = 0; i < 3; i++) whole.groups[i] = gpu_groups_along(dispatch, i);
    if (!code) code = self->api->launch(self, function, &whole);
    return stream_check(self, code, name, error);
}

void *stream_record(gpu_device *base, const gpu_dispatch *dispatches, size_t count,
                    ingot_error *error) {
    stream_device *self = enter(base);
    const stream_api *api = self->api;
    const char *action = "recording a step";
    if (!stream_check(self, api->begin_capture(self->stream, CAPTURE_THIS_THREAD), action, error)) {
        return NULL;
    }
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) ok = stream_launch(self, &dispatches[i], error);
    void *graph = NULL, *executable = NULL;
    int code = api->end_capture(self->stream, &graph);
    if (ok && !code) code = api->instantiate(&executable, graph, 0);
    if (graph) api->destroy_graph(graph);
    return ok && stream_check(self, code, action, error) ? executable : NULL;
}

bool stream_replay(gpu_device *base, void *recording, ingot_error *error) {
    stream_device *self = enter(base);
    return stream_check(self, self->api->launch_graph(recording, self->stream), "running", error);
}

void stream_forget(gpu_device *base, void *recording) {
    enter(base)->api->destroy_executable(recording);
}
