/* Fails each of the library's allocations in turn. A job must then report a lack of memory, or give
 * its usual result. The linker routes the allocators here; LeakSanitizer finds the leaks.
 * Given a name such as hf:OWNER/REPO, it pulls that instead: pull.bats does so with its mock hub.
 */
#include <errno.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "../support/memory_file.h"
#include "../support/packed_folder.h"
#include "base/file.h"
#include "base/memory.h"
#include "ingot.h"

#define TOY "tests/data/toy.gguf"

static atomic_long calls, failing_call, mapped_bytes;

static bool should_fail(void) {
    if (++calls != failing_call) return false;
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names */
#define WRAP(name, parameters, arguments) \
    void *__real_##name parameters;       \
    void *__wrap_##name parameters { return should_fail() ? NULL : __real_##name arguments; }

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP(strdup, (const char *text), (text))

void *__real_mmap(void *at, size_t size, int protection, int flags, int file, off_t offset);
void *__wrap_mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    if (should_fail()) return MAP_FAILED;
    void *mapping = __real_mmap(at, size, protection, flags, file, offset);
    if (mapping != MAP_FAILED) mapped_bytes += ROUND_UP((long)size, getpagesize());
    return mapping;
}

int __real_munmap(void *at, size_t size);
int __wrap_munmap(void *at, size_t size) {
    mapped_bytes -= ROUND_UP((long)size, getpagesize());
    return __real_munmap(at, size);
}
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

typedef bool job(const char *subject, ingot_bytes *result, ingot_error *error);

static void fail_each_allocation(job *run, const char *subject) {
    ingot_bytes usual = {0};
    ingot_error error = {""};
    failing_call = calls = 0;
    if (!run(subject, &usual, &error)) fail_msg("%s", error.message);
    assert_true(calls > 0 && usual.size > 0);
    for (long call = 1, count = calls; call <= count; call++) {
        ingot_bytes result = {0};
        error = (ingot_error){""};
        calls = 0;
        failing_call = call;
        const bool ok = run(subject, &result, &error);
        failing_call = 0;
        if (ok) {
            assert_int_equal(result.size, usual.size);
            assert_memory_equal(result.data, usual.data, usual.size);
        } else if (!strstr(error.message, "memory")) {
            fail_msg("allocation %ld of %ld: '%s'", call, count, error.message);
        }
        assert_int_equal(mapped_bytes, 0);
        ingot_bytes_free(&result);
    }
    ingot_bytes_free(&usual);
}

static char folder[] = "/tmp/ingot-allocation-XXXXXX", output[sizeof folder + 16];

static bool take_output(ingot_bytes *result, ingot_error *error) {
    file_mapping file;
    const bool ok =
        file_map(output, &file, error) && ingot_bytes_append(result, file.data, file.size, error);
    file_unmap(&file);
    unlink(output);
    return ok;
}

static bool convert(const char *source, ingot_bytes *result, ingot_error *error) {
    const ingot_convert_options options = {.type = INGOT_F16};
    return ingot_convert(source, output, &options, error) && take_output(result, error);
}

static bool quantize(const char *mix, ingot_bytes *result, ingot_error *error) {
    const ingot_type_rule rule = {"attn_k", INGOT_F32};
    const ingot_quantize_options options = {
        .mix = mix, .rules = &rule, .rule_count = 1, .threads = 1};
    return ingot_quantize_file(TOY, output, &options, error) && take_output(result, error);
}

static bool read_importance(const char *path, ingot_bytes *result, ingot_error *error) {
    ingot_importance *importance = ingot_importance_read(path, error);
    const bool ok = importance && ingot_bytes_append(result, "read", 4, error);
    ingot_importance_free(importance);
    return ok;
}

static bool render(const char *source, ingot_bytes *result, ingot_error *error) {
    const ingot_chat_message message = {ingot_text_of("user"), ingot_text_of("Hello")};
    const ingot_chat_request request = {&message, 1,
                                        .variables = ingot_text_of("{\"tools\": [{\"a\": 1}]}")};
    ingot_chat_template *chat = ingot_chat_template_parse(ingot_text_of(source), error);
    const bool ok = chat && ingot_chat_render(chat, &request, result, NULL, error);
    ingot_chat_template_free(chat);
    return ok;
}

static bool tokenize(const char *path, ingot_bytes *result, ingot_error *error) {
    ingot_tokens tokens = {0};
    ingot_gguf *file = ingot_gguf_open(path, 0, error);
    ingot_tokenizer *tokenizer = file ? ingot_tokenizer_load(file, error) : NULL;
    const bool ok = tokenizer &&
                    ingot_tokenize(tokenizer, ingot_text_of("ab abab, the king\n"),
                                   INGOT_ADD_SPECIAL | INGOT_PARSE_SPECIAL, &tokens, error) &&
                    ingot_detokenize(tokenizer, tokens.ids, tokens.count, true, result, error);
    ingot_tokens_free(&tokens);
    ingot_tokenizer_free(tokenizer);
    ingot_gguf_close(file);
    return ok;
}

