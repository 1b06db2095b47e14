/* The CPU as a device. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "cpu/matrix.h"
#include "ref/host.h"

enum { HUGE_PAGE = 2 << 20, SMALL_START = 256 << 10 };
enum { SLICE_TOKENS = 256 }; /* about as many rows as one product takes */
/* A piece is read as up to 16 streams, which like a panel's must not be a power of two apart. */
enum { PROBE_PIECE = 16 * ((256 << 10) + STREAM_GAP), PROBE_BYTES = 128 * PROBE_PIECE };

static int list_devices(ingot_device_info *devices, int capacity) {
    ingot_error error;
    const cpu_kernels *kernels = cpu_kernels_choose(getenv("INGOT_CPU"), &error);
    if (capacity > 0) host_describe(devices, "cpu", kernels ? kernels->name : error.message);
    return capacity > 0;
}

static void close_device(device *self) {
    cpu_device *cpu = (cpu_device *)self;
    threads_free(cpu->pool);
    host_release(self, cpu->scratch);
    free(cpu->counters);
    free(cpu);
}

static device *open_device(int index, int threads, ingot_error *error) {
    (void)index;
    const cpu_kernels *kernels = cpu_kernels_choose(getenv("INGOT_CPU"), error);
    cpu_device *cpu = kernels ? memory_new(1, sizeof *cpu, error) : NULL;
    if (!cpu) return NULL;
    cpu->base.backend = &cpu_backend;
    cpu->kernels = kernels;
    host_describe(&cpu->base.info, "cpu", kernels->name);
    cpu->pool = threads_create(threads, error);
    if (cpu->pool) {
        cpu->counters = aligned_alloc(alignof(item_counter), threads * sizeof(item_counter));
        if (cpu->counters) return &cpu->base;
        error_set(error, "out of memory for %d threads", threads);
    }
    close_device(&cpu->base);
    return NULL;
}

/* Huge pages spare the TLB. A buffer starts in small ones, so that using a little of it, as a short
 * run does, commits only a little. */
device_buffer *cpu_allocate(device *self, size_t size, ingot_error *error) {
    if (size < HUGE_PAGE || size > SIZE_MAX / 2) return host_allocate(self, size, error);
    const size_t kept = ROUND_UP(size, (size_t)sysconf(_SC_PAGESIZE));
    device_buffer *buffer = host_allocate(self, kept + HUGE_PAGE, error);
    if (!buffer) return NULL;
    uint8_t *mapped = buffer->host;
    const size_t skipped = -((uintptr_t)mapped + SMALL_START) % HUGE_PAGE;
    if (skipped) munmap(mapped, skipped);
    munmap(mapped + skipped + kept, HUGE_PAGE - skipped);
    *buffer = (device_buffer){.size = size, .host = mapped + skipped};
    madvise(buffer->host, size, MADV_HUGEPAGE);
    return buffer;
}

/* Only matrices have a layout of their own; for any other weight the device stands in. */
static void *load_weight(device *self, const weight *source, ingot_error *error) {
    if (source->role == WEIGHT_VECTOR && source->is_mapped)
        matrix_map_vector((cpu_device *)self, source);
    if (source->role != WEIGHT_MATRIX) return self;
    return matrix_load((cpu_device *)self, source, error);
}

static void free_weight(device *self, void *resident) {
    if (resident && resident != self) matrix_free((cpu_device *)self, resident);
}

static bool accepts(const device *self, const op *node) {
    (void)self, (void)node;
    return true;
}

/* Each slice would read a matrix that has no copy from the file again. */
static int slice_tokens(const device *self) {
    return ((const cpu_device *)self)->lacks_room ? 0 : SLICE_TOKENS;
}

typedef struct {
    const cpu_kernels *kernels;
    uint8_t *bytes;
    int streams, ahead;
} probe;

static void fill_piece(void *context, size_t piece, int thread) {
    (void)thread;
    memset(((probe *)context)->bytes + piece * PROBE_PIECE, 1, PROBE_PIECE);
}

static void read_piece(void *context, size_t piece, int thread) {
    (void)thread;
    const probe *job = context;
    job->kernels->stream(job->bytes + piece * PROBE_PIECE, PROBE_PIECE / job->streams, job->streams,
                         job->ahead);
}

static bool measure_bandwidth(device *self, double *bytes_per_second, ingot_error *error) {
    const cpu_device *cpu = (cpu_device *)self;
    device_buffer *buffer = cpu_allocate(self, PROBE_BYTES, error);
    if (!buffer) return false;
    probe job = {cpu->kernels, buffer->host, 1, 0};
    threads_for_each(cpu->pool, PROBE_BYTES / PROBE_PIECE, fill_piece, &job);
    *bytes_per_second = 0;
    /* Processors differ in what suits them, so the limit is the best of several ways. */
    static const int streams[] = {1, 4, 8, 16}, aheads[] = {0, 1024, 4096, 8192, 32768};
    for (size_t round = 0; round < COUNT_OF(streams) * COUNT_OF(aheads); round++) {
        job.streams = streams[round / COUNT_OF(aheads)];
        job.ahead = aheads[round % COUNT_OF(aheads)] / job.streams;
        const double start = clock_seconds();
        threads_for_each(cpu->pool, PROBE_BYTES / PROBE_PIECE, read_piece, &job);
        *bytes_per_second = fmax(*bytes_per_second, PROBE_BYTES / (clock_seconds() - start));
    }
    host_release(self, buffer);
    return true;
}

const backend cpu_backend = {
    .name = "cpu",
    .list = list_devices,
    .open = open_device,
    .close = close_device,
    .allocate = cpu_allocate,
    .release = host_release,
    .write = host_write,
    .read = host_read,
    .copy = host_copy,
    .load_weight = load_weight,
    .free_weight = free_weight,
    .accepts = accepts,
    .prepare = cpu_prepare,
    .free_plan = cpu_free_plan,
    .run = cpu_run,
    .wait = host_wait,
    .measure_bandwidth = measure_bandwidth,
    .slice_tokens = slice_tokens,
};
