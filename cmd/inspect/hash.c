/* --hash. */
#include <inttypes.h>
#include <xxhash.h>

#include "base/memory.h"
#include "inspect/inspect.h"
#include "inspect/show.h"

/* Both hashes take each piece in turn, so that a model larger than memory is read once. */
static void hash_tensor(const ingot_gguf_tensor *tensor, XXH64_state_t *own, XXH64_state_t *whole) {
    enum { PIECE_BYTES = 1 << 18 };
    XXH64_reset(own, 0);
    for (size_t at = 0; at < tensor->size; at += PIECE_BYTES) {
        const size_t size = MIN_OF(tensor->size - at, PIECE_BYTES);
        XXH64_update(own, (const char *)tensor->data + at, size);
        XXH64_update(whole, (const char *)tensor->data + at, size);
    }
}

static phrase show_hash(const XXH64_state_t *state) {
    phrase digits;
    snprintf(digits.text, sizeof digits.text, "%016" PRIx64, (uint64_t)XXH64_digest(state));
    return digits;
}

/* The lines are those of llama-gguf-hash, which takes them as a manifest. */
void report_hashes(const inspection *self) {
    XXH64_state_t *own = XXH64_createState(), *whole = XXH64_createState();
    if (!own || !whole) cli_die("out of memory");
    XXH64_reset(whole, 0);
    json_t *list = self->json ? json_array() : NULL;
    const ingot_progress progress = cli_progress("hashing");
    const size_t count = ingot_gguf_tensor_count(self->file);
    for (size_t i = 0; i < count; i++) {
        const ingot_gguf_tensor *tensor = ingot_gguf_tensor_at(self->file, i);
        if (!tensor->data) {
            cli_die("%s: tensor %.*s has the unknown type %u, so its size is unknown", self->path,
                    TEXT_ARGS(tensor->name), tensor->type);
        }
        hash_tensor(tensor, own, whole);
        if (self->json) {
            cli_json_add(list, json_pack("{s:o, s:s}", "name", cli_json_text(tensor->name), "xxh64",
                                         show_hash(own).text));
        } else {
            show_line("xxh64     %s  %s:%.*s", show_hash(own).text, self->path,
                      NAME_ARGS(tensor->name));
        }
        progress.function(progress.context, i + 1, count);
    }
    if (self->json) {
        cli_json_put(self->json, "hashes", list);
        cli_json_put(self->json, "xxh64", json_string(show_hash(whole).text));
    } else {
        show_line("xxh64     %s  %s", show_hash(whole).text, self->path);
    }
    XXH64_freeState(own);
    XXH64_freeState(whole);
}
