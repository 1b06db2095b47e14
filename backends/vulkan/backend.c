/* The Vulkan backend's entries: listing, opening and closing devices. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "vulkan/driver.h"
#include "vulkan/lower.h"

static int list_devices(ingot_device_info *devices, int capacity) {
    vulkan_adapter adapters[INGOT_MAX_DEVICES];
    const int count = vulkan_find_adapters(adapters);
    for (int i = 0; i < count && i < capacity; i++) devices[i] = adapters[i].info;
    return MIN_OF(count, capacity);
}

static bool lower(gpu_lowering *lowering) {
    switch (lowering->node->kind) {
    case OP_MATMUL: vulkan_lower_matmul(lowering); return true;
    case OP_EXPERTS: vulkan_lower_experts(lowering); return true;
    case OP_ROPE_STORE: return vulkan_attends_with(lowering, lowering->node);
    case OP_ATTEND: return vulkan_lower_attend(lowering);
    default: return false;
    }
}

static const gpu_driver driver = {.record = vulkan_record,
                                  .replay = vulkan_replay,
                                  .forget = vulkan_forget,
                                  .load_matrix = vulkan_load_matrix,
                                  .lower = lower};

static bool read_switches(vulkan_device *self, ingot_error *error) {
    for (const char *rest = getenv("INGOT_VULKAN"); rest && *rest; rest += *rest == ',') {
        const ingot_text word = {rest, strcspn(rest, ",")};
        if (ingot_text_is(word, "serial")) {
            self->is_serial = true;
        } else if (ingot_text_is(word, "general")) {
            self->is_general = true;
        } else if (ingot_text_is(word, "no-matrices")) {
            self->adapter.matrix_side = 0;
        } else {
            return FAIL(error, "INGOT_VULKAN: '%.*s' is not serial, general or no-matrices",
                        TEXT_ARGS(word));
        }
        rest += word.size;
    }
    return true;
}

static vulkan_context contexts[INGOT_MAX_DEVICES];
static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;

static void end_context(vulkan_device *self) {
    if (self->handle) {
        vulkan_stop_pipelines(self);
        self->vk->DestroyDevice(self->handle, NULL);
    }
    pthread_mutex_destroy(&self->context->lock);
}

static bool start_context(vulkan_device *self, ingot_error *error) {
    vulkan_context *context = self->context;
    *context = (vulkan_context){.lock = PTHREAD_MUTEX_INITIALIZER};
    if (vulkan_check(self, vulkan_connect(&self->adapter, &context->handle), "starting", error)) {
        self->handle = context->handle;
        self->vk->GetDeviceQueue(self->handle, self->adapter.queue_family, 0, &context->queue);
        if (vulkan_start_pipelines(self, error)) return true;
    }
    end_context(self);
    return false;
}

static bool join_context(vulkan_device *self, int index, ingot_error *error) {
    pthread_mutex_lock(&contexts_lock);
    self->context = &contexts[index];
    const bool ok = self->context->users || start_context(self, error);
    self->context->users += ok;
    self->handle = ok ? self->context->handle : NULL;
    pthread_mutex_unlock(&contexts_lock);
    return ok;
}

static void close_device(device *base) {
    vulkan_device *self = (vulkan_device *)base;
    if (self->handle) {
        vulkan_stop_queue(self);
        pthread_mutex_lock(&contexts_lock);
        if (!--self->context->users) end_context(self);
        pthread_mutex_unlock(&contexts_lock);
    }
    threads_free(self->gpu.loaders);
    free(self);
}

static device *open_device(int index, int threads, ingot_error *error) {
    vulkan_adapter adapters[INGOT_MAX_DEVICES];
    if (index >= vulkan_find_adapters(adapters)) {
        error_set(error, "device vulkan:%d: not found", index);
        return NULL;
    }
    vulkan_device *self = memory_new(1, sizeof *self, error);
    if (!self) return NULL;
    const vulkan_adapter *adapter = &adapters[index];
    self->gpu = (gpu_device){{&vulkan_backend, adapter->info},
                             &driver,
                             .processors = adapter->processors,
                             .wave = (int)adapter->wave};
    self->vk = vulkan_api_get();
    self->adapter = *adapter;
    if (read_switches(self, error) && join_context(self, index, error) &&
        vulkan_start_queue(self, error) && gpu_start_loaders(&self->gpu, threads, error)) {
        return &self->gpu.base;
    }
    close_device(&self->gpu.base);
    return NULL;
}

const backend vulkan_backend = {.name = "vulkan",
                                .list = list_devices,
                                .open = open_device,
                                .close = close_device,
                                .allocate = vulkan_allocate,
                                .release = vulkan_release,
                                .write = vulkan_write,
                                .read = vulkan_read,
                                .copy = vulkan_copy,
                                .wait = vulkan_wait,
                                GPU_BACKEND_ENTRIES};
