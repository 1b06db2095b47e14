/* A stand-in for libamdhip64, found through LD_LIBRARY_PATH. It holds its caller to HIP's rules:
 *
 * - Work on a stream waits until the stream is synchronised, so memory that is reused early shows.
 * - Handles and memory belong to one device, and a capture takes nothing but launches.
 * - Memory starts as NaN and ends at a guard page, and a run that succeeds gives all back.
 * - A kernel must be in the module's code object for the device. Its host form is what runs.
 *
 * MOCK_HIP lists the devices as TARGET:FREE[:REAL], joined by commas: the KiB that each reports,
 * and those that it really has. gfx9 has waves of 64, and the others of 32. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/memory.h"
#include "gpu/dialect.h"
#include "group.h"

#define REQUIRE(condition) ((condition) ? (void)0 : mock_fault("%s needs %s", __func__, #condition))

enum { OUT_OF_MEMORY = 2, NO_DEVICE = 100, NO_BINARY = 209, NOT_FOUND = 500 };
enum { MAX_DEVICES = 8, PINNED = -1, MAX_TYPES = 64, MAX_ARGUMENT_BYTES = 512 };

static struct {
    char target[16];
    size_t reported, real, used;
} devices[MAX_DEVICES];
static int device_count, current, live_objects;

typedef struct allocation {
    char *start, *mapping;
    size_t size, mapped;
    int owner;
    LIST_ENTRY(allocation) others;
} allocation;
static LIST_HEAD(, allocation) allocations;

/* A launch, or else a copy. */
typedef struct {
    host_launch launch;
    uint64_t arguments[MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
    void *to;
    const void *from;
    size_t size;
} command;

/* A stream, a graph or an executable graph. */
typedef struct queue {
    int owner;
    command *commands;
    size_t count, capacity;
    struct queue *capture;
} queue;

typedef struct {
    int owner;
    const host_kernel *kernel;
    unsigned type;
} function;

typedef struct {
    int owner;
    const char *code;
    size_t size;
    function functions[][MAX_TYPES];
} module;

static int captures;

static void *new_object(size_t size) {
    void *object = calloc(1, size);
    REQUIRE(object && size >= sizeof current);
    live_objects++;
    return memcpy(object, &current, sizeof current);
}

static int free_object(void *object) {
    live_objects--;
    free(object);
    return 0;
}

static void check_all_is_freed(int status, void *unused) {
    (void)unused;
    if (!status && live_objects) mock_fault("%d objects were never freed", live_objects);
}

/* When this library is preloaded, the machine seems to have AMD's kernel driver too. */
int access(const char *name, int type) {
    return strcmp(name, "/dev/kfd") ? faccessat(AT_FDCWD, name, type, 0) : 0;
}

int hipInit(unsigned flags) {
    REQUIRE(flags == 0 && !on_exit(check_all_is_freed, NULL));
    const char *setting = getenv("MOCK_HIP");
    char *text = (char *)(setting ? setting : "gfx1100:4194304,gfx90a:4194304");
    for (device_count = 0; *text && device_count < MAX_DEVICES; text += *text == ',') {
        const int size = (int)strcspn(text, ":");
        REQUIRE(text[size] == ':');
        snprintf(devices[device_count].target, sizeof devices->target, "%.*s", size, text);
        const size_t reported = devices[device_count].reported =
            strtoull(text + size + 1, &text, 10) << 10;
        devices[device_count++].real =
            *text == ':' ? strtoull(text + 1, &text, 10) << 10 : reported;
    }
    return 0;
}

int hipGetDeviceCount(int *count) { return (*count = device_count) ? 0 : NO_DEVICE; }

int hipSetDevice(int ordinal) {
    REQUIRE(ordinal >= 0 && ordinal < device_count);
    current = ordinal;
    return 0;
}

int hipDeviceGetName(char *name, int size, int ordinal) {
    snprintf(name, size, "mock %s", devices[ordinal].target);
    return 0;
}

static int wave_of(int ordinal) { return strncmp(devices[ordinal].target, "gfx9", 4) ? 32 : 64; }

int hipDeviceGetAttribute(int *value, int attribute, int ordinal) {
    enum { MULTIPROCESSOR_COUNT = 63, WARP_SIZE = 87 };
    REQUIRE(attribute == MULTIPROCESSOR_COUNT || attribute == WARP_SIZE);
    /* Few, and unlike, so that small cases reach both sides of the choices that depend on them. */
    *value = attribute == WARP_SIZE ? wave_of(ordinal) : wave_of(ordinal) == 32 ? 1 : 6;
    return 0;
}

const char *hipGetErrorString(int code) {
    return code == OUT_OF_MEMORY ? "out of memory" : "unknown error";
}

int hipMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    *total_bytes = devices[current].reported;
    *free_bytes = *total_bytes - MIN_OF(devices[current].used, *total_bytes);
    return 0;
}

