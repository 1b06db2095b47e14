/* What must hold bit for bit in a session on the CPU, for each model given:
 *
 *   check_sessions LENGTH MODEL...
 *
 * Every check compares with the logits of one text of 135 to 1024 tokens, from a single step. */
#include <stdio.h>
#include <stdlib.h>

#include "../support/subject.h"
#include "base/memory.h"
#include "run/session.h"

enum { SHORTEST = 135, LONGEST = 1024, FORK_AT = 70, TAIL = 5 };

typedef struct {
    const char *path;
    int length;
    ingot_model_options options;
    subject self;
    ingot_bytes whole;
    int failures;
} fixture;

static void expect(fixture *test, bool holds, const char *what) {
    if (!holds) printf("not ok %s: %s\n", test->path, what);
    test->failures += !holds;
}

/* Frees `found`, which must be the text's logits from position `first` on. */
static void expect_logits(fixture *test, ingot_bytes *found, int first, const char *what) {
    expect(test, is_part_of(found, &test->whole, sizeof(float) * test->self.vocabulary * first),
           what);
    ingot_bytes_free(found);
}

static void clear(const subject *self) {
    for (int i = 0; i < 4; i++) ingot_session_rewind(self->session, i, 0);
}

static void expect_continuation(fixture *test, int sequence, const char *what) {
    ingot_bytes found = {0};
    const int first = ingot_session_length(test->self.session, sequence);
    subject_feed(&test->self, (subject_span){sequence, 0, TAIL, &found}, TAIL);
    expect_logits(test, &found, first, what);
}

static void check_batches(fixture *test) {
    ingot_bytes found = {0};
    clear(&test->self);
    subject_feed(&test->self, (subject_span){0, 0, FORK_AT, &found}, 1);
    subject_feed(&test->self, (subject_span){0, 0, test->length - FORK_AT, &found}, 7);
    expect_logits(test, &found, 0, "batches of 1 and 7");
}

static void check_neighbours(fixture *test) {
    static const int counts[][3] = {{9, 0, 2}, {1, 1, 1}, {0, 33, 5}, {12, 1, 0}, {3, 35, 1}};
    ingot_bytes found = {0}, others = {0};
    clear(&test->self);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        const subject_span spans[] = {{3, 1, counts[i][0], &others},
                                      {1, 0, counts[i][1], &found},
                                      {0, 2, counts[i][2], NULL}};
        subject_step(&test->self, spans, 3);
    }
    expect_logits(test, &found, 0, "beside other sequences");
    ingot_bytes_free(&others);
}

/* Sequence 1 holds FORK_AT tokens, which end inside a page. */
static void check_copies(fixture *test) {
    ingot_session *session = test->self.session;
    ingot_bytes saved = {0};
    ingot_error error;
    subject_require(ingot_session_fork(session, 1, 0, &error) &&
                        ingot_session_fork(session, 0, 2, &error) &&
                        ingot_session_save(session, 2, &saved, &error),
                    &error);
    subject_feed(&test->self, (subject_span){1, 1, 3, NULL}, 3);
    expect_continuation(test, 0, "a fork, after its source went another way");
    ingot_session_rewind(session, 0, 0);
    expect_continuation(test, 2, "a fork of a fork that is gone");

    const ingot_text whole = {saved.data, saved.size}, cut = {saved.data, saved.size - 1};
    expect(test, !ingot_session_restore(session, 3, cut, &error), "a cut-off state is refused");
    expect(test, !ingot_session_length(session, 3), "a refused state leaves nothing");
    subject_require(ingot_session_restore(session, 3, whole, &error), &error);
    expect(test, ingot_session_length(session, 3) == FORK_AT, "the length of a restored sequence");
    expect_continuation(test, 3, "a restored sequence");
    ingot_bytes_free(&saved);
}

/* Sequence 1 holds FORK_AT tokens of the text, and then three others. */
static void check_rewinding(fixture *test) {
    ingot_session *session = test->self.session;
    const bool is_recurrent = ingot_model_describe(test->self.model)->is_recurrent;
    const int reached = ingot_session_rewind(session, 1, 60);
    expect(test, reached == (is_recurrent ? 0 : 60), "the length that a rewind reaches");
    expect_continuation(test, 1, "a rewound sequence");
    expect_continuation(test, 2, "a sequence that shares pages with a rewound one");
}

