/* --check: weights that are not numbers, and the zeros that an unfinished download leaves. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "inspect/check.h"
#include "inspect/scan.h"
#include "inspect/show.h"

/* Fewer zeros than the first may be chance. Downloads in parallel leave holes of the second. */
enum { SHORTEST_TAIL = 256, SHORTEST_HOLE = 1 << 18 };

static bool name_has(const ingot_gguf_tensor *tensor, const char *part) {
    return memmem(tensor->name.data, tensor->name.size, part, strlen(part));
}

/* How many of a tensor's final bytes may be zero in a sound file: a bias or a fresh adapter may be
 * all zeros, and vocabularies are padded with zero rows. */
static size_t zeros_allowed(const ingot_gguf_tensor *tensor) {
    if (name_has(tensor, ".bias") || name_has(tensor, ".lora_b") || name_has(tensor, ".counts") ||
        name_has(tensor, ".in_sum2")) {
        return tensor->size;
    }
    const bool has_token_rows =
        name_has(tensor, "token_embd") || ingot_text_is(tensor->name, "output.weight");
    return has_token_rows ? tensor->size / 16 : 0;
}

static size_t final_zeros(const ingot_gguf_tensor *tensor) {
    const uint8_t *bytes = tensor->data;
    size_t end = tensor->size;
    while (end && !bytes[end - 1]) end--;
    return tensor->size - end;
}

static bool has_hole(const ingot_gguf_tensor *tensor) {
    /* Any run of the shortest length covers one whole piece of half that length. */
    const size_t piece = SHORTEST_HOLE / 2, end = tensor->size - zeros_allowed(tensor);
    const uint8_t *bytes = tensor->data;
    for (size_t at = 0; at + piece <= end; at += piece) {
        if (!bytes[at] && !memcmp(bytes + at, bytes + at + 1, piece - 1)) return true;
    }
    return false;
}

static int compare_places(const void *first, const void *second) {
    const ingot_gguf_tensor *a = first, *b = second;
    if (a->shard != b->shard) return a->shard - b->shard;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* `tensors` are one shard's, in the file's order. Returns how many lie before a zero tail. */
static size_t check_tail(checkup *self, const ingot_gguf_tensor *tensors, size_t count) {
    size_t zeros = 0, unexplained = 0, sound = count;
    for (size_t i = count; i--;) {
        const size_t own = final_zeros(&tensors[i]);
        zeros += own;
        unexplained += own - MIN_OF(own, zeros_allowed(&tensors[i]));
        if (own) sound = i;
        if (own < tensors[i].size) break;
    }
    if (unexplained < SHORTEST_TAIL) return count;
    check_note(self, VERDICT_FAILED,
               "%s ends in %s of zeros, from tensor %.*s on; download or copy it again",
               ingot_gguf_shard_at(self->subject->file, tensors->shard).path,
               show_bytes(zeros).text, TEXT_ARGS(tensors[sound].name));
    return sound;
}

static void check_zeros(checkup *self) {
    const ingot_gguf *file = self->subject->file;
    const size_t count = ingot_gguf_tensor_count(file);
    ingot_gguf_tensor *tensors = cli_allocate(count, sizeof *tensors);
    for (size_t i = 0; i < count; i++) tensors[i] = *ingot_gguf_tensor_at(file, i);
    qsort(tensors, count, sizeof *tensors, compare_places);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && tensors[end].shard == tensors[first].shard) end++;
        const size_t sound = check_tail(self, tensors + first, end - first);
        for (size_t i = first; i < first + sound; i++) {
            if (!has_hole(&tensors[i])) continue;
            check_note(
                self, VERDICT_WARNING,
                "tensor %.*s holds a long run of zeros: unused rows, or a hole in a download",
                TEXT_ARGS(tensors[i].name));
        }
    }
    free(tensors);
}

void check_weights(checkup *self) {
    const ingot_gguf *file = self->subject->file;
    check_begin(self, "weights");
    ingot_error error;
    thread_pool *pool = threads_create(self->subject->options.threads, &error);
    CLI_CHECK(pool, &error);
    const ingot_progress progress = cli_progress("reading weights");
    const size_t count = ingot_gguf_tensor_count(file);
    uint64_t weights = 0;
    for (size_t i = 0; i < count; i++) {
        const ingot_gguf_tensor *tensor = ingot_gguf_tensor_at(file, i);
        progress.function(progress.context, i + 1, count);
        if (!scan_can_read(tensor)) continue;
        weights += ingot_gguf_weight_count(tensor);
        const uint64_t faults = scan_tensor(pool, tensor, NULL).not_finite;
        if (!faults) continue;
        check_note(self, VERDICT_FAILED, "tensor %.*s has %" PRIu64 " NaN or infinite weights",
                   TEXT_ARGS(tensor->name), faults);
    }
    threads_free(pool);
    check_zeros(self);
    if (!self->part_failures) check_note(self, VERDICT_OK, "%" PRIu64 " are finite", weights);
}
