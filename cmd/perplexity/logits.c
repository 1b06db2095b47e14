#include "perplexity/logits.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

static bool read_at(const logits_file *file, uint64_t offset, void *data, size_t size,
                    ingot_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(file->descriptor, (char *)data + done, size - done, (off_t)(offset + done));
        if (count < 0) return FAIL(error, "%s", strerror(errno));
        if (!count) return FAIL(error, "the file is cut off");
        done += (size_t)count;
    }
    return true;
}

logits_file logits_open(const char *path) {
    logits_file file = {.path = path, .descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat status;
    if (file.descriptor < 0 || fstat(file.descriptor, &status))
        cli_die("%s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode)) cli_die("%s: not a regular file", path);
    char start[INGOT_LOGITS_HEADER_SIZE];
    size_t size = MIN_OF(sizeof start, (size_t)status.st_size);
    ingot_error error;
    if (!read_at(&file, 0, start, size, &error) ||
        !ingot_logits_header_read((ingot_text){start, size}, (uint64_t)status.st_size, &file.header,
                                  &error)) {
        cli_die("%s: %s", path, error.message);
    }
    return file;
}

static size_t id_count(const logits_file *file) {
    return (size_t)file->header.chunks * (size_t)file->header.context;
}

ingot_tokens logits_read_ids(const logits_file *file) {
    size_t count = id_count(file);
    ingot_tokens tokens = {cli_allocate(count, sizeof(int32_t)), count, count};
    ingot_error error;
    if (!read_at(file, INGOT_LOGITS_HEADER_SIZE, tokens.ids, count * sizeof(int32_t), &error)) {
        cli_die("%s: %s", file->path, error.message);
    }
    return tokens;
}

bool logits_read_row(const logits_file *file, uint64_t row, uint8_t *bytes, ingot_error *error) {
    return read_at(file, ingot_logits_row_offset(&file->header, row), bytes,
                   ingot_logits_row_size(&file->header), error);
}

static bool is_model(const char *path) {
    ingot_error error;
    ingot_gguf *model = ingot_gguf_open(path, INGOT_GGUF_ANY_TYPE | INGOT_GGUF_ONE_SHARD, &error);
    bool opened = model;
    ingot_gguf_close(model);
    return opened;
}

void logits_check_target(const perplexity_options *options) {
    const char *path = options->logits_out, *text = options->texts.items[0];
    if (!strcmp(path, "-"))
        cli_usage_error("the logits cannot share standard output with the result");
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode)) return;
    /* Refusing every GGUF file covers the model's other shards and its adapters. */
    if (cli_is_input(text, path) || is_model(path)) {
        cli_die("%s: is the text or a model, which logits never replace", path);
    }
    if (!options->force) {
        cli_die("%s: exists; give --kl-divergence to read it, or --force to replace it", path);
    }
}

logits_file logits_create(const char *path, ingot_logits_header header, const int32_t *ids) {
    ingot_error error;
    uint64_t size = ingot_logits_row_offset(&header, ingot_logits_row_count(&header));
    logits_file file = {path, header, -1, file_output_create(path, size, &error)};
    CLI_CHECK(file.output, &error);
    uint8_t start[INGOT_LOGITS_HEADER_SIZE];
    ingot_logits_header_write(&header, start);
    logits_write(&file, start, sizeof start);
    logits_write(&file, ids, id_count(&file) * sizeof *ids);
    return file;
}

void logits_write(const logits_file *file, const void *data, size_t size) {
    ingot_error error;
    CLI_CHECK(file_output_write(file->output, data, size, &error), &error);
}

void logits_close(logits_file *file) {
    ingot_error error;
    if (file->output) {
        CLI_CHECK(file_output_commit(file->output, &error), &error);
    } else {
        close(file->descriptor);
    }
}
