/* ingot-tokenize: text to token ids and back. */
#include <stdlib.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/model_options.h"
#include "common/resolve.h"
#include "common/unescape.h"

static struct {
    const char *prompt, *file;
    bool ids, json, no_bos, no_parse_special, show_count, decode, no_escape;
} options;

static const cli_option OPTIONS[] = {
    {"-p, --prompt", "TEXT", "the text, with backslash escapes", CLI_STRING, &options.prompt, 0, 0},
    {"-f, --file", "FILE", "read the text from FILE (default: standard input)", CLI_STRING,
     &options.file, 0, 0},
    {"--no-escape", NULL, "leave backslashes in -p as they are", CLI_FLAG, &options.no_escape, 0,
     0},
    {"-e, --escape", NULL, NULL, CLI_UNSET, &options.no_escape, 0, 0},
    {"-bf, --binary-file", "FILE", NULL, CLI_STRING, &options.file, 0, 0},
    {"--ids", NULL, "print only the ids, as [1, 2, 3]", CLI_FLAG, &options.ids, 0, 0},
    {"--json", NULL, "print one JSON object", CLI_FLAG, &options.json, 0, 0},
    {"--no-bos", NULL, "add no BOS or EOS token", CLI_FLAG, &options.no_bos, 0, 0},
    {"--no-parse-special", NULL, "treat control tokens as plain text", CLI_FLAG,
     &options.no_parse_special, 0, 0},
    {"--show-count", NULL, "end with the number of tokens", CLI_FLAG, &options.show_count, 0, 0},
    {"--decode", NULL, "read ids and print their text", CLI_FLAG, &options.decode, 0, 0},
    {"--stdin, --log-disable", NULL, NULL, CLI_ASSUMED, NULL, 0, 0},
    {0}};

static void print_ids(const ingot_tokens *tokens) {
    /* Formatted by hand: printf would take longer than the tokenizing. */
    putchar('[');
    for (size_t i = 0; i < tokens->count; i++) {
        char text[16], *end = text + sizeof text, *start = end;
        int32_t id = tokens->ids[i];
        do *--start = (char)('0' + id % 10);
        while (id /= 10);
        if (i) *--start = ' ', *--start = ',';
        fwrite_unlocked(start, 1, (size_t)(end - start), stdout);
    }
    puts("]");
}

static void print_pieces(const ingot_tokenizer *tokenizer, const ingot_tokens *tokens) {
    for (size_t i = 0; i < tokens->count; i++) {
        printf("%6d -> '", tokens->ids[i]);
        cli_print_escaped(stdout, ingot_token_bytes(tokenizer, tokens->ids[i]));
        puts("'");
    }
}

static void print_json(const ingot_tokenizer *tokenizer, const ingot_tokens *tokens) {
    json_t *ids = json_array(), *pieces = json_array();
    for (size_t i = 0; i < tokens->count; i++) {
        cli_json_add(ids, json_integer(tokens->ids[i]));
        cli_json_add(pieces, cli_json_text(ingot_token_bytes(tokenizer, tokens->ids[i])));
    }
    cli_print_json(
        json_pack("{sososI}", "tokens", ids, "pieces", pieces, "count", (json_int_t)tokens->count));
}

