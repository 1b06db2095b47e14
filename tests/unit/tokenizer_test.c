/* Special tokens, fallbacks and errors, on vocabularies small enough to work out on paper. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
/* cmocka needs the headers above. */
#include <cmocka.h>

#include "base/memory.h"
#include "ingot.h"

enum { NORMAL = 1, UNKNOWN, CONTROL, ADDED, UNUSED, BYTE };

typedef struct {
    const char *spelling;
    int32_t type;
    float score;
} entry;

static const entry PIECES[] = {{"<unk>", UNKNOWN, 0}, {"<s>", CONTROL, 0}, {"</s>", CONTROL, 0},
                               {"▁", NORMAL, -9},     {"a", NORMAL, -9},   {"b", NORMAL, -9},
                               {"ab", NORMAL, -2},    {"▁a", NORMAL, -3},  {"bb", NORMAL, -1},
                               {"<0xFF>", BYTE, 0},   {"<b>", ADDED, 0},   {"<|end|>", ADDED, 0},
                               {"b▁", NORMAL, -0.5f}, {"<", NORMAL, -9},   {"s>", NORMAL, -1},
                               {"s", NORMAL, -9},     {">", NORMAL, -9},   {"[PAD]", UNUSED, 0}};

static const entry BYTE_LEVEL[] = {{"a", NORMAL, 0},         {"b", NORMAL, 0},
                                   {"Ġ", NORMAL, 0},         {"ab", NORMAL, 0},
                                   {"Ġa", NORMAL, 0},        {"Ġab", NORMAL, 0},
                                   {"<|end|>", CONTROL, 0},  {"<|return|>", CONTROL, 0},
                                   {"<|call|>", CONTROL, 0}, {"</s>", NORMAL, 0}};

static ingot_error error;
static ingot_gguf *file;
static ingot_tokenizer *tokenizer;

static int unload(void **state) {
    (void)state;
    ingot_tokenizer_free(tokenizer);
    ingot_gguf_close(file);
    tokenizer = NULL;
    file = NULL;
    return 0;
}

static ingot_gguf_writer *describe(const char *model, const entry *entries, size_t count) {
    ingot_text spellings[32];
    int32_t types[32];
    float scores[32];
    for (size_t i = 0; i < count; i++) {
        spellings[i] = ingot_text_of(entries[i].spelling);
        types[i] = entries[i].type;
        scores[i] = entries[i].score;
    }
    ingot_gguf_writer *writer = ingot_gguf_writer_create(&error);
    ingot_gguf_set_string(writer, "tokenizer.ggml.model", ingot_text_of(model));
    ingot_gguf_set_array(writer, "tokenizer.ggml.tokens", INGOT_GGUF_STRING, spellings, count);
    ingot_gguf_set_array(writer, "tokenizer.ggml.token_type", INGOT_GGUF_I32, types, count);
    ingot_gguf_set_array(writer, "tokenizer.ggml.scores", INGOT_GGUF_F32, scores, count);
    return writer;
}

static ingot_gguf_writer *sentencepiece(void) {
    return describe("llama", PIECES, COUNT_OF(PIECES));
}

static ingot_gguf_writer *byte_level(const char *pretokenizer) {
    ingot_gguf_writer *writer = describe("gpt2", BYTE_LEVEL, COUNT_OF(BYTE_LEVEL));
    const ingot_text merges[] = {ingot_text_of("a b"), ingot_text_of("Ġ a")};
    ingot_gguf_set_array(writer, "tokenizer.ggml.merges", INGOT_GGUF_STRING, merges,
                         COUNT_OF(merges));
    ingot_gguf_set_bool(writer, "tokenizer.ggml.add_bos_token", false);
    if (pretokenizer)
        ingot_gguf_set_string(writer, "tokenizer.ggml.pre", ingot_text_of(pretokenizer));
    return writer;
}

static bool load(ingot_gguf_writer *writer) {
    unload(NULL);
    char path[] = "/tmp/ingot-tokenizer-XXXXXX";
    close(mkstemp(path));
    assert_true(ingot_gguf_begin(writer, path, NULL, &error) && ingot_gguf_finish(writer, &error));
    ingot_gguf_writer_free(writer);
    file = ingot_gguf_open(path, 0, &error);
    unlink(path);
    assert_non_null(file);
    tokenizer = ingot_tokenizer_load(file, &error);
    return tokenizer;
}

static void expect_ids(const char *text, const char *is_literal, unsigned flags, const int32_t *ids,
                       size_t count) {
    ingot_tokens tokens = {0};
    assert_true(
        ingot_tokenize_marked(tokenizer, ingot_text_of(text), is_literal, flags, &tokens, &error));
    assert_int_equal(tokens.count, count);
    assert_memory_equal(tokens.ids, ids, count * sizeof *ids);
    ingot_tokens_free(&tokens);
}

#define IDS(...) (const int32_t[]){__VA_ARGS__}, COUNT_OF(((const int32_t[]){__VA_ARGS__}))

static void expect_text(const char *expected, bool show_control, const int32_t *ids, size_t count) {
    ingot_bytes text = {0};
    assert_true(ingot_detokenize(tokenizer, ids, count, show_control, &text, &error));
    assert_string_equal(text.data, expected);
    ingot_bytes_free(&text);
}

