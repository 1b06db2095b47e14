#include "ref/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/memory.h"

/* The number after `label` on a line of a kernel file, or 0. */
static uint64_t read_number(const char *path, const char *label) {
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    uint64_t number = 0;
    for (char line[128]; !number && fgets(line, sizeof line, file);) {
        if (!strncmp(line, label, strlen(label))) number = strtoull(line + strlen(label), NULL, 10);
    }
    fclose(file);
    return number;
}

void host_describe(ingot_device_info *info, const char *name, const char *description) {
    *info = (ingot_device_info){.total_bytes = read_number("/proc/meminfo", "MemTotal:") << 10,
                                .free_bytes = read_number("/proc/meminfo", "MemAvailable:") << 10};
    const uint64_t limit = read_number("/sys/fs/cgroup/memory.max", "");
    if (limit) info->free_bytes = MIN_OF(info->free_bytes, limit);
    snprintf(info->name, sizeof info->name, "%s", name);
    snprintf(info->description, sizeof info->description, "%s", description);
}

device_buffer *host_allocate(device *self, size_t size, ingot_error *error) {
    device_buffer *buffer = memory_new(1, sizeof *buffer, error);
    if (!buffer) return NULL;
    buffer->size = MAX_OF(size, 1);
    buffer->host = mmap(NULL, buffer->size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (buffer->host != MAP_FAILED) return buffer;
    error_set(error, "%s: out of memory: %zu bytes needed", self->info.name, size);
    free(buffer);
    return NULL;
}

void host_release(device *self, device_buffer *buffer) {
    (void)self;
    if (buffer) munmap(buffer->host, buffer->size);
    free(buffer);
}

bool host_write(device *self, device_buffer *to, size_t offset, const void *data, size_t size,
                ingot_error *error) {
    (void)self, (void)error;
    memcpy((char *)to->host + offset, data, size);
    return true;
}

bool host_read(device *self, const device_buffer *from, size_t offset, void *data, size_t size,
               ingot_error *error) {
    (void)self, (void)error;
    memcpy(data, (const char *)from->host + offset, size);
    return true;
}

bool host_copy(device *self, device_buffer *buffer, size_t to, size_t from, size_t size,
               ingot_error *error) {
    return host_write(self, buffer, to, (const char *)buffer->host + from, size, error);
}

bool host_wait(device *self, ingot_error *error) {
    (void)self, (void)error;
    return true;
}
