/* Reasoning blocks and stop texts, with tokens that the toy model would never choose. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
/* cmocka needs the headers above. */
#include <cmocka.h>

#include "base/memory.h"
#include "run/generate/answer.h"

static ingot_error error;
static ingot_gguf *toy;
static ingot_tokenizer *tokenizer;

typedef struct {
    const char *prompt, *generated, *stop, *reasoning, *text;
} example;

/* What has been settled may have been printed, so it must be a part of the end result. */
static void check_settled(const ingot_bytes *bytes, size_t settled, const char *expected) {
    assert_true(settled <= strlen(expected));
    assert_true(!settled || !memcmp(bytes->data, expected, settled));
    assert_int_equal(ingot_utf8_complete((ingot_text){expected, settled}), settled);
}

static void check(const example *item) {
    ingot_tokens prompt = {0}, generated = {0};
    assert_true(ingot_tokenize(tokenizer, ingot_text_of(item->prompt), 0, &prompt, &error));
    assert_true(ingot_tokenize(tokenizer, ingot_text_of(item->generated), INGOT_PARSE_SPECIAL,
                               &generated, &error));
    const ingot_text stop = ingot_text_of(item->stop);
    const ingot_request request = {.prompt = prompt.ids,
                                   .prompt_count = prompt.count,
                                   .stops = &stop,
                                   .stop_count = stop.size > 0,
                                   .separates_reasoning = true};
    ingot_completion made = {.tokens.ids = generated.ids};
    answer_builder answer = {.tokenizer = tokenizer, .request = &request, .completion = &made};
    assert_true(answer_start(&answer, &error));
    while (made.tokens.count < generated.count && answer.phase != ANSWER_STOPPED) {
        made.tokens.count++;
        assert_true(answer_extend(&answer, &error));
        check_settled(&made.text, made.settled_text, item->text);
        check_settled(&made.reasoning, made.settled_reasoning, item->reasoning);
    }
    assert_true(answer_finish(&answer, &error));
    assert_string_equal(made.text.size ? made.text.data : "", item->text);
    assert_string_equal(made.reasoning.size ? made.reasoning.data : "", item->reasoning);
    ingot_bytes_free(&made.text);
    ingot_bytes_free(&made.reasoning);
    ingot_tokens_free(&prompt);
    ingot_tokens_free(&generated);
}

static void reasoning_is_moved_out_of_the_text(void **state) {
    (void)state;
    static const example examples[] = {
        {"Q", "<think>\nWhy é?\n</think>\n\nBecause.", "", "Why é?", "Because."},
        {"Q<think>\n", "a </b> c</think> Yes", "", "a </b> c", "Yes"},
        {"Q", "\n<think>\n\n</think>\n\nNo", "", "", "No"},
        {"Q", "<think>never ends", "", "never ends", ""},
        {"Q", "[THINK]a[/THINK]b", "", "a", "b"},
        {"Q", "<|channel>thought\na<channel|>b", "", "a", "b"},
        {"Q",
         "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b", "",
         "a", "b"},
        {"Q", "<|channel|>final<|message|>b", "", "", "b"},
        {"Q", " <thing> <think>a</think>", "", "", " <thing> <think>a</think>"},
        {"Q", "<thi", "", "", "<thi"},
        {"Q", "a<|im_start|>b", "", "", "ab"}};
    for (size_t i = 0; i < COUNT_OF(examples); i++) check(&examples[i]);
}

static void stops_end_the_text_and_not_the_reasoning(void **state) {
    (void)state;
    static const example examples[] = {{"Q", "<think>a. b</think>c. d", ".", "a. b", "c"},
                                       {"Q", "aaaab and more", "aab", "", "aa"},
                                       {"Q", "the king's house", "ng's ho", "", "the ki"},
                                       {"Q", "éèê", "ê", "", "éè"},
                                       {"Q", "almost ENDE", "ENDED", "", "almost ENDE"}};
    for (size_t i = 0; i < COUNT_OF(examples); i++) check(&examples[i]);
}

int main(void) {
    toy = ingot_gguf_open("tests/data/toy.gguf", 0, &error);
    tokenizer = toy ? ingot_tokenizer_load(toy, &error) : NULL;
    if (!tokenizer) return 1;
    const struct CMUnitTest tests[] = {cmocka_unit_test(reasoning_is_moved_out_of_the_text),
                                       cmocka_unit_test(stops_end_the_text_and_not_the_reasoning)};
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    ingot_tokenizer_free(tokenizer);
    ingot_gguf_close(toy);
    return failed;
}
