/* --diff: the keys and tensors in which two files differ. */
#include <math.h>
#include <string.h>

#include "inspect/inspect.h"
#include "inspect/scan.h"
#include "inspect/show.h"

typedef struct {
    const ingot_gguf *files[2];
    json_t *keys, *tensors; /* NULL for text */
    size_t key_count, tensor_count;
    thread_pool *pool;
} difference;

typedef struct {
    char text[INGOT_GGUF_MAX_NAME + 1];
} name_string;

static name_string terminated(ingot_text name) {
    name_string result;
    snprintf(result.text, sizeof result.text, "%.*s", NAME_ARGS(name));
    return result;
}

static bool are_equal(const ingot_gguf_value *a, const ingot_gguf_value *b) {
    return a && b && a->kind == b->kind && a->is_array == b->is_array && a->count == b->count &&
           a->size == b->size && !memcmp(a->data, b->data, a->size);
}

static void print_side(char sign, const ingot_gguf_value *value) {
    if (!value) return;
    printf("%c ", sign);
    cli_print_escaped(stdout, value->key);
    printf(" %s ", show_kind(value).text);
    show_brief_value(value);
    putchar('\n');
}

static void compare_key(difference *self, ingot_text key, const ingot_gguf_value *ours,
                        const ingot_gguf_value *theirs) {
    if (ingot_gguf_is_split_key(key) || are_equal(ours, theirs)) return;
    self->key_count++;
    if (!self->keys) {
        print_side('-', ours);
        print_side('+', theirs);
        return;
    }
    cli_json_add(self->keys, json_pack("{s:o, s:o?, s:o?}", "key", cli_json_text(key), "value",
                                       ours ? value_to_brief_json(ours) : NULL, "other_value",
                                       theirs ? value_to_brief_json(theirs) : NULL));
}

static void compare_keys(difference *self) {
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < ingot_gguf_value_count(self->files[side]); i++) {
            const ingot_gguf_value *value = ingot_gguf_value_at(self->files[side], i);
            const ingot_gguf_value *match =
                ingot_gguf_find(self->files[!side], terminated(value->key).text);
            if (!side) compare_key(self, value->key, value, match);
            if (side && !match) compare_key(self, value->key, NULL, value);
        }
    }
}

static json_t *form_to_json(const ingot_gguf_tensor *tensor) {
    if (!tensor) return json_null();
    return json_pack("{s:s, s:s}", "type", show_type(tensor->type).text, "shape",
                     show_shape(tensor).text);
}

static void print_form(char sign, const ingot_gguf_tensor *tensor) {
    if (!tensor) return;
    show_line("%c %.*s %s %s", sign, NAME_ARGS(tensor->name), show_type(tensor->type).text,
              show_shape(tensor).text);
}

static void compare_tensor(difference *self, ingot_text name, const ingot_gguf_tensor *ours,
                           const ingot_gguf_tensor *theirs) {
    const bool is_paired =
        ours && theirs && !memcmp(ours->shape, theirs->shape, sizeof ours->shape);
    if (is_paired && ours->data && ours->type == theirs->type &&
        !memcmp(ours->data, theirs->data, ours->size)) {
        return;
    }
    self->tensor_count++;
    const bool is_measured = is_paired && scan_can_read(ours) && scan_can_read(theirs);
    double rms = NAN, relative = NAN, largest = NAN;
    if (is_measured) {
        const scan_result sums = scan_tensor(self->pool, ours, theirs);
        rms = sqrt(sums.error_squares / (double)ingot_gguf_weight_count(ours));
        relative = sums.error_squares == 0 ? 0 : sqrt(sums.error_squares / sums.squares);
        largest = isnan(rms) ? NAN : sums.largest_error;
    }
    if (self->tensors) {
        cli_json_add(self->tensors,
                     json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "name", cli_json_text(name),
                               "form", form_to_json(ours), "other_form", form_to_json(theirs),
                               "relative_error", cli_json_number(relative), "rms_error",
                               cli_json_number(rms), "max_error", cli_json_number(largest)));
    } else if (is_measured) {
        show_line("~ %-32.*s %-7s %-7s relative %-9.3g rms %-9.3g max %.3g", NAME_ARGS(name),
                  show_type(ours->type).text, show_type(theirs->type).text, relative, rms, largest);
    } else {
        print_form('-', ours);
        print_form('+', theirs);
    }
}

static void compare_tensors(difference *self) {
    const ingot_progress progress = cli_progress("comparing");
    for (int side = 0; side < 2; side++) {
        const size_t count = ingot_gguf_tensor_count(self->files[side]);
        for (size_t i = 0; i < count; i++) {
            const ingot_gguf_tensor *tensor = ingot_gguf_tensor_at(self->files[side], i);
            const ingot_gguf_tensor *match =
                ingot_gguf_find_tensor(self->files[!side], terminated(tensor->name).text);
            if (!side) compare_tensor(self, tensor->name, tensor, match);
            if (!side) progress.function(progress.context, i + 1, count);
            if (side && !match) compare_tensor(self, tensor->name, NULL, tensor);
        }
    }
}

void report_difference(const inspection *self, const char *other_path) {
    ingot_error error;
    ingot_gguf *other = ingot_gguf_open(other_path, INGOT_GGUF_ANY_TYPE, &error);
    CLI_CHECK(other, &error);
    difference found = {.files = {self->file, other},
                        .keys = self->json ? json_array() : NULL,
                        .tensors = self->json ? json_array() : NULL,
                        .pool = threads_create(self->options.threads, &error)};
    CLI_CHECK(found.pool, &error);
    compare_keys(&found);
    compare_tensors(&found);
    const bool is_identical = !found.key_count && !found.tensor_count;
    if (self->json) {
        cli_json_put(
            self->json, "diff",
            json_pack("{s:o, s:b, s:o, s:o}", "other", cli_json_string(other_path), "identical",
                      is_identical, "keys", found.keys, "tensors", found.tensors));
    } else if (is_identical) {
        show_line("keys and tensors are identical");
    } else {
        show_line("differing keys: %zu, tensors: %zu", found.key_count, found.tensor_count);
    }
    threads_free(found.pool);
    ingot_gguf_close(other);
}
