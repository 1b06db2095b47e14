/* The samplers against llama.cpp's, and picks against whole rows. */
#include <jansson.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
/* cmocka needs the headers above. */
#include <cmocka.h>

#include "base/memory.h"
#include "ingot.h"

enum { ROW = 12, HISTORY = 13, DRAWS = 10000, TOY_VOCABULARY_LIMIT = 4096 };

static ingot_error error;
static ingot_gguf *toy;
static ingot_tokenizer *tokenizer;

static float number(const json_t *object, const char *key) {
    assert_true(json_is_number(json_object_get(object, key)));
    return (float)json_number_value(json_object_get(object, key));
}

static ingot_sampling settings_of(const json_t *item, ingot_logit_bias *bias) {
    *bias = (ingot_logit_bias){(int32_t)number(item, "bias_token"), number(item, "bias")};
    return (ingot_sampling){.temperature = number(item, "temp"),
                            .top_k = (int)number(item, "top_k"),
                            .typical_p = number(item, "typical"),
                            .top_p = number(item, "top_p"),
                            .min_p = number(item, "min_p"),
                            .xtc_probability = number(item, "xtc_probability"),
                            .xtc_threshold = number(item, "xtc_threshold"),
                            .mirostat = (int)number(item, "mirostat"),
                            .mirostat_tau = number(item, "tau"),
                            .mirostat_eta = number(item, "eta"),
                            .biases = bias,
                            .bias_count = bias->bias != 0,
                            .penalty_window = (int)number(item, "last_n"),
                            .repeat_penalty = number(item, "repeat"),
                            .presence_penalty = number(item, "presence"),
                            .frequency_penalty = number(item, "frequency"),
                            .dry_window = 64,
                            .dry_multiplier = number(item, "dry"),
                            .dry_base = number(item, "dry_base"),
                            .dry_allowed_length = (int)number(item, "dry_allowed")};
}

static void count_draws(ingot_sampling settings, const float *logits, const int32_t *history,
                        int counts[2][ROW]) {
    for (settings.seed = 0; settings.seed < DRAWS; settings.seed++) {
        ingot_sampler *sampler =
            ingot_sampler_create(&settings, ROW, NULL, history, HISTORY, &error);
        for (int step = 0; step < 2; step++) {
            int32_t token = -1;
            assert_true(ingot_sample(sampler, logits, &token, &error));
            counts[step][token]++;
        }
        ingot_sampler_free(sampler);
    }
}

/* tests/tools/record_samplers.py wrote the expected probabilities. */
static void draws_follow_llama_cpp(void **state) {
    (void)state;
    json_t *file = json_load_file("tests/data/samplers.json", 0, NULL);
    const json_t *cases = json_object_get(file, "cases");
    assert_true(json_array_size(cases) > 0);
    float logits[ROW];
    int32_t history[HISTORY];
    for (size_t i = 0; i < ROW; i++) {
        logits[i] = (float)json_number_value(json_array_get(json_object_get(file, "logits"), i));
    }
    for (size_t i = 0; i < HISTORY; i++) {
        history[i] =
            (int32_t)json_integer_value(json_array_get(json_object_get(file, "history"), i));
    }
    const double weight = 1.0 / DRAWS + 1 / number(file, "seeds");
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *item = json_array_get(cases, i), *steps = json_object_get(item, "expected");
        ingot_logit_bias bias;
        int counts[2][ROW] = {{0}};
        count_draws(settings_of(item, &bias), logits, history, counts);
        for (size_t at = 0; at < 2 * (size_t)ROW; at++) {
            const size_t step = at / ROW, token = at % ROW;
            const double p = json_number_value(json_array_get(json_array_get(steps, step), token));
            const double found = (double)counts[step][token] / DRAWS;
            if (fabs(found - p) <= 4 * sqrt(p * (1 - p) * weight)) continue;
            fail_msg("case %zu, step %zu, token %zu: %g, not %g", i, step, token, found, p);
        }
    }
    json_decref(file);
}

