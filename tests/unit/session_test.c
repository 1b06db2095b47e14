/* What a session refuses, and what it reports beside logits. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "../support/subject.h"
#include "base/memory.h"

#define TOY "tests/data/toy.gguf"

static const int32_t tokens[40] = {70, 71, 72, 73};

static ingot_model_options small_options(void) {
    ingot_model_options options = subject_options("ref");
    options.capacity = (ingot_capacity){32, 2, 8, 4, INGOT_F16, INGOT_F16};
    return options;
}

static void assert_refused(bool ok, const ingot_error *error, const char *part) {
    assert_false(ok);
    if (!strstr(error->message, part)) fail_msg("'%s' lacks '%s'", error->message, part);
}

static void a_refused_step_changes_nothing(void **state) {
    (void)state;
    const ingot_model_options options = small_options();
    subject toy = subject_open(TOY, &options);
    const int32_t outside[] = {toy.vocabulary}, negative[] = {-1};
    const struct {
        ingot_span span;
        const char *message;
    } cases[] = {
        {{2, tokens, 1, 1, NULL}, "no sequence 2"},
        {{-1, tokens, 1, 1, NULL}, "no sequence -1"},
        {{0, tokens, 1, 1, NULL}, "two spans"},
        {{1, tokens, 0, 0, NULL}, "no tokens"},
        {{1, tokens, -1, 0, NULL}, "a span of -1 tokens"},
        {{1, tokens, 1, 2, NULL}, "cannot give 2 outputs"},
        {{1, tokens, 8, 1, NULL}, "not 9 and 2"},
        {{1, tokens, 4, 4, NULL}, "not 5 and 5"},
        {{1, tokens, 33, 1, NULL}, "33 tokens do not fit in a context of 32"},
        {{1, outside, 1, 1, NULL}, "outside the model's vocabulary"},
        {{1, tokens, 1, 1, negative}, "token -1 is outside"},
    };
    ingot_error error;
    ingot_bytes before = {0};
    subject_feed(&toy, (subject_span){0, 0, 1, &before}, 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const ingot_span spans[] = {{0, tokens, 1, 1, NULL}, cases[i].span};
        assert_refused(ingot_session_step(toy.session, spans, 2, &error), &error, cases[i].message);
        assert_int_equal(ingot_session_length(toy.session, 0), 1);
        assert_memory_equal(ingot_session_logits(toy.session, 0, &error), before.data, before.size);
    }
    assert_refused(ingot_session_feed(toy.session, 0, tokens, 32, &error), &error, "33 tokens");
    assert_refused(ingot_session_logits(toy.session, 1, &error), &error, "no output row 1");
    assert_true(ingot_session_feed(toy.session, 0, tokens, 31, &error));
    ingot_bytes_free(&before);
    subject_close(&toy);
}

static void capacities_past_the_limits_are_refused(void **state) {
    (void)state;
    static const struct {
        ingot_capacity capacity;
        const char *message;
    } cases[] = {
        {{-1, 1, 1, 1, INGOT_F16, INGOT_F16}, "the context must be"},
        {{1 << 30, 1, 1, 1, INGOT_F16, INGOT_F16}, "the context must be"},
        {{8, 0, 1, 1, INGOT_F16, INGOT_F16}, "number of sequences"},
        {{8, 1, 1 << 20, 1, INGOT_F16, INGOT_F16}, "the batch must be"},
        {{8, 1, 1, -1, INGOT_F16, INGOT_F16}, "number of outputs"},
        {{8, 1, 1, 1, INGOT_F16, INGOT_Q4_K}, "a cache is f32, f16, q8_0 or q4_0"},
    };
    ingot_model_options options = small_options();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ingot_error error;
        options.capacity = cases[i].capacity;
        assert_refused(ingot_model_load(TOY, &options, &error), &error, cases[i].message);
    }
}

static void picks_agree_with_the_logits(void **state) {
    (void)state;
    const ingot_model_options options = small_options();
    ingot_error error;
    ingot_model *model = ingot_model_load(TOY, &options, &error);
    ingot_session *session =
        ingot_session_create(model, &(ingot_session_options){options.capacity, .picks = 5}, &error);
    assert_true(ingot_session_step(session, &(ingot_span){0, tokens, 3, 2, tokens + 2}, 1, &error));
    for (int row = 0; row < 2; row++) {
        ingot_picks picks;
        const float *logits = ingot_session_logits(session, row, &error);
        assert_true(ingot_session_picks(session, row, &picks, &error));
        assert_true(picks.count == 5 && picks.target_logit == logits[tokens[2 + row]]);
        double sum = 0;
        int better[5] = {0};
        for (int id = 0; id < ingot_model_describe(model)->vocabulary; id++) {
            sum += exp((double)logits[id]);
            for (int rank = 0; rank < 5; rank++) better[rank] += logits[id] > picks.logits[rank];
        }
        assert_float_equal(picks.log_sum, log(sum), 1e-5);
        for (int rank = 0; rank < 5; rank++) {
            assert_true(better[rank] == rank && logits[picks.ids[rank]] == picks.logits[rank]);
        }
    }
    ingot_session_free(session);
    ingot_model_free(model);
}

/* Random forks, rewinds and steps, which keep the pool of pages full and much shared. */
static void any_history_gives_the_logits_of_its_tokens(void **state) {
    (void)state;
    enum { CONTEXT = 150, SEQUENCES = 3 };
    ingot_model_options options = subject_options("cpu");
    options.capacity = (ingot_capacity){CONTEXT, SEQUENCES, CONTEXT, 1, INGOT_F16, INGOT_F16};
    subject toy = subject_open(TOY, &options), fresh = subject_open(TOY, &options);
    int32_t texts[SEQUENCES][CONTEXT] = {0};
    ingot_error error;
    for (int turn = 0; turn < 60; turn++) {
        const int sequence = subject_token(&toy, 0, turn) % SEQUENCES;
        const int source = subject_token(&toy, 1, turn) % SEQUENCES;
        assert_true(ingot_session_fork(toy.session, source, sequence, &error));
        memmove(texts[sequence], texts[source], sizeof *texts);
        const int wanted = subject_token(&toy, 2, turn) % CONTEXT;
        const int kept = ingot_session_rewind(toy.session, sequence, wanted);
        const int length = MIN_OF(CONTEXT, kept + 1 + subject_token(&toy, 3, turn) % 70);
        for (int i = kept; i < length; i++) texts[sequence][i] = subject_token(&toy, turn, i);
        assert_true(ingot_session_feed(toy.session, sequence, texts[sequence] + kept, length - kept,
                                       &error));
        ingot_session_rewind(fresh.session, 0, 0);
        assert_true(ingot_session_feed(fresh.session, 0, texts[sequence], length, &error));
        assert_memory_equal(ingot_session_logits(toy.session, 0, &error),
                            ingot_session_logits(fresh.session, 0, &error),
                            sizeof(float) * toy.vocabulary);
    }
    subject_close(&toy);
    subject_close(&fresh);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refused_step_changes_nothing),
        cmocka_unit_test(capacities_past_the_limits_are_refused),
        cmocka_unit_test(picks_agree_with_the_logits),
        cmocka_unit_test(any_history_gives_the_logits_of_its_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