static void encode(const ingot_tokenizer *tokenizer) {
    ingot_bytes input = {0};
    ingot_text text;
    if (options.prompt && options.no_escape) {
        text = ingot_text_of(options.prompt);
    } else {
        input = options.prompt ? cli_unescape(options.prompt) : cli_read_text(options.file);
        text = text_of_bytes(input);
    }
    unsigned flags = (options.no_bos ? 0 : INGOT_ADD_SPECIAL) |
                     (options.no_parse_special ? 0 : INGOT_PARSE_SPECIAL);
    ingot_tokens tokens = {0};
    ingot_error error;
    double start = clock_seconds();
    CLI_CHECK(ingot_tokenize(tokenizer, text, flags, &tokens, &error), &error);
    cli_detail("tokenized %zu bytes in %.1f ms", text.size, (clock_seconds() - start) * 1e3);
    size_t lost = ingot_tokenizer_lost_bytes(tokenizer, text);
    if (lost) cli_warn("left out %zu bytes for which the vocabulary has no token", lost);

    if (options.json) {
        print_json(tokenizer, &tokens);
    } else if (options.ids) {
        print_ids(&tokens);
    } else {
        print_pieces(tokenizer, &tokens);
    }
    if (options.show_count && !options.json) printf("Total number of tokens: %zu\n", tokens.count);
    ingot_tokens_free(&tokens);
    ingot_bytes_free(&input);
}

static void decode(const ingot_tokenizer *tokenizer) {
    ingot_tokens tokens = options.prompt ? cli_parse_tokens(ingot_text_of(options.prompt), "-p")
                                         : cli_read_tokens(options.file);
    /* Undo the BOS that tokenizing adds, so that the two directions are inverses. */
    size_t skip = !options.no_bos && tokens.count && ingot_tokenizer_adds_bos(tokenizer) &&
                  tokens.ids[0] == ingot_tokenizer_bos(tokenizer);
    ingot_bytes text = {0};
    ingot_error error;
    CLI_CHECK(ingot_detokenize(tokenizer, skip ? tokens.ids + 1 : tokens.ids, tokens.count - skip,
                               true, &text, &error),
              &error);
    if (options.json) {
        cli_print_json(json_pack("{so}", "text", cli_json_text(text_of_bytes(text))));
    } else {
        cli_print_lines(stdout, isatty(STDOUT_FILENO), text_of_bytes(text));
    }
    ingot_bytes_free(&text);
    ingot_tokens_free(&tokens);
}

int main(int argc, char **argv) {
    const cli_option model_table[] = {*cli_find_option(cli_model_table, "-m"),
                                      *cli_find_option(cli_model_table, "-hf"),
                                      *cli_find_option(cli_model_table, "--offline"),
                                      {0}};
    const cli_program program = {"ingot-tokenize",
                                 "usage: ingot-tokenize MODEL [-p TEXT | -f FILE] [options]\n"
                                 "Turns text into a model's token ids, or ids into text.\n",
                                 "  ingot-tokenize model.gguf -p 'Hello, world'\n"
                                 "  ingot-tokenize model.gguf -f book.txt --ids > book.ids\n"
                                 "  ingot-tokenize model.gguf --decode < book.ids\n",
                                 {model_table, OPTIONS}};
    cli_list arguments = cli_parse(&program, argc, argv);
    const char *name = cli_take_model(&arguments);
    if (arguments.count)
        cli_usage_error("unexpected '%s'; give the text with -p", arguments.items[0]);
    if (options.prompt && options.file) cli_usage_error("give -p or -f, not both");
    if (options.decode && (options.ids || options.show_count || options.no_parse_special)) {
        cli_usage_error("--decode does not go with --ids, --show-count or --no-parse-special");
    }
    if (!options.file) options.file = "-";

    ingot_error error;
    ingot_gguf *file = ingot_gguf_open(cli_resolve_model(name),
                                       INGOT_GGUF_ANY_TYPE | INGOT_GGUF_ONE_SHARD, &error);
    CLI_CHECK(file, &error);
    double start = clock_seconds();
    ingot_tokenizer *tokenizer = ingot_tokenizer_load(file, &error);
    CLI_CHECK(tokenizer, &error);
    cli_detail("loaded %d tokens in %.1f ms", ingot_tokenizer_size(tokenizer),
               (clock_seconds() - start) * 1e3);
    (options.decode ? decode : encode)(tokenizer);
    ingot_tokenizer_free(tokenizer);
    ingot_gguf_close(file);
    return cli_finish(EXIT_SUCCESS);
}