/* Takes the first token allowed, a few times. */
static bool walk(ingot_matcher *matcher, int32_t size, ingot_bytes *result, ingot_error *error) {
    float *logits = memory_new((size_t)size, sizeof *logits, error);
    bool ok = logits;
    for (int step = 0; ok && step < 3; step++) {
        memset(logits, 0, (size_t)size * sizeof *logits);
        ok = ingot_matcher_mask(matcher, logits, (size_t)size, error);
        int32_t token = 0;
        while (ok && logits[token] != 0) token++;
        ok = ok && ingot_matcher_accept(matcher, token, error) &&
             ingot_bytes_append(result, logits, (size_t)size * sizeof *logits, error);
    }
    free(logits);
    return ok;
}

static bool constrain(const char *source, ingot_bytes *result, ingot_error *error) {
    ingot_gguf *file = ingot_gguf_open(TOY, 0, error);
    ingot_tokenizer *tokenizer = file ? ingot_tokenizer_load(file, error) : NULL;
    ingot_grammar_vocabulary *words =
        tokenizer ? ingot_grammar_vocabulary_create(tokenizer, error) : NULL;
    ingot_grammar *grammar = !words ? NULL
                             : *source == '{'
                                 ? ingot_grammar_from_schema(words, ingot_text_of(source), error)
                                 : ingot_grammar_from_gbnf(words, ingot_text_of(source), error);
    ingot_matcher *first = grammar ? ingot_matcher_create(grammar, error) : NULL;
    ingot_matcher *copy = first ? ingot_matcher_copy(first, error) : NULL;
    const bool ok = copy && walk(copy, ingot_tokenizer_size(tokenizer), result, error);
    ingot_matcher_free(copy);
    ingot_matcher_free(first);
    ingot_grammar_free(grammar);
    ingot_grammar_vocabulary_free(words);
    ingot_tokenizer_free(tokenizer);
    ingot_gguf_close(file);
    return ok;
}

static const int32_t prompt[] = {70, 71, 70, 71};

static ingot_model *load(const char *device, ingot_capacity capacity, ingot_error *error) {
    ingot_model_options options = ingot_default_model_options();
    options.devices = device;
    options.threads = 1;
    options.capacity = capacity;
    return ingot_model_load(TOY, &options, error);
}

static ingot_capacity small_capacity(void) {
    return (ingot_capacity){64, .sequences = 2, .batch = 8, .key_type = INGOT_F16,
                            .value_type = INGOT_F16};
}

static bool evaluate(const char *device, ingot_bytes *result, ingot_error *error) {
    const ingot_session_options options = {.capacity = small_capacity()};
    ingot_bytes state = {0};
    ingot_model *model = load(device, options.capacity, error);
    ingot_session *session = model ? ingot_session_create(model, &options, error) : NULL;
    const bool is_fed =
        session && ingot_session_feed(session, 0, prompt, 1, error) &&
        ingot_session_fork(session, 0, 1, error) && ingot_session_save(session, 1, &state, error) &&
        ingot_session_restore(session, 0, (ingot_text){state.data, state.size}, error) &&
        ingot_session_feed(session, 0, prompt, 1, error);
    const float *logits = is_fed ? ingot_session_logits(session, 0, error) : NULL;
    const bool ok = logits && ingot_bytes_append(result, logits, 64 * sizeof *logits, error);
    ingot_bytes_free(&state);
    ingot_session_free(session);
    ingot_model_free(model);
    return ok;
}

static void ignore_tap(void *context, const ingot_tap *tap) { (void)context, (void)tap; }

static ingot_model *load_unfused(const char *path, ingot_error *error) {
    ingot_model_options options = ingot_default_model_options();
    options.devices = "cpu";
    options.threads = 1;
    options.capacity = small_capacity();
    options.unfused = true;
    return ingot_model_load(path, &options, error);
}

static bool run_family(const char *path, ingot_bytes *result, ingot_error *error) {
    const ingot_session_options settings = {small_capacity(), .picks = 1, .tap = ignore_tap};
    ingot_model *model = load_unfused(path, error);
    ingot_session *session = model ? ingot_session_create(model, &settings, error) : NULL;
    ingot_picks picks;
    const bool ok = session && ingot_session_feed(session, 0, (int32_t[]){1, 2}, 2, error) &&
                    ingot_session_picks(session, 0, &picks, error) &&
                    ingot_bytes_append(result, picks.logits, sizeof(float), error);
    ingot_session_free(session);
    ingot_model_free(model);
    return ok;
}

