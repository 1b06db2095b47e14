/* Threads drift as far apart as the dialect allows: a wave runs alone from one barrier to the next,
 * and each of its lanes from one shuffle to the next. The order of groups, waves and lanes is drawn
 * anew for each launch, so a race shows as a rerun that differs. */
#include "group.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "gpu/dialect.h"

/* The odd size spreads the stacks over the cache's sets. */
enum { STACK_BYTES = (64 << 10) + 448 };

typedef enum { AT_SHUFFLE, AT_BARRIER, AT_END } stop;

#ifdef __x86_64__
/* swapcontext makes a system call, and would take twenty times as long. */
typedef struct {
    void *stack;
} context;

void switch_context(context *from, context *to) __attribute__((visibility("hidden")));
__asm__(
    ".pushsection .text\nswitch_context:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n.popsection");

static void start_context(context *self, char *stack, void (*body)(void)) {
    enum { SAVED_REGISTERS = 6 };
    char *resume = stack + STACK_BYTES - 16;
    memcpy(resume, (const void *)&body, sizeof body);
    self->stack = resume - SAVED_REGISTERS * sizeof(void *);
}
#else
typedef ucontext_t context;

static void switch_context(context *from, context *to) { swapcontext(from, to); }

static void start_context(context *self, char *stack, void (*body)(void)) {
    getcontext(self);
    self->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(self, body, 0);
}
#endif

thread_place group_now;

static const host_launch *running;
static context scheduler, fibres[GROUP_THREADS];
static unsigned order;         /* threads run in the order of their numbers ^ this */
static unsigned lanes_stopped; /* of the wave that runs */
static stop wave_stop;
static unsigned shuffle_round, shuffled[2][GROUP_THREADS];

void mock_fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("mock HIP: ", stderr);
    if (running) fprintf(stderr, "%s, thread %u: ", running->kernel->name, group_now.thread);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

/* Hands over to the wave's next lane, which after a shuffle is its first again. */
static void stop_at(stop reason) {
    if (lanes_stopped && reason != wave_stop) mock_fault("a wave's lanes have parted");
    wave_stop = reason;
    const unsigned thread = group_now.thread, last = group_now.wave - 1;
    const bool has_awaited = group_now.has_awaited;
    lanes_stopped = (lanes_stopped + 1) & last;
    if (!lanes_stopped) shuffle_round ^= 1;
    const unsigned next = (thread & ~last) | (lanes_stopped ^ (order & last));
    group_now.thread = next;
    switch_context(&fibres[thread],
                   lanes_stopped || reason == AT_SHUFFLE ? &fibres[next] : &scheduler);
    group_now.has_awaited = has_awaited;
}

void group_barrier(void) { stop_at(AT_BARRIER); }

unsigned group_shuffle(unsigned bits, unsigned mask) {
    if (mask >= group_now.wave) mock_fault("a shuffle leaves its wave");
    unsigned *slots = shuffled[shuffle_round];
    slots[group_now.thread] = bits;
    stop_at(AT_SHUFFLE);
    return slots[group_now.thread ^ mask];
}

static void run_fibre(void) {
    for (;;) {
        group_now.has_awaited = false;
        running->kernel->run(running->type, running->arguments);
        stop_at(AT_END);
    }
}

static void run_group(void) {
    do {
        stop group_stop = AT_END;
        for (unsigned first = 0; first < GROUP_THREADS; first += group_now.wave) {
            group_now.thread = first ^ order;
            switch_context(&scheduler, &fibres[group_now.thread]);
            if (first && wave_stop != group_stop) mock_fault("some waves miss a barrier");
            group_stop = wave_stop;
        }
    } while (wave_stop != AT_END);
}

void group_launch(const host_launch *launch) {
    /* The linker bounds the section that holds the kernels' shared arrays. */
    extern char shared_start[] __asm__("__start_group_shared");
    extern char shared_end[] __asm__("__stop_group_shared");
    static _Alignas(64) char stacks[GROUP_THREADS][STACK_BYTES];
    static uint32_t random;
    for (unsigned i = 0; !random && i < GROUP_THREADS; i++) {
        start_context(&fibres[i], stacks[i], run_fibre);
    }
    random = (random * 1664525U + 1013904223U) | 1U;
    order = (random >> 16) % GROUP_THREADS;
    memset(shared_start, 0xff, shared_end - shared_start);
    running = launch;
    group_now.wave = launch->wave;
    const size_t count = (size_t)launch->groups[0] * launch->groups[1] * launch->groups[2];
    for (size_t i = 0; i < count; i++) {
        size_t index = random >> 31 ? count - 1 - i : i;
        for (int axis = 0; axis < 3; index /= launch->groups[axis++]) {
            group_now.group[axis] = index % launch->groups[axis];
        }
        run_group();
    }
    running = NULL;
}