static void *allocate(int owner, size_t size) {
    REQUIRE(size > 0 && !captures);
    const size_t page = sysconf(_SC_PAGESIZE), body = ROUND_UP(size, page);
    char *mapping = mmap(NULL, body + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mapping != MAP_FAILED && !mprotect(mapping + page, body, PROT_READ | PROT_WRITE));
    allocation *made = new_object(sizeof *made);
    *made = (allocation){mapping + page + body - ROUND_UP(size, 256), mapping, size,
                         body + 2 * page, .owner = owner};
    LIST_INSERT_HEAD(&allocations, made, others);
    if (owner != PINNED) memset(mapping + page, 0xff, body);
    return made->start;
}

static allocation *find_allocation(int owner, const void *start, size_t size) {
    for (allocation *each = LIST_FIRST(&allocations); each; each = LIST_NEXT(each, others)) {
        const uintptr_t offset = (uintptr_t)start - (uintptr_t)each->start;
        if (each->owner == owner && offset < each->size && size <= each->size - offset) return each;
    }
    mock_fault("%zu bytes at %p are not memory of owner %d", size, start, owner);
}

static int release(int owner, void *start) {
    allocation *found = find_allocation(owner, start, 1);
    REQUIRE(found->start == start && !captures);
    for (size_t i = found->size; owner != PINNED && i % 256; i++) {
        if ((uint8_t)found->start[i] != 0xff) mock_fault("a store passed the end of a buffer");
    }
    if (owner != PINNED) devices[owner].used -= found->size;
    LIST_REMOVE(found, others);
    munmap(found->mapping, found->mapped);
    return free_object(found);
}

int hipMalloc(void **memory, size_t size) {
    if (size > devices[current].real - devices[current].used) return OUT_OF_MEMORY;
    devices[current].used += size;
    *memory = allocate(current, size);
    return 0;
}

int hipHostMalloc(void **memory, size_t size, unsigned flags) {
    REQUIRE(flags == 0);
    *memory = allocate(PINNED, size);
    return 0;
}

int hipFree(void *memory) { return release(current, memory); }
int hipHostFree(void *memory) { return release(PINNED, memory); }

static int enqueue(queue *self, const command *work) {
    REQUIRE(self->owner == current);
    if (self->count == self->capacity) {
        self->capacity = 2 * self->capacity + 16;
        command *grown = realloc(self->commands, self->capacity * sizeof *work);
        REQUIRE(grown);
        self->commands = grown;
    }
    self->commands[self->count++] = *work;
    return 0;
}

static int free_queue(queue *self) {
    REQUIRE(self->owner == current);
    free(self->commands);
    return free_object(self);
}

static int enqueue_all(queue *self, const queue *graph) {
    REQUIRE(graph->owner == current && !self->capture);
    for (size_t i = 0; i < graph->count; i++) enqueue(self, &graph->commands[i]);
    return 0;
}

static int enqueue_copy(queue *stream, int to_owner, void *to, int from_owner, const void *from,
                        size_t size) {
    REQUIRE(!stream->capture && find_allocation(to_owner, to, size) &&
            find_allocation(from_owner, from, size));
    return enqueue(stream, &(command){.to = to, .from = from, .size = size});
}

int hipMemcpyHtoDAsync(void *to, const void *from, size_t size, queue *stream) {
    return enqueue_copy(stream, current, to, PINNED, from, size);
}

int hipMemcpyDtoHAsync(void *to, const void *from, size_t size, queue *stream) {
    return enqueue_copy(stream, PINNED, to, current, from, size);
}

int hipMemcpyDtoDAsync(void *to, const void *from, size_t size, queue *stream) {
    return enqueue_copy(stream, current, to, current, from, size);
}

int hipStreamCreateWithFlags(queue **stream, unsigned flags) {
    REQUIRE(flags <= 1);
    *stream = new_object(sizeof(queue));
    return 0;
}

int hipStreamDestroy(queue *stream) {
    REQUIRE(!stream->count);
    return free_queue(stream);
}