static const ingot_chunks sample = {(const int32_t[]){1, 2}, .count = 1, .length = 2};

static bool measure_importance(const char *path, ingot_bytes *result, ingot_error *error) {
    ingot_model *model = load_unfused(path, error);
    ingot_importance *importance =
        model ? ingot_importance_measure(model, small_capacity(), sample, "text",
                                         (ingot_progress){0}, error)
              : NULL;
    const bool ok = importance && ingot_importance_write(importance, output, error) &&
                    take_output(result, error);
    ingot_importance_free(importance);
    ingot_model_free(model);
    return ok;
}

typedef bool calibration_step(ingot_quantize_plan *plan, ingot_bytes *result, ingot_error *error);

/* Each step is tried alone, since the time goes as the square of a job's allocations. */
static calibration_step *step_to_try;

static bool calibrate(const char *path, ingot_bytes *result, ingot_error *error) {
    const ingot_type_rule rule = {"blk.0.ffn_down", INGOT_F32};
    const ingot_quantize_options options = {
        .mix = "Q5_1", .rules = &rule, .rule_count = 1, .calibrated = true, .threads = 1};
    ingot_gguf *file = ingot_gguf_open(path, 0, error);
    ingot_quantize_plan *plan = file ? ingot_quantize_plan_create(file, &options, error) : NULL;
    const bool ok = plan && step_to_try(plan, result, error);
    ingot_quantize_plan_free(plan);
    ingot_gguf_close(file);
    return ok;
}

static bool fit_types(ingot_quantize_plan *plan, ingot_bytes *result, ingot_error *error) {
    uint64_t size;
    return ingot_quantize_size(plan, &size, error) &&
           ingot_calibrate_types(plan, sample, size, error) &&
           ingot_quantize_size(plan, &size, error) &&
           ingot_bytes_append(result, &size, sizeof size, error);
}

static bool invent(ingot_quantize_plan *plan, ingot_bytes *result, ingot_error *error) {
    int32_t tokens[3];
    return ingot_calibrate_invent(plan, NULL, tokens, 1, COUNT_OF(tokens), error) &&
           ingot_bytes_append(result, tokens, sizeof tokens, error);
}

static bool fit_weights(ingot_quantize_plan *plan, ingot_bytes *result, ingot_error *error) {
    return ingot_calibrate_weights(plan, sample, error) &&
           ingot_quantize_write(plan, output, error) && take_output(result, error);
}

static bool score(ingot_quantize_plan *plan, ingot_bytes *result, ingot_error *error) {
    double divergence;
    return ingot_calibrate_divergence(plan, sample, &divergence, error) &&
           ingot_bytes_append(result, &divergence, sizeof divergence, error);
}

static bool complete(ingot_generator *generator, ingot_bytes *result, ingot_error *error) {
    const ingot_text stop = ingot_text_of("never");
    ingot_request request = {
        prompt,         COUNT_OF(prompt), ingot_default_sampling(), .max_tokens = 2,
        .stops = &stop, .stop_count = 1,  .wants_logprobs = true};
    request.sampling.repeat_penalty = 1.1F;
    request.sampling.dry_multiplier = 1;
    const ingot_completion *answer = ingot_generator_submit(generator, &request, error);
    bool ok = answer;
    while (ok && answer->finish == INGOT_UNFINISHED) ok = ingot_generator_step(generator, error);
    if (ok && answer->finish == INGOT_FINISHED_ERROR) {
        *error = answer->error;
        ok = false;
    }
    ok = ok && ingot_bytes_append(result, answer->text.data, answer->text.size, error);
    ingot_completion_free(answer);
    return ok;
}

static bool generate(const char *device, ingot_bytes *result, ingot_error *error) {
    const ingot_generator_options options = {.capacity = small_capacity(), .draft_tokens = 2};
    ingot_model *model = load(device, ingot_generator_capacity(&options), error);
    ingot_tokenizer *tokenizer =
        model ? ingot_tokenizer_load(ingot_model_file(model), error) : NULL;
    ingot_generator *generator =
        tokenizer ? ingot_generator_create(model, tokenizer, &options, error) : NULL;
    const bool ok =
        generator &&
        ingot_generator_make_cache(generator, 1, prompt, COUNT_OF(prompt), result, error) &&
        ingot_generator_load_cache(generator, 1, (ingot_text){result->data, result->size}, error) &&
        complete(generator, result, error);
    ingot_generator_free(generator);
    ingot_tokenizer_free(tokenizer);
    ingot_model_free(model);
    return ok;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind;
    return place->level ? remove(path) : 0;
}

