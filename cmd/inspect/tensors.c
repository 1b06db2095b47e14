/* --tensors. */

#include "inspect/inspect.h"
#include "inspect/show.h"

static json_t *tensor_to_json(const ingot_gguf_tensor *tensor) {
    json_t *shape = json_array();
    for (int i = 0; i < tensor->rank; i++) cli_json_add(shape, json_integer(tensor->shape[i]));
    return json_pack("{s:o, s:s, s:o, s:o, s:i, s:I}", "name", cli_json_text(tensor->name), "type",
                     show_type(tensor->type).text, "shape", shape, "bytes",
                     tensor->data ? json_integer((json_int_t)tensor->size) : json_null(), "shard",
                     tensor->shard, "offset", (json_int_t)tensor->offset);
}

void report_tensors(const inspection *self) {
    json_t *list = self->json ? json_array() : NULL;
    for (size_t i = 0; i < ingot_gguf_tensor_count(self->file); i++) {
        const ingot_gguf_tensor *tensor = ingot_gguf_tensor_at(self->file, i);
        if (self->json) {
            cli_json_add(list, tensor_to_json(tensor));
        } else {
            show_line("%-40.*s %-8s %-18s %12s", NAME_ARGS(tensor->name),
                      show_type(tensor->type).text, show_shape(tensor).text,
                      tensor->data ? show_bytes(tensor->size).text : "?");
        }
    }
    if (self->json) cli_json_put(self->json, "tensors", list);
}
