/* A pool of threads that all run one function and meet at barriers. */
#ifndef INGOT_BASE_THREADS_H
#define INGOT_BASE_THREADS_H

#include "ingot/base.h"

typedef struct thread_pool thread_pool;

/* The cores that affinity and the cgroup's quota allow; at least 1. */
int threads_available(void);

/* `count` includes the calling thread; 0 means threads_available(). */
thread_pool *threads_create(int count, ingot_error *error);
void threads_free(thread_pool *pool);
int threads_count(const thread_pool *pool);

/* Calls `work` once on each thread, the caller being thread 0, and returns when all have. */
void threads_run(thread_pool *pool, void (*work)(void *context, int thread), void *context);

/* Inside threads_run: returns once every thread has called it. */
void threads_barrier(thread_pool *pool);

/* Calls `work` once for each item in [0, count), on whichever thread is free. */
void threads_for_each(thread_pool *pool, size_t count,
                      void (*work)(void *context, size_t item, int thread), void *context);

#endif
