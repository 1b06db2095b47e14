/* ingot-imatrix: measures how much each column of each matrix matters to a text. */
#include "base/file.h"
#include "base/memory.h"
#include "common/calibration.h"
#include "common/model_options.h"

static struct {
    const char *text, *ids, *output;
    int chunks;
    bool parse_special, json;
} given = {.output = "imatrix.gguf"};

static const cli_option table[] = {
    {"-f, --file", "FILE", "the calibration text", CLI_STRING, &given.text, 0, 0},
    {"--tokens", "FILE", "token ids in place of text", CLI_STRING, &given.ids, 0, 0},
    {"-o, --output, --output-file", "FILE", "where to write (default: imatrix.gguf)", CLI_STRING,
     &given.output, 0, 0},
    {"--chunks", "N", "use only the first N chunks", CLI_INT, &given.chunks, -1, INT32_MAX},
    {"--parse-special", NULL, "take the text of a control token as that token", CLI_FLAG,
     &given.parse_special, 0, 0},
    {"--json", NULL, "report as JSON, with every expert's count", CLI_FLAG, &given.json, 0, 0},
    {"--process-output, --no-ppl", NULL, NULL, CLI_ASSUMED, NULL, 0, 0},
    {"--output-format", "gguf", NULL, CLI_ASSUMED, NULL, 0, 0},
    {"-ofreq, --output-frequency", "N", NULL, CLI_NEEDLESS, NULL, 0, 0},
    {0}};

static const cli_program program = {
    "ingot-imatrix",
    "usage: ingot-imatrix MODEL -f TEXT [-o FILE] [options]\n"
    "Writes an importance matrix for ingot-quantize or llama-quantize, from chunks of 512 "
    "tokens.\n",
    "  ingot-imatrix model-f16.gguf -f sample.txt -o imatrix.gguf\n"
    "  ingot-imatrix model-f16.gguf -f chats.txt --parse-special --chunks 100 -c 2048\n",
    {table, cli_model_table}};

typedef struct {
    size_t used;
    float fewest, most;
} coverage;

static coverage coverage_of(ingot_importance_entry entry) {
    coverage result = {0, entry.counts[0], 0};
    for (size_t i = 0; i < entry.matrix_count; i++) {
        result.used += entry.counts[i] > 0;
        result.fewest = MIN_OF(result.fewest, entry.counts[i]);
        result.most = MAX_OF(result.most, entry.counts[i]);
    }
    return result;
}

static void warn_of_unused(const ingot_importance *importance) {
    size_t unused = 0, tensors = 0;
    for (size_t i = 0; i < ingot_importance_count(importance); i++) {
        const ingot_importance_entry entry = ingot_importance_at(importance, i);
        const size_t missed = entry.matrix_count - coverage_of(entry).used;
        unused += missed;
        tensors += missed > 0;
    }
    if (!unused) return;
    cli_warn(
        "%zu experts' matrices in %zu tensors were never used, so their columns will count "
        "equally; more varied text may reach them",
        unused, tensors);
}

static void print_table(const ingot_importance *importance, ingot_chunks chunks) {
    bool has_heading = false;
    for (size_t i = 0; i < ingot_importance_count(importance); i++) {
        const ingot_importance_entry entry = ingot_importance_at(importance, i);
        if (entry.matrix_count == 1) continue;
        if (!has_heading) printf("%7s %7s %9s %9s  tensor\n", "experts", "used", "fewest", "most");
        has_heading = true;
        const coverage found = coverage_of(entry);
        printf("%7zu %7zu %9.0f %9.0f  ", entry.matrix_count, found.used, (double)found.fewest,
               (double)found.most);
        cli_print_escaped(stdout, ingot_text_of(entry.name));
        putchar('\n');
    }
    printf("%zu tensors measured on %d chunks of %d tokens\n", ingot_importance_count(importance),
           chunks.count, chunks.length);
}

static void print_json(const ingot_importance *importance, ingot_chunks chunks) {
    json_t *tensors = json_array();
    for (size_t i = 0; i < ingot_importance_count(importance); i++) {
        const ingot_importance_entry entry = ingot_importance_at(importance, i);
        json_t *counts = json_array();
        for (size_t matrix = 0; matrix < entry.matrix_count; matrix++)
            cli_json_add(counts, json_integer((json_int_t)entry.counts[matrix]));
        cli_json_add(tensors,
                     json_pack("{s:o, s:o}", "name", cli_json_text(ingot_text_of(entry.name)),
                               "counts", counts));
    }
    cli_print_json(json_pack("{s:i, s:i, s:o}", "chunks", chunks.count, "context", chunks.length,
                             "tensors", tensors));
}

int main(int argc, char **argv) {
    cli_list arguments = cli_parse(&program, argc, argv);
    ingot_model_options options = cli_model_options();
    const char *name = cli_take_model(&arguments), *path = given.ids ? given.ids : given.text;
    if (arguments.count) cli_usage_error("unexpected argument '%s'", arguments.items[0]);
    if (!path) cli_usage_error("no text given; use -f FILE, or -f - for standard input");
    if (given.ids && (given.text || given.parse_special))
        cli_usage_error("--tokens does not go with -f or --parse-special");
    if (!options.capacity.context) options.capacity.context = CLI_CHUNK_LENGTH;
    options.capacity.outputs = MIN_OF(options.capacity.batch, options.capacity.context);
    options.unfused = true;

    ingot_model *model = cli_load_model(name, &options);
    const ingot_gguf *file = ingot_model_file(model);
    cli_check_output(given.output, 0, file, path);
    for (int i = 0; i < options.adapter_count; i++)
        if (file_is_same(options.adapters[i].path, given.output))
            cli_die("%s: the output would replace an adapter", given.output);
    ingot_tokens tokens = {0};
    const cli_sample sample = {path, given.ids, given.parse_special, options.capacity.context, 1};
    ingot_chunks chunks = cli_read_chunks(sample, file, &tokens);
    if (given.chunks > 0) chunks = cli_first_chunks(chunks, given.chunks, path);

    ingot_error error;
    ingot_importance *importance = ingot_importance_measure(
        model, options.capacity, chunks, file_base_name(path), cli_progress("measuring"), &error);
    if (!importance) cli_die("%s: %s", name, error.message);
    CLI_CHECK(ingot_importance_write(importance, given.output, &error), &error);
    warn_of_unused(importance);
    cli_erase_bar();
    if (!cli_is_stdout(given.output)) (given.json ? print_json : print_table)(importance, chunks);

    ingot_importance_free(importance);
    ingot_tokens_free(&tokens);
    ingot_model_free(model);
    return cli_finish(0);
}