static bool pull(const char *name, ingot_bytes *result, ingot_error *error) {
    const ingot_hub_options options = ingot_default_hub_options();
    ingot_hub_files files;
    const bool ok = ingot_hub_pull(name, &options, &files, error) &&
                    file_read(files.model, SIZE_MAX, result, error) &&
                    file_read(files.preset, SIZE_MAX, result, error);
    assert_int_equal(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    return ok;
}

static void pulling(void **state) {
    assert_int_equal(setenv("INGOT_CACHE", folder, true), 0);
    fail_each_allocation(pull, *state);
}

static void converting(void **state) {
    (void)state;
    static const char *const cases[] = {"tests/fuzz/cases/convert/mixtral",
                                        "tests/fuzz/cases/convert/gpt-oss",
                                        "tests/fuzz/cases/convert/qwen35"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ingot_error error;
        ingot_bytes packed = {0};
        assert_true(file_read(cases[i], SIZE_MAX, &packed, &error));
        packed_folder_write(folder, (const uint8_t *)packed.data, packed.size);
        fail_each_allocation(convert, folder);
        packed_folder_empty(folder);
        ingot_bytes_free(&packed);
    }
}

static void quantizing(void **state) {
    (void)state;
    fail_each_allocation(quantize, "BF16");
    fail_each_allocation(read_importance, "tests/fuzz/cases/imatrix/gguf");
    fail_each_allocation(read_importance, "tests/fuzz/cases/imatrix/legacy");
}

static void tokenizing(void **state) {
    (void)state;
    fail_each_allocation(tokenize, TOY);
    fail_each_allocation(tokenize, "tests/fuzz/cases/tokenizer/sentencepiece");
    fail_each_allocation(tokenize, "tests/fuzz/cases/tokenizer/gemma4");
}

static void rendering(void **state) {
    (void)state;
    fail_each_allocation(render,
                         "{% for m in messages %}{{ m.content * 9999 }}{% endfor %}"
                         "{{ tools|tojson }}");
}

static void constraining(void **state) {
    (void)state;
    fail_each_allocation(constrain, "root ::= x{4,40}\nx ::= \"(\" x \")\" | [a-z]");
    fail_each_allocation(constrain,
                         "{\"properties\": {\"a\": {\"pattern\": \"^x+$\"}, \"b\": {\"enum\": [1]},"
                         "\"c\": {\"items\": {\"minimum\": 2}}}, \"required\": [\"a\"]}");
}

static void evaluating(void **state) {
    (void)state;
    fail_each_allocation(evaluate, "ref");
    fail_each_allocation(evaluate, "cpu");
}

static void fail_on_filled_model(job *run, const char *header_path) {
    const memory_file file = filled_model_read(header_path);
    fail_each_allocation(run, file.path);
    close(file.descriptor);
}

static void running_families(void **state) {
    (void)state;
    static const char *const headers[] = {
        "tests/fuzz/cases/model/deepseek2-joint", "tests/fuzz/cases/model/gemma4-shared",
        "tests/fuzz/cases/model/jamba", "tests/fuzz/cases/model/qwen35moe"};
    for (size_t i = 0; i < COUNT_OF(headers); i++) fail_on_filled_model(run_family, headers[i]);
}

/* This model's ffn_down matrices have rows of one block. */
static void calibrating(void **state) {
    (void)state;
    fail_on_filled_model(measure_importance, "tests/fuzz/cases/model/gpt2");
    calibration_step *const steps[] = {fit_types, invent, fit_weights, score};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        step_to_try = steps[i];
        fail_on_filled_model(calibrate, "tests/fuzz/cases/model/gpt2");
    }
}

static void generating(void **state) {
    (void)state;
    fail_each_allocation(generate, "cpu");
}

int main(int count, char **words) {
    if (!mkdtemp(folder)) return 1;
    snprintf(output, sizeof output, "%s/out.gguf", folder);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(converting),       cmocka_unit_test(quantizing),
        cmocka_unit_test(tokenizing),       cmocka_unit_test(rendering),
        cmocka_unit_test(constraining),     cmocka_unit_test(evaluating),
        cmocka_unit_test(running_families), cmocka_unit_test(generating),
        cmocka_unit_test(calibrating)};
    const struct CMUnitTest hub_tests[] = {cmocka_unit_test_prestate(pulling, words[1])};
    const int failures = count > 1 ? cmocka_run_group_tests(hub_tests, NULL, NULL)
                                   : cmocka_run_group_tests(tests, NULL, NULL);
    /* A failed job leaves no file behind. */
    return rmdir(folder) || failures;
}
