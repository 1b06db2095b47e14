/* What generating asks of a GPU: one read of the best tokens for each step, and no row of logits.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
/* cmocka needs the headers above. */
#include <cmocka.h>

#include "../support/mock_gpu.h"
#include "base/memory.h"
#include "ingot.h"

const backend *const backend_registry[] = {&ref_backend, &mock_backend, NULL};

enum { TOKENS = 24 };

static ingot_error error;

/* How many times the host reads from the device, over a completion of TOKENS tokens. */
static uint64_t reads_under(ingot_sampling sampling) {
    mock_gpu = (mock_settings){.total_bytes = {(uint64_t)8 << 30}};
    ingot_model_options loading = ingot_default_model_options();
    loading.devices = "mock:0";
    loading.capacity.context = 64;
    ingot_model *model = ingot_model_load("tests/data/toy.gguf", &loading, &error);
    assert_non_null(model);
    ingot_tokenizer *tokenizer = ingot_tokenizer_load(ingot_model_file(model), &error);
    static const int32_t prompt[] = {43, 80, 261};
    const ingot_request request = {prompt, COUNT_OF(prompt), sampling, .max_tokens = TOKENS};
    const ingot_generator_options options = {loading.capacity, ingot_request_picks(&request),
                                             .draft_tokens = 0};
    ingot_generator *generator = ingot_generator_create(model, tokenizer, &options, &error);
    assert_non_null(generator);
    const ingot_completion *completion = ingot_generator_submit(generator, &request, &error);
    while (!completion->finish) assert_true(ingot_generator_step(generator, &error));
    assert_int_equal(completion->tokens.count, TOKENS);
    ingot_completion_free(completion);
    ingot_generator_free(generator);
    ingot_tokenizer_free(tokenizer);
    ingot_model_free(model);
    return mock_gpu.reads;
}

static void usual_settings_need_only_the_picks(void **state) {
    (void)state;
    ingot_sampling sampling = ingot_default_sampling();
    assert_int_equal(reads_under(sampling), TOKENS);
    sampling.ignore_eos = true;
    assert_int_equal(reads_under(sampling), TOKENS);
    sampling.repeat_penalty = 1.1F;
    assert_int_equal(reads_under(sampling), TOKENS);
    sampling.temperature = 0;
    assert_int_equal(reads_under(sampling), TOKENS);
}

static void mirostat_reads_each_row_too(void **state) {
    (void)state;
    ingot_sampling sampling = ingot_default_sampling();
    sampling.ignore_eos = true;
    sampling.mirostat = 2;
    assert_int_equal(reads_under(sampling), 2 * TOKENS);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(usual_settings_need_only_the_picks),
                                       cmocka_unit_test(mirostat_reads_each_row_too)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
