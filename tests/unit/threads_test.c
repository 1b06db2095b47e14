#include "base/threads.h"

#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>
/* cmocka.h needs the headers above. */
#include <cmocka.h>

#include "base/memory.h"

enum { MOST_THREADS = 19, ROUNDS = 20, ITEMS = 1000 };

typedef struct {
    thread_pool *pool;
    int rounds[MOST_THREADS], faults[MOST_THREADS];
} lockstep;

static void keep_step(void *context, int thread) {
    lockstep *state = context;
    for (int round = 1; round <= ROUNDS; round++) {
        state->rounds[thread] = round;
        threads_barrier(state->pool);
        for (int other = 0; other < threads_count(state->pool); other++)
            state->faults[thread] += state->rounds[other] != round;
        threads_barrier(state->pool);
    }
}

static void barriers_keep_threads_in_step(void **unused) {
    (void)unused;
    static const int counts[] = {1, 2, 8, 9, MOST_THREADS};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        ingot_error error;
        lockstep state = {.pool = threads_create(counts[i], &error)};
        assert_non_null(state.pool);
        threads_run(state.pool, keep_step, &state);
        usleep(2000); /* long enough for the workers to fall asleep */
        threads_run(state.pool, keep_step, &state);
        for (int thread = 0; thread < counts[i]; thread++) {
            assert_int_equal(state.rounds[thread], ROUNDS);
            assert_int_equal(state.faults[thread], 0);
        }
        threads_free(state.pool);
    }
}

static void visit(void *context, size_t item, int thread) {
    (void)thread;
    ((int *)context)[item]++;
}

static void each_item_is_visited_once(void **unused) {
    (void)unused;
    ingot_error error;
    thread_pool *pool = threads_create(3, &error);
    assert_non_null(pool);
    static const size_t counts[] = {0, 1, 2, ITEMS};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int visits[ITEMS] = {0};
        threads_for_each(pool, counts[i], visit, visits);
        for (size_t item = 0; item < ITEMS; item++)
            assert_int_equal(visits[item], item < counts[i]);
    }
    threads_free(pool);
}

static void the_default_count_follows_affinity(void **unused) {
    (void)unused;
    cpu_set_t before, one;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(threads_available(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
    assert_in_range(threads_available(), 1, CPU_COUNT(&before));
}

static void an_absurd_count_is_refused(void **unused) {
    (void)unused;
    ingot_error error;
    assert_null(threads_create(1000000, &error));
    assert_non_null(strstr(error.message, "1000000"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(barriers_keep_threads_in_step),
        cmocka_unit_test(each_item_is_visited_once),
        cmocka_unit_test(the_default_count_follows_affinity),
        cmocka_unit_test(an_absurd_count_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
