/* Runs a kernel's groups on the host, with a fibre for each thread. */
#ifndef INGOT_TESTS_HIP_GROUP_H
#define INGOT_TESTS_HIP_GROUP_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name;
    void (*run)(unsigned type, const void *arguments);
    size_t argument_bytes;
    bool is_typed;
} host_kernel;

/* Ends with an entry that has no name. */
extern const host_kernel host_kernels[];

typedef struct {
    const host_kernel *kernel;
    unsigned type, wave, groups[3];
    const void *arguments;
} host_launch;

void group_launch(const host_launch *launch);

/* Ends the process: the product has broken a rule of the runtime or of the dialect. */
_Noreturn void mock_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The rest is for the kernels. */
typedef struct {
    unsigned thread, group[3], wave;
    bool has_awaited;
} thread_place;

extern thread_place group_now __attribute__((visibility("hidden")));

void group_barrier(void);
unsigned group_shuffle(unsigned bits, unsigned mask);

#endif
