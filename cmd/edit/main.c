/* ingot-edit: copy a GGUF file with other keys or other shards, and the same tensor bytes. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "common/resolve.h"
#include "edit/assign.h"

static cli_list assignments, file_assignments, removals;
static uint64_t max_size;
static int max_tensors;
static bool split, merge, bare_first_shard, dry_run;

static const cli_option table[] = {
    {"--set", "KEY[:KIND]=VALUE", "set a key; an array is given as JSON", CLI_LIST, &assignments, 0,
     0},
    {"--set-file", "KEY[:KIND]=FILE", "set a key to a file's contents", CLI_LIST, &file_assignments,
     0, 0},
    {"--unset", "KEY", "remove a key", CLI_LIST, &removals, 0, 0},
    {"--split-max-size", "SIZE", "write shards of at most this size, such as 4G", CLI_SIZE,
     &max_size, 0, 0},
    {"--split-max-tensors", "N", "write shards of at most N tensors", CLI_INT, &max_tensors, 1,
     INGOT_GGUF_MAX_TENSORS},
    {"--split", NULL, "write shards; alone, of 128 tensors", CLI_FLAG, &split, 0, 0},
    {"--no-tensor-first-split", NULL, "put only the keys in the first shard", CLI_FLAG,
     &bare_first_shard, 0, 0},
    {"--merge", NULL, "join a split model into one file", CLI_FLAG, &merge, 0, 0},
    {"--dry-run", NULL, "print the output's shards and size, and write nothing", CLI_FLAG, &dry_run,
     0, 0},
    {0}};

static const cli_program program = {
    .name = "ingot-edit",
    .usage =
        "usage: ingot-edit IN OUT [OPTIONS]\n"
        "Copies a GGUF model with other keys or other shards. Tensor bytes never change.\n"
        "KIND is string, bool, u8 to u64, i8 to i64, f32 or f64, with [] for an array.\n",
    .examples =
        "  ingot-edit in.gguf out.gguf --set general.name=Mine --unset general.url\n"
        "  ingot-edit in.gguf out.gguf --set-file tokenizer.chat_template=chat.jinja\n"
        "  ingot-edit in.gguf out.gguf --split-max-size 4G\n"
        "  ingot-edit out-00001-of-00003.gguf whole.gguf --merge\n",
    .tables = {table}};

static void settle_splitting(void) {
    enum { DEFAULT_TENSORS = 128 };
    if (cli_was_given("--split-max-size") && !max_size)
        cli_usage_error("--split-max-size must be above 0");
    if (split && !max_size && !max_tensors) max_tensors = DEFAULT_TENSORS;
    split = max_size || max_tensors || bare_first_shard;
    if (split && merge) cli_usage_error("--merge cannot go with options that split");
}

/* Removals come first, so that a key may be removed and set again in one command. */
static void edit_keys(ingot_gguf_writer *writer, const ingot_gguf *input, const char *output) {
    ingot_gguf_set_all(writer, input);
    for (size_t i = 0; i < removals.count; i++) {
        const char *key = removals.items[i];
        if (ingot_gguf_is_split_key(ingot_text_of(key)))
            cli_usage_error("%s follows from the shards; use --merge", key);
        if (!ingot_gguf_find(input, key))
            cli_die("%s: has no key %s to remove", ingot_gguf_path(input), key);
        ingot_gguf_unset(writer, key);
    }
    for (size_t i = 0; i < assignments.count; i++)
        assign_key(writer, input, assignments.items[i], false);
    for (size_t i = 0; i < file_assignments.count; i++) {
        assign_key(writer, input, file_assignments.items[i], true);
        if (cli_is_input(strchr(file_assignments.items[i], '=') + 1, output)) {
            cli_die("%s: is an input, which is never overwritten; choose another name", output);
        }
    }
}

/* Returns the number of shards. With no option that changes them, they are the input's. */
static int declare_tensors(ingot_gguf_writer *writer, const ingot_gguf *input) {
    int shard = 0, held = 0;
    for (size_t i = 0; i < ingot_gguf_tensor_count(input); i++) {
        const ingot_gguf_tensor *tensor = ingot_gguf_tensor_at(input, i);
        const bool is_full =
            (max_tensors && held == max_tensors) ||
            (max_size && (held || !shard) && ingot_gguf_shard_size_with(writer, tensor) > max_size);
        const int wanted = split   ? shard + (is_full || (bare_first_shard && !i))
                           : merge ? 0
                                   : tensor->shard;
        for (; shard < wanted; shard++, held = 0) ingot_gguf_next_shard(writer);
        if (max_size && !held && ingot_gguf_shard_size_with(writer, tensor) > max_size) {
            cli_die("tensor %.*s needs a shard of %" PRIu64 " bytes; raise --split-max-size",
                    TEXT_ARGS(tensor->name), ingot_gguf_shard_size_with(writer, tensor));
        }
        ingot_gguf_declare(writer, tensor->name, tensor->type, tensor->rank, tensor->shape);
        held++;
    }
    return shard + 1;
}

static bool copy_tensors(ingot_gguf_writer *writer, const ingot_gguf *input, const char *output,
                         ingot_error *error) {
    if (!ingot_gguf_begin(writer, output, input, error)) return false;
    const ingot_progress progress = cli_progress("writing");
    const uint64_t total = ingot_gguf_writer_size(writer);
    uint64_t done = 0;
    for (size_t i = 0; i < ingot_gguf_tensor_count(input); i++) {
        const ingot_gguf_tensor *tensor = ingot_gguf_tensor_at(input, i);
        if (!ingot_gguf_write(writer, tensor->data, tensor->size, error)) return false;
        done += tensor->size;
        progress.function(progress.context, done, total);
    }
    return ingot_gguf_finish(writer, error);
}

int main(int argc, char **argv) {
    const cli_list arguments = cli_parse(&program, argc, argv);
    if (arguments.count != 2) cli_usage_error("expected IN and OUT; see --help");
    settle_splitting();
    const char *output = arguments.items[1];
    if (!strcmp(output, "-") && isatty(STDOUT_FILENO))
        cli_usage_error("a model is not written to a terminal");

    ingot_error error;
    ingot_gguf *input = ingot_gguf_open(cli_resolve_model(arguments.items[0]), 0, &error);
    CLI_CHECK(input, &error);
    ingot_gguf_writer *writer = ingot_gguf_writer_create(&error);
    CLI_CHECK(writer, &error);
    edit_keys(writer, input, output);
    const int shards = declare_tensors(writer, input);
    CLI_CHECK(ingot_gguf_writer_check(writer, &error), &error);
    if (split && shards == 1) cli_warn("the model fits in one shard, so %s is not split", output);
    if (!split && shards > 1)
        cli_warn("the output keeps the input's %d shards; --merge joins them", shards);
    if (dry_run) {
        printf("%d %s, %" PRIu64 " bytes\n", shards, shards > 1 ? "shards" : "file",
               ingot_gguf_writer_size(writer));
    }
    const bool ok = dry_run || copy_tensors(writer, input, output, &error);
    ingot_gguf_writer_free(writer);
    ingot_gguf_close(input);
    CLI_CHECK(ok, &error);
    return cli_finish(EXIT_SUCCESS);
}