int hipStreamSynchronize(queue *stream) {
    REQUIRE(stream->owner == current && !stream->capture);
    for (size_t i = 0; i < stream->count; i++) {
        command *work = &stream->commands[i];
        work->launch.arguments = work->arguments;
        if (work->launch.kernel) group_launch(&work->launch);
        if (work->size) memcpy(work->to, work->from, work->size);
    }
    stream->count = 0;
    return 0;
}

int hipStreamBeginCapture(queue *stream, int mode) {
    REQUIRE(stream->owner == current && !stream->capture && mode >= 0 && mode <= 2);
    stream->capture = new_object(sizeof(queue));
    captures++;
    return 0;
}

int hipStreamEndCapture(queue *stream, queue **graph) {
    REQUIRE(stream->capture);
    *graph = stream->capture;
    stream->capture = NULL;
    captures--;
    return 0;
}

int hipGraphInstantiateWithFlags(queue **executable, queue *graph, unsigned long long flags) {
    REQUIRE(flags == 0);
    return enqueue_all(*executable = new_object(sizeof(queue)), graph);
}

int hipGraphLaunch(queue *executable, queue *stream) { return enqueue_all(stream, executable); }
int hipGraphDestroy(queue *graph) { return free_queue(graph); }
int hipGraphExecDestroy(queue *executable) { return free_queue(executable); }

/* A bundle is its mark and a count, and then an offset, a size and a counted name for each part. */
int hipModuleLoadData(module **loaded, const char *image) {
    static const char mark[] = "__CLANG_OFFLOAD_BUNDLE__";
    REQUIRE(!memcmp(image, mark, strlen(mark)));
    const char *next = image + strlen(mark), *target = devices[current].target;
    uint64_t count, part[3];
    memcpy(&count, next, sizeof count);
    size_t kernels = 0;
    while (host_kernels[kernels].name) kernels++;
    for (next += sizeof count; count--;) {
        memcpy(part, next, sizeof part);
        next += sizeof part + part[2];
        if (memcmp(next - strlen(target), target, strlen(target))) continue;
        REQUIRE(!memcmp(image + part[0], "\177ELF", 4));
        *loaded = new_object(sizeof(module) + kernels * MAX_TYPES * sizeof(function));
        (*loaded)->code = image + part[0];
        (*loaded)->size = part[1];
        return 0;
    }
    return NO_BINARY;
}

int hipModuleUnload(module *loaded) { return free_object(loaded); }

int hipModuleGetFunction(function **found, module *loaded, const char *name) {
    REQUIRE(loaded->owner == current);
    for (const host_kernel *kernel = host_kernels; kernel->name; kernel++) {
        const size_t size = strlen(kernel->name);
        if (strncmp(name, kernel->name, size) || name[size] != (kernel->is_typed ? '_' : 0))
            continue;
        const unsigned type = kernel->is_typed ? strtoul(name + size + 1, NULL, 10) : 0;
        REQUIRE(type < MAX_TYPES);
        function *known = &loaded->functions[kernel - host_kernels][type];
        char descriptor[80];
        const int length = snprintf(descriptor, sizeof descriptor, "%s.kd", name);
        if (!known->kernel && !memmem(loaded->code, loaded->size, descriptor, length + 1)) break;
        *known = (function){current, kernel, type};
        *found = known;
        return 0;
    }
    return NOT_FOUND;
}

int hipModuleLaunchKernel(const function *called, unsigned x, unsigned y, unsigned z,
                          unsigned threads_x, unsigned threads_y, unsigned threads_z,
                          unsigned shared_bytes, queue *stream, void **parameters, void **extra) {
    REQUIRE(called->owner == current && !shared_bytes && !parameters);
    REQUIRE(threads_x == GROUP_THREADS && threads_y == 1 && threads_z == 1);
    REQUIRE(x && y && z && x <= UINT32_MAX / threads_x && y <= UINT16_MAX && z <= UINT16_MAX);
    REQUIRE((uintptr_t)extra[0] == 1 && (uintptr_t)extra[2] == 2 && (uintptr_t)extra[4] == 3);
    REQUIRE(*(size_t *)extra[3] == called->kernel->argument_bytes);
    command work = {.launch = {called->kernel, called->type, wave_of(current), {x, y, z}, NULL}};
    memcpy(work.arguments, extra[1], called->kernel->argument_bytes);
    return enqueue(stream->capture ? stream->capture : stream, &work);
}