/* Small steps and two threads, and nothing but the last token's logits. */
static void check_small_session(fixture *test) {
    ingot_model_options options = test->options;
    options.threads = 2;
    options.capacity.batch = 16;
    subject small = subject_open(test->path, &options);
    ingot_bytes found = {0};
    subject_feed(&small, (subject_span){0, 0, test->length - TAIL, NULL}, 16);
    subject_feed(&small, (subject_span){0, 0, TAIL, &found}, 2);
    expect_logits(test, &found, test->length - TAIL, "two threads, and steps with no outputs");

    const page_set *windows = &small.session->pages[POOL_WINDOW];
    if (windows->page_count) {
        const int held = DIVIDE_UP(test->length, PAGE_TOKENS);
        expect(test, windows->fresh < held, "pages behind the window are used again");
        expect(test, !ingot_session_rewind(small.session, 0, 50), "a rewind into freed pages");
    }
    subject_close(&small);
}

/* Slices, on every family, end where outputs begin, and can be undone together. */
static void check_slices(fixture *test) {
    ingot_session *session = test->self.session;
    int32_t tokens[LONGEST];
    for (int i = 0; i < test->length; i++) tokens[i] = subject_token(&test->self, 0, i);
    const int usual = session->slice_tokens, outputs = test->length - FORK_AT;
    session->slice_tokens = 32;
    clear(&test->self);
    ingot_bytes found = {0};
    ingot_error error;
    const ingot_span span = {0, tokens, test->length, outputs, NULL};
    subject_require(ingot_session_step(session, &span, 1, &error), &error);
    expect(test, session->step->token_count < test->length, "a long span is sliced");
    subject_keep_logits(&test->self, 0, outputs, &found);
    expect_logits(test, &found, FORK_AT, "slices");
    ingot_session_rewind(session, 0, 1);
    expect(
        test,
        ingot_session_length(session, 0) == !ingot_model_describe(test->self.model)->is_recurrent,
        "a rewind into the first slice");
    expect_continuation(test, 0, "a sequence rewound into the first slice");
    session->slice_tokens = usual;
}

static void check_split_ops(fixture *test) {
    ingot_model_options options = test->options;
    options.unfused = true;
    subject split = subject_open(test->path, &options);
    ingot_bytes found = {0};
    expect(test, ingot_model_op_count(split.model) > ingot_model_op_count(test->self.model),
           "unfused makes more ops");
    subject_feed(&split, (subject_span){0, 0, 20, &found}, 19);
    expect_logits(test, &found, 0, "split ops");
    subject_close(&split);
}

static int check_model(const char *path, int length) {
    /* The cache types take turns, as do F32 and quantized files among the arguments. */
    static const ingot_type caches[] = {INGOT_F16, INGOT_Q8_0, INGOT_F32, INGOT_F16, INGOT_Q4_0};
    static size_t turn;
    fixture test = {path, length, .options = subject_options("cpu")};
    ingot_capacity *capacity = &test.options.capacity;
    capacity->context = capacity->batch = capacity->outputs = length;
    capacity->key_type = caches[turn++ % COUNT_OF(caches)];
    capacity->value_type = caches[turn % COUNT_OF(caches)];
    test.self = subject_open(path, &test.options);
    subject_feed(&test.self, (subject_span){0, 0, length, &test.whole}, length);
    check_batches(&test);
    check_neighbours(&test);
    check_copies(&test);
    check_rewinding(&test);
    check_slices(&test);
    check_small_session(&test);
    check_split_ops(&test);
    if (!test.failures) printf("ok %s\n", path);
    ingot_bytes_free(&test.whole);
    subject_close(&test.self);
    return test.failures;
}

int main(int argc, char **argv) {
    const long length = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
    if (length < SHORTEST || length > LONGEST) return 2;
    int failures = 0;
    for (int i = 2; i < argc; i++) failures += check_model(argv[i], (int)length);
    return failures > 0;
}
