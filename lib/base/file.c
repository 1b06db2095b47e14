/* Reading whole files. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/error.h"

/* A mapping's last page is readable to its end, which would hide a parser's small overruns from
 * AddressSanitizer. These are null in a program without it. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
__attribute__((weak)) void __asan_poison_memory_region(const volatile void *start, size_t size);
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *start, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */

static void mark_slack(file_mapping mapping, void (*mark)(const volatile void *, size_t)) {
    if (mark) mark(mapping.data + mapping.size, -mapping.size % (size_t)getpagesize());
}

static bool map_descriptor(int descriptor, file_mapping *mapping, ingot_error *error) {
    struct stat status;
    if (fstat(descriptor, &status)) return FAIL(error, "%s", strerror(errno));
    if (S_ISDIR(status.st_mode)) return FAIL(error, "is a directory, not a file");
    if (!S_ISREG(status.st_mode)) {
        return FAIL(error, "is a pipe or a device, which cannot be mapped; save it as a file");
    }
    const size_t size = (size_t)status.st_size;
    const void *data = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0) : "";
    if (data == MAP_FAILED) return FAIL(error, "cannot map %zu bytes: %s", size, strerror(errno));
    *mapping = (file_mapping){data, size};
    mark_slack(*mapping, __asan_poison_memory_region);
    return true;
}

bool file_map(const char *path, file_mapping *mapping, ingot_error *error) {
    *mapping = (file_mapping){0};
    /* Without O_NONBLOCK, opening a named pipe waits for a writer. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return FAIL_ERRNO(error, path);
    const bool ok = map_descriptor(descriptor, mapping, error);
    close(descriptor);
    return ok || FAIL_WITHIN(error, "%s", path);
}

void file_drop_pages(const uint8_t *start, const uint8_t *end) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    start -= (uintptr_t)start % page;
    madvise((void *)start, (size_t)(end - start), MADV_DONTNEED);
}

void file_unmap(file_mapping *mapping) {
    if (mapping->size) {
        mark_slack(*mapping, __asan_unpoison_memory_region);
        munmap((void *)mapping->data, mapping->size);
    }
    *mapping = (file_mapping){0};
}

static bool read_stream(gzFile stream, size_t limit, ingot_bytes *bytes, ingot_error *error) {
    char piece[1 << 16];
    size_t total = 0;
    for (int count; (count = gzread(stream, piece, sizeof piece)) > 0;) {
        total += (size_t)count;
        if (total > limit) return FAIL(error, "is larger than the limit of %zu bytes", limit);
        if (!ingot_bytes_append(bytes, piece, (size_t)count, error)) return false;
    }
    int status = Z_OK;
    gzerror(stream, &status);
    switch (status) {
    case Z_OK: return ingot_bytes_append(bytes, "", 0, error);
    case Z_ERRNO: return FAIL(error, "%s", strerror(errno));
    case Z_MEM_ERROR: return FAIL(error, "out of memory");
    case Z_BUF_ERROR: return FAIL(error, "the gzip data is cut off");
    default: return FAIL(error, "the gzip data is damaged");
    }
}

bool file_read(const char *path, size_t limit, ingot_bytes *bytes, ingot_error *error) {
    const bool is_standard = !strcmp(path, "-");
    const char *name = is_standard ? "standard input" : path;
    const int descriptor = is_standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return FAIL_ERRNO(error, name);
    gzFile stream = gzdopen(descriptor, "rb");
    if (!stream) {
        close(descriptor);
        return FAIL(error, "%s: out of memory", name);
    }
    const bool ok = read_stream(stream, limit, bytes, error);
    gzclose(stream);
    return ok || FAIL_WITHIN(error, "%s", name);
}
