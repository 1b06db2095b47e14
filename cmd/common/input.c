/* Reading text and lists of token ids. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "common/cli.h"

ingot_bytes cli_read_text(const char *path) {
    ingot_bytes text = {0};
    ingot_error error;
    CLI_CHECK(file_read(path, CLI_MAX_TEXT_BYTES, &text, &error), &error);
    if (cli_has_utf16_mark(text_of_bytes(text))) {
        cli_warn("%s: looks like UTF-16, but is taken byte for byte; save it as UTF-8",
                 cli_input_name(path));
    }
    return text;
}

const char *cli_input_name(const char *path) { return strcmp(path, "-") ? path : "standard input"; }

bool cli_is_input(const char *input, const char *output) {
    return file_is_same(strcmp(input, "-") ? input : "/dev/stdin", output);
}

bool cli_has_utf16_mark(ingot_text text) {
    return text.size >= 2 &&
           (!memcmp(text.data, "\xff\xfe", 2) || !memcmp(text.data, "\xfe\xff", 2));
}

void cli_tokenize_corpus(const ingot_tokenizer *tokenizer, ingot_text text, const char *name,
                         unsigned flags, ingot_tokens *tokens) {
    if (text.size && text.data[text.size - 1] == '\n') text.size--;
    ingot_error error;
    if (!ingot_tokenize(tokenizer, text, INGOT_ADD_SPECIAL | flags, tokens, &error))
        cli_die("%s: %s", name, error.message);
    const size_t lost = ingot_tokenizer_lost_bytes(tokenizer, text);
    if (lost) cli_warn("%s: left out %zu bytes for which the vocabulary has no token", name, lost);
}

ingot_tokens cli_parse_tokens(ingot_text text, const char *name) {
    static const char separators[] = "[], \t\r\n";
    ingot_tokens tokens = {0};
    ingot_error error;
    const char *at = text_without_mark(text).data;
    for (at += strspn(at, separators); at < text.data + text.size; at += strspn(at, separators)) {
        const ingot_text word = {at, strcspn(at, separators)};
        const long long value = strtoll(at, NULL, 10);
        if (!word.size || strspn(at, "0123456789") != word.size || value > INT32_MAX) {
            cli_die("%s: '%.*s' at byte %td is not a token id; expected a list like [1, 2, 3]",
                    name, TEXT_ARGS(word), at - text.data);
        }
        CLI_CHECK(ingot_tokens_append(&tokens, &(int32_t){(int32_t)value}, 1, &error), &error);
        at += word.size;
    }
    return tokens;
}

ingot_tokens cli_read_tokens(const char *path) {
    ingot_bytes text = cli_read_text(path);
    const ingot_tokens tokens = cli_parse_tokens(text_of_bytes(text), cli_input_name(path));
    ingot_bytes_free(&text);
    return tokens;
}