static ingot_picks picks_of(const float *row, int vocabulary, int count) {
    ingot_picks picks = {.count = count};
    double sum = 0;
    for (int id = 0; id < vocabulary; id++) sum += expf(row[id]);
    picks.log_sum = (float)log(sum);
    for (int i = 0; i < count; i++) picks.logits[i] = -INFINITY;
    for (int id = 0; id < vocabulary; id++) {
        for (int at = count - 1; at >= 0 && row[id] > picks.logits[at]; at--) {
            if (at + 1 < count)
                picks.ids[at + 1] = picks.ids[at], picks.logits[at + 1] = picks.logits[at];
            picks.ids[at] = id, picks.logits[at] = row[id];
        }
    }
    return picks;
}

static float one_of(unsigned short *seed, float usual, float second, float third) {
    const long choice = nrand48(seed) % 4;
    return choice < 2 ? usual : choice == 2 ? second : third;
}

static ingot_sampling random_settings(unsigned short *seed) {
    ingot_sampling settings = ingot_default_sampling();
    settings.seed = (uint64_t)nrand48(seed);
    settings.temperature = one_of(seed, 0.8F, 0, 2);
    settings.top_k = (int)one_of(seed, 40, 0, 100);
    settings.top_p = one_of(seed, 0.95F, 1, 0.5F);
    settings.min_p = one_of(seed, 0.05F, 0, 0.3F);
    settings.typical_p = one_of(seed, 1, 1, 0.8F);
    settings.xtc_probability = one_of(seed, 0, 0, 0.5F);
    settings.repeat_penalty = one_of(seed, 1, 1, 1.3F);
    settings.presence_penalty = one_of(seed, 0, 0, 0.5F);
    settings.ignore_eos = one_of(seed, 0, 0, 1) != 0;
    return settings;
}

/* Returns how many of the steps the picks settled. Rows are long-tailed, and have ties. */
static int compare_paths(const ingot_sampling *settings, ingot_grammar *grammar, int pick_count,
                         int steps, unsigned short *seed) {
    const int vocabulary = ingot_tokenizer_size(tokenizer);
    ingot_sampler *samplers[2];
    for (int i = 0; i < 2; i++) {
        samplers[i] =
            ingot_sampler_create(settings, vocabulary, tokenizer, (int32_t[]){9}, 1, &error);
        assert_true(!grammar || ingot_sampler_constrain(samplers[i], grammar, &error));
    }
    int settled = 0;
    for (int step = 0; step < steps; step++) {
        float row[TOY_VOCABULARY_LIMIT];
        const double spread = 0.5 + 2 * erand48(seed);
        for (int id = 0; id < vocabulary; id++) {
            row[id] = (float)round(-16 * spread * log(1 - erand48(seed))) / 16;
        }
        const ingot_picks picks = picks_of(row, vocabulary, pick_count);
        int32_t expected = -1, found = -1;
        assert_true(ingot_sample(samplers[0], row, &expected, &error));
        assert_true(ingot_sample_picks(samplers[1], &picks, &found, &error));
        settled += found >= 0;
        assert_true(found >= 0 || ingot_sample(samplers[1], row, &found, &error));
        assert_int_equal(found, expected);
    }
    for (int i = 0; i < 2; i++) ingot_sampler_free(samplers[i]);
    return settled;
}

static void picks_give_the_token_that_the_row_gives(void **state) {
    (void)state;
    enum { ROUNDS = 400, STEPS = 12 };
    unsigned short seed[3] = {1, 2, 3};
    ingot_grammar_vocabulary *vocabulary = ingot_grammar_vocabulary_create(tokenizer, &error);
    ingot_grammar *grammar =
        ingot_grammar_from_gbnf(vocabulary, ingot_text_of("root ::= [a-t ]{999}"), &error);
    int settled[2] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        const ingot_sampling settings = random_settings(seed);
        const int picks = 1 + (int)(nrand48(seed) % INGOT_MAX_PICKS);
        settled[round % 2] +=
            compare_paths(&settings, round % 2 ? grammar : NULL, picks, STEPS, seed);
    }
    for (int i = 0; i < 2; i++)
        assert_in_range(settled[i], ROUNDS * STEPS / 10, ROUNDS * STEPS / 2 - 1);
    ingot_grammar_free(grammar);
    ingot_grammar_vocabulary_free(vocabulary);
}

