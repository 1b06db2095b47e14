/* Measuring an importance matrix, writing it and reading it back. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "ingot.h"
#include "quant/imatrix.h"

#include <cmocka.h>

static void an_unused_expert_survives_a_round_trip(void **unused) {
    (void)unused;
    const float sums[] = {0, 0, 8, 2}, counts[] = {0, 4}, means[] = {0, 0, 2, 0.5f};
    ingot_error error;
    ingot_importance *made = calloc(1, sizeof *made);
    assert_true(imatrix_add(made, ingot_text_of("experts"), 2, 2, sums, counts, &error));
    assert_true(imatrix_set_dataset(made, ingot_text_of("text"), &error) &&
                imatrix_sort(made, &error));
    char path[] = "/tmp/ingot-imatrix-XXXXXX";
    close(mkstemp(path));
    assert_true(ingot_importance_write(made, path, &error));
    ingot_importance *back = ingot_importance_read(path, &error);
    unlink(path);
    assert_non_null(back);
    const imatrix_entry *entry = imatrix_find(back, ingot_text_of("experts"));
    assert_memory_equal(entry->means, means, sizeof means);
    assert_memory_equal(entry->counts, counts, sizeof counts);
    assert_string_equal(back->dataset, "text");
    assert_null(imatrix_find(back, ingot_text_of("expert")));
    ingot_importance_free(back);
    ingot_importance_free(made);
}

static void a_nan_names_its_entry(void **unused) {
    (void)unused;
    const float sum = NAN, count = 1;
    ingot_error error;
    ingot_importance *made = calloc(1, sizeof *made);
    assert_false(imatrix_add(made, ingot_text_of("spoilt"), 1, 1, &sum, &count, &error));
    assert_non_null(strstr(error.message, "spoilt"));
    ingot_importance_free(made);
}

/* The first and last columns of llama-imatrix -c 128 --chunks 3 --process-output on the toy. */
static const struct {
    const char *name;
    float first, last;
} peer_means[] = {
    {"blk.0.attn_k.weight", 0.72056f, 0.31251f}, {"blk.0.attn_output.weight", 0.022808f, 0.03598f},
    {"blk.0.ffn_down.weight", 6.5801f, 2.9888f}, {"blk.1.attn_v.weight", 0.59307f, 0.79622f},
    {"blk.1.ffn_down.weight", 4.8799f, 1.4577f}, {"blk.1.ffn_up.weight", 0.7194f, 1.1067f},
    {"token_embd.weight", 0.52407f, 0.93099f},
};

static void measures_what_llama_imatrix_does(void **unused) {
    (void)unused;
    enum { CHUNKS = 3, LENGTH = 128 };
    ingot_error error;
    ingot_model_options options = ingot_default_model_options();
    options.devices = "cpu";
    options.threads = 1;
    options.unfused = true;
    options.capacity.batch = 50; /* so that a chunk takes several steps */
    ingot_model *model = ingot_model_load("tests/data/toy.gguf", &options, &error);
    assert_non_null(model);
    ingot_tokenizer *tokenizer = ingot_tokenizer_load(ingot_model_file(model), &error);
    ingot_bytes text = {0};
    ingot_tokens tokens = {0};
    assert_true(file_read("tests/data/toy.txt", 1 << 20, &text, &error) &&
                ingot_tokenize(tokenizer, (ingot_text){text.data, text.size}, INGOT_ADD_SPECIAL,
                               &tokens, &error));
    for (int i = 0; ingot_tokenizer_adds_bos(tokenizer) && i < CHUNKS; i++)
        tokens.ids[i * LENGTH] = ingot_tokenizer_bos(tokenizer);

    ingot_importance *importance = ingot_importance_measure(
        model, options.capacity, (ingot_chunks){tokens.ids, CHUNKS, LENGTH}, "toy.txt",
        (ingot_progress){0}, &error);
    assert_non_null(importance);
    assert_int_equal(ingot_importance_count(importance), 15);
    for (size_t i = 0; i < COUNT_OF(peer_means); i++) {
        const imatrix_entry *entry = imatrix_find(importance, ingot_text_of(peer_means[i].name));
        assert_true(entry->counts[0] == CHUNKS * LENGTH);
        assert_true(fabsf(entry->means[0] / peer_means[i].first - 1) < 2e-3f);
        assert_true(fabsf(entry->means[entry->width - 1] / peer_means[i].last - 1) < 2e-3f);
    }
    ingot_importance_free(importance);
    ingot_tokens_free(&tokens);
    ingot_bytes_free(&text);
    ingot_tokenizer_free(tokenizer);
    ingot_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unused_expert_survives_a_round_trip),
        cmocka_unit_test(a_nan_names_its_entry),
        cmocka_unit_test(measures_what_llama_imatrix_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