static void the_best_score_merges_first(void **state) {
    (void)state;
    assert_true(load(sentencepiece()));
    expect_ids("ab", NULL, INGOT_ADD_SPECIAL, IDS(1, 3, 6));
    expect_ids("abb", NULL, 0, IDS(7, 8));
    expect_ids("bbb", NULL, 0, IDS(3, 8, 5));
    expect_ids("b a a", NULL, 0, IDS(3, 12, 4, 7));
    expect_ids("a\xFFé", NULL, 0, IDS(7, 9, 0));
    expect_text("a\xFF a", false, IDS(1, 7, 9, 17, 2, 7));
    expect_text("<s>a</s>a", true, IDS(1, 7, 2, 7));

    /* Without scores all tokens are equal, and the leftmost pair merges first. */
    ingot_gguf_writer *writer = sentencepiece();
    ingot_gguf_unset(writer, "tokenizer.ggml.scores");
    assert_true(load(writer));
    expect_ids("ab", NULL, 0, IDS(7, 5));
}

static void control_tokens_come_only_on_request(void **state) {
    (void)state;
    assert_true(load(sentencepiece()));
    expect_ids("<s>a<b>", NULL, INGOT_PARSE_SPECIAL, IDS(1, 7, 10));
    expect_ids("<s>a<b>", NULL, 0, IDS(3, 13, 14, 4, 10));
    expect_ids("<s><s>", "\0\0\0\0\0\1", INGOT_PARSE_SPECIAL, IDS(1, 3, 13, 14));
    assert_true(ingot_token_is_control(tokenizer, 11) &&
                ingot_token_ends_generation(tokenizer, 11));
    assert_false(ingot_token_is_control(tokenizer, 10) || ingot_token_is_control(tokenizer, 99));
}

static void phi3_markers_take_the_space_after_them(void **state) {
    (void)state;
    ingot_gguf_writer *writer = sentencepiece();
    ingot_gguf_set_string(writer, "general.name", ingot_text_of("Phi-3 Mini"));
    assert_true(load(writer));
    expect_ids("<|end|>\n a<s> a", NULL, INGOT_PARSE_SPECIAL, IDS(11, 7, 1, 3, 7));
}

static void merges_follow_their_rank(void **state) {
    (void)state;
    assert_true(load(byte_level("gpt-2")));
    expect_ids("ab ab a ab", NULL, INGOT_ADD_SPECIAL, IDS(3, 2, 3, 4, 2, 3));
    assert_int_equal(ingot_tokenizer_lost_bytes(tokenizer, ingot_text_of("a\4b")), 1);
    assert_true(ingot_token_ends_generation(tokenizer, 7));
    assert_false(ingot_token_ends_generation(tokenizer, 6) ||
                 ingot_token_ends_generation(tokenizer, 9));
    assert_true(load(byte_level("llama-bpe")));
    expect_ids("ab ab", NULL, INGOT_ADD_SPECIAL, IDS(3, 5));
}

static void expect_refusal(ingot_gguf_writer *writer, const char *cause) {
    assert_false(load(writer));
    if (!strstr(error.message, cause)) fail_msg("%s", error.message);
}

static void faults_are_named(void **state) {
    (void)state;
    expect_refusal(byte_level("novel"), "unknown pre-tokenizer 'novel'");
    expect_refusal(byte_level(NULL), "names no pre-tokenizer");
    expect_refusal(describe("bert", PIECES, 4), "unknown tokenizer 'bert'");
    expect_refusal(describe("llama", PIECES, 0), "empty");
    ingot_gguf_writer *writer = sentencepiece();
    ingot_gguf_set_u32(writer, "tokenizer.ggml.eos_token_id", 500);
    expect_refusal(writer, "eos_token_id is 500");
    writer = sentencepiece();
    ingot_gguf_set_f32(writer, "tokenizer.ggml.scores", 0);
    expect_refusal(writer, "scores");
}

static void any_bytes_come_back(void **state) {
    (void)state;
    file = ingot_gguf_open("tests/data/toy.gguf", 0, &error);
    assert_non_null(file);
    tokenizer = ingot_tokenizer_load(file, &error);
    assert_non_null(tokenizer);
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        char text[300];
        for (size_t i = 0; i < sizeof text; i++) {
            text[i] = (char)(rand_r(&seed) % 3 ? " the and\n"[rand_r(&seed) % 9] : rand_r(&seed));
        }
        ingot_tokens tokens = {0};
        ingot_bytes back = {0};
        assert_true(ingot_tokenize(tokenizer, (ingot_text){text, sizeof text}, 0, &tokens, &error));
        assert_true(ingot_detokenize(tokenizer, tokens.ids, tokens.count, true, &back, &error));
        assert_int_equal(back.size, sizeof text);
        assert_memory_equal(back.data, text, sizeof text);
        ingot_tokens_free(&tokens);
        ingot_bytes_free(&back);
    }
}

static void only_an_unfinished_character_is_held_back(void **state) {
    (void)state;
    static const struct {
        const char *text;
        size_t complete;
    } CASES[] = {{"", 0},  {"aé", 3},    {"a\xC3", 1}, {"a\xF0\x9F\x98", 1},
                 {"😀", 4}, {"a\x80", 2}, {"a\xFF", 2}, {"\xE2z", 2}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_int_equal(ingot_utf8_complete(ingot_text_of(CASES[i].text)), CASES[i].complete);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(the_best_score_merges_first, unload),
        cmocka_unit_test_teardown(control_tokens_come_only_on_request, unload),
        cmocka_unit_test_teardown(phi3_markers_take_the_space_after_them, unload),
        cmocka_unit_test_teardown(merges_follow_their_rank, unload),
        cmocka_unit_test_teardown(faults_are_named, unload),
        cmocka_unit_test_teardown(any_bytes_come_back, unload),
        cmocka_unit_test(only_an_unfinished_character_is_held_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
