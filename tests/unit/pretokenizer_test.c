/* Word boundaries against those of the `tokenizers` package. */
#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
/* cmocka needs the headers above. */
#include <cmocka.h>

#include "text/tokenizer/splitter.h"

static ingot_error error;

static ingot_text text_of(const json_t *string) {
    return (ingot_text){json_string_value(string), json_string_length(string)};
}

static bool collect(void *words, ingot_text word) {
    return !json_array_append_new(words, json_stringn_nocheck(word.data, word.size));
}

static json_t *words_of(const char *name, ingot_text text) {
    splitter *self = splitter_create(pretokenizer_named(ingot_text_of(name)), &error);
    assert_non_null(self);
    json_t *words = json_array();
    assert_true(splitter_run(self, text, collect, words, &error));
    splitter_free(self);
    return words;
}

static void check_case(const json_t *entry) {
    const char *name = json_string_value(json_object_get(entry, "name"));
    const json_t *published = json_object_get(entry, "patterns"),
                 *expected = json_object_get(entry, "words");
    ingot_text patterns[PRETOKENIZER_MAX_PATTERNS] = {0};
    size_t count = json_array_size(published);
    for (size_t i = 0; i < count; i++) patterns[i] = text_of(json_array_get(published, i));
    bool ignore_merges = json_is_true(json_object_get(entry, "ignore_merges"));
    assert_string_equal(pretokenizer_identify(patterns, count, ignore_merges), name);
    patterns[0].size--;
    assert_null(pretokenizer_identify(patterns, count, ignore_merges));

    ingot_bytes text = {0};
    for (size_t i = 0; i < json_array_size(expected); i++) {
        ingot_text word = text_of(json_array_get(expected, i));
        assert_true(ingot_bytes_append(&text, word.data, word.size, &error));
    }
    json_t *words = words_of(name, (ingot_text){text.data, text.size});
    if (!json_equal(words, expected)) fail_msg("%s: %s", name, json_dumps(words, 0));
    json_decref(words);
    ingot_bytes_free(&text);
}

static void published_patterns_are_named_and_cut_alike(void **state) {
    (void)state;
    json_t *cases = json_load_file("tests/data/word_splits.json", 0, NULL);
    assert_true(json_array_size(cases) > 0);
    for (size_t i = 0; i < json_array_size(cases); i++) check_case(json_array_get(cases, i));
    json_decref(cases);
}

static void a_megabyte_word_exhausts_no_limit(void **state) {
    (void)state;
    enum { SIZE = 1 << 20 };
    static const char *const CASES[][2] = {{"exaone-moe", "a "},
                                           {"gpt-4o", "AA"},
                                           {"deepseek-llm", "  "},
                                           {"llama-bpe", "  "},
                                           {"gpt-2", "\xE2\x96"}};
    static char text[SIZE];
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        for (size_t at = 0; at < SIZE; at++) text[at] = CASES[i][1][at % 2];
        text[SIZE - 1] = '1';
        json_t *words = words_of(CASES[i][0], (ingot_text){text, SIZE});
        assert_true(json_string_length(json_array_get(words, 0)) >= SIZE - 2);
        json_decref(words);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(published_patterns_are_named_and_cut_alike),
                                       cmocka_unit_test(a_megabyte_word_exhausts_no_limit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