/* A GPU then never sends a whole row. */
static void the_defaults_are_always_settled_by_their_picks(void **state) {
    (void)state;
    unsigned short seed[3] = {4, 5, 6};
    ingot_sampling settings = ingot_default_sampling();
    assert_int_equal(ingot_sampling_picks(&settings), 40);
    assert_int_equal(compare_paths(&settings, NULL, 40, 100, seed), 100);
    settings.ignore_eos = true;
    assert_int_equal(compare_paths(&settings, NULL, ingot_sampling_picks(&settings), 100, seed),
                     100);
    settings = (ingot_sampling){.repeat_penalty = 1};
    assert_int_equal(ingot_sampling_picks(&settings), 1);
    assert_int_equal(compare_paths(&settings, NULL, 1, 100, seed), 100);
}

static int32_t only_token(const char *text) {
    ingot_tokens tokens = {0};
    assert_true(ingot_tokenize(tokenizer, ingot_text_of(text), 0, &tokens, &error));
    assert_int_equal(tokens.count, 1);
    const int32_t id = tokens.ids[0];
    ingot_tokens_free(&tokens);
    return id;
}

/* After "a b c a b", DRY penalizes c, unless a breaker lies in "a b". */
static void dry_does_not_reach_across_a_breaker(void **state) {
    (void)state;
    const int32_t a = only_token("a"), c = only_token("c"), other = only_token("x");
    const int32_t middles[] = {only_token("b"), only_token(":")}, expected[] = {other, c};
    float row[TOY_VOCABULARY_LIMIT] = {0};
    row[c] = 2, row[other] = 1;
    ingot_sampling settings = ingot_default_sampling();
    settings.temperature = 0, settings.dry_multiplier = 1.5F;
    for (size_t i = 0; i < COUNT_OF(middles); i++) {
        const int32_t history[] = {a, middles[i], c, a, middles[i]};
        ingot_sampler *sampler = ingot_sampler_create(&settings, ingot_tokenizer_size(tokenizer),
                                                      tokenizer, history, 5, &error);
        int32_t token = -1;
        assert_true(ingot_sample(sampler, row, &token, &error));
        assert_int_equal(token, expected[i]);
        ingot_sampler_free(sampler);
    }
}

static void banning_every_token_is_an_error(void **state) {
    (void)state;
    ingot_sampling settings = ingot_default_sampling();
    settings.biases = (ingot_logit_bias[]){{0, -INFINITY}, {1, -INFINITY}};
    settings.bias_count = 2;
    ingot_sampler *sampler = ingot_sampler_create(&settings, 2, NULL, (int32_t[]){0}, 1, &error);
    assert_false(ingot_sample(sampler, (float[]){1, 2}, &(int32_t){0}, &error));
    assert_non_null(strstr(error.message, "no token"));
    ingot_sampler_free(sampler);
}

int main(void) {
    toy = ingot_gguf_open("tests/data/toy.gguf", 0, &error);
    tokenizer = toy ? ingot_tokenizer_load(toy, &error) : NULL;
    if (!tokenizer || ingot_tokenizer_size(tokenizer) > TOY_VOCABULARY_LIMIT) return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_llama_cpp),
        cmocka_unit_test(picks_give_the_token_that_the_row_gives),
        cmocka_unit_test(the_defaults_are_always_settled_by_their_picks),
        cmocka_unit_test(dry_does_not_reach_across_a_breaker),
        cmocka_unit_test(banning_every_token_is_an_error)};
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    ingot_tokenizer_free(tokenizer);
    ingot_gguf_close(toy);
    return failed;
}
