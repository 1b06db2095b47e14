/* Buffers in host memory, for the backends that compute there. */
#ifndef INGOT_REF_HOST_H
#define INGOT_REF_HOST_H

#include "graph/backend.h"

/* Fills in the name, the description and the memory that the system and the cgroup can give. */
void host_describe(ingot_device_info *info, const char *name, const char *description);

/* These are `backend`'s functions of the same names. Buffers are aligned to a page. */
device_buffer *host_allocate(device *self, size_t size, ingot_error *error);
void host_release(device *self, device_buffer *buffer);
bool host_write(device *self, device_buffer *to, size_t offset, const void *data, size_t size,
                ingot_error *error);
bool host_read(device *self, const device_buffer *from, size_t offset, void *data, size_t size,
               ingot_error *error);
bool host_copy(device *self, device_buffer *buffer, size_t to, size_t from, size_t size,
               ingot_error *error);
bool host_wait(device *self, ingot_error *error);

#endif
