#include "base/threads.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"

enum {
    MAX_THREADS = 1024,
    LINE_BYTES = 128, /* two cache lines, which some processors fetch together */
    TEAM_SIZE = 8,    /* threads that count their arrivals on one line */
    SPINS = 64
};
static const double YIELD_SECONDS = 300e-6;

/* A number that threads wait to see change. */
typedef struct {
    alignas(LINE_BYTES) atomic_uint value;
    atomic_uint sleepers;
} event;

typedef struct {
    alignas(LINE_BYTES) atomic_int count;
} arrivals;

typedef struct {
    arrivals team; /* used in the first member of each team */
    thread_pool *pool;
    pthread_t handle;
} member;

struct thread_pool {
    event started, passed;
    arrivals teams;
    int count;
    void (*work)(void *context, int thread); /* NULL tells the workers to end */
    void *context;
    member members[];
};

/* Which member of the running pool this thread is. */
static _Thread_local int current_thread;

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static unsigned event_value(event *signal) {
    return atomic_load_explicit(&signal->value, memory_order_acquire);
}

/* Yielding costs an idle machine no more than spinning would, and on a crowded one it hands the
 * core to a thread that has work, perhaps the one awaited. */
static void event_wait(event *signal, unsigned seen) {
    for (int spin = 0; spin < SPINS; spin++) {
        if (event_value(signal) != seen) return;
        relax();
    }
    for (const double limit = clock_seconds() + YIELD_SECONDS; clock_seconds() < limit;) {
        if (event_value(signal) != seen) return;
        sched_yield();
    }
    atomic_fetch_add(&signal->sleepers, 1);
    while (atomic_load(&signal->value) == seen)
        syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    atomic_fetch_sub(&signal->sleepers, 1);
}

static void event_advance(event *signal) {
    atomic_fetch_add(&signal->value, 1);
    if (atomic_load(&signal->sleepers))
        syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static bool is_last_to_arrive(arrivals *place, int expected) {
    if (atomic_fetch_add_explicit(&place->count, 1, memory_order_acq_rel) + 1 < expected)
        return false;
    atomic_store_explicit(&place->count, 0, memory_order_relaxed);
    return true;
}

/* The last thread to arrive lets all of them pass. */
static void arrive(thread_pool *pool) {
    int first = current_thread - current_thread % TEAM_SIZE;
    int teams = DIVIDE_UP(pool->count, TEAM_SIZE);
    if (is_last_to_arrive(&pool->members[first].team, MIN_OF(TEAM_SIZE, pool->count - first)) &&
        (teams == 1 || is_last_to_arrive(&pool->teams, teams)))
        event_advance(&pool->passed);
}

void threads_barrier(thread_pool *pool) {
    if (pool->count == 1) return;
    unsigned seen = event_value(&pool->passed);
    arrive(pool);
    event_wait(&pool->passed, seen);
}

static void *serve(void *argument) {
    member *self = argument;
    thread_pool *pool = self->pool;
    current_thread = (int)(self - pool->members);
    for (unsigned seen = 0;; seen++) {
        event_wait(&pool->started, seen);
        if (!pool->work) return NULL;
        pool->work(pool->context, current_thread);
        arrive(pool);
    }
}

thread_pool *threads_create(int count, ingot_error *error) {
    if (count == 0) count = MIN_OF(threads_available(), MAX_THREADS);
    if (count < 1 || count > MAX_THREADS) {
        error_set(error, "the thread count must be 1 to %d, not %d", MAX_THREADS, count);
        return NULL;
    }
    size_t size = sizeof(thread_pool) + (size_t)count * sizeof(member);
    thread_pool *pool = aligned_alloc(LINE_BYTES, size);
    if (!pool) {
        error_set(error, "out of memory for %d threads", count);
        return NULL;
    }
    memset(pool, 0, size);
    for (pool->count = 1; pool->count < count; pool->count++) {
        member *worker = &pool->members[pool->count];
        worker->pool = pool;
        int status = pthread_create(&worker->handle, NULL, serve, worker);
        if (status) {
            error_set(error, "cannot start %d threads: %s", count, strerror(status));
            threads_free(pool);
            return NULL;
        }
    }
    return pool;
}

void threads_free(thread_pool *pool) {
    if (!pool) return;
    pool->work = NULL;
    event_advance(&pool->started);
    for (int thread = 1; thread < pool->count; thread++)
        pthread_join(pool->members[thread].handle, NULL);
    free(pool);
}

int threads_count(const thread_pool *pool) { return pool->count; }

void threads_run(thread_pool *pool, void (*work)(void *context, int thread), void *context) {
    int outer = current_thread; /* the caller may be a worker of another pool */
    current_thread = 0;
    if (pool->count > 1) {
        pool->work = work;
        pool->context = context;
        event_advance(&pool->started);
    }
    work(context, 0);
    threads_barrier(pool);
    current_thread = outer;
}

typedef struct {
    atomic_size_t next;
    size_t count;
    void (*work)(void *context, size_t item, int thread);
    void *context;
} item_queue;

static void drain(void *argument, int thread) {
    item_queue *queue = argument;
    for (;;) {
        size_t item = atomic_fetch_add_explicit(&queue->next, 1, memory_order_relaxed);
        if (item >= queue->count) return;
        queue->work(queue->context, item, thread);
    }
}

void threads_for_each(thread_pool *pool, size_t count,
                      void (*work)(void *context, size_t item, int thread), void *context) {
    item_queue queue = {.count = count, .work = work, .context = context};
    if (count <= 1)
        drain(&queue, 0);
    else
        threads_run(pool, drain, &queue);
}
