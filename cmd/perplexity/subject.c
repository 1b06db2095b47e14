#include "perplexity/subject.h"

#include <string.h>

#include "base/memory.h"
#include "common/model_options.h"

enum { CPU_BATCH = 512, GPU_BATCH = 2048 };

/* The usual method scores half of the tokens, so no step needs more rows of logits than that. */
static void shape_steps(ingot_capacity *capacity, int default_batch) {
    if (!cli_was_given("-b") && !cli_was_given("-ub")) capacity->batch = default_batch;
    capacity->outputs = DIVIDE_UP(capacity->batch, 2);
    capacity->sequences = DIVIDE_UP(capacity->batch, capacity->context);
}

subject subject_load(const char *name, ingot_model_options options) {
    shape_steps(&options.capacity, GPU_BATCH);
    subject self = {name, cli_load_model(name, &options), options.capacity, NULL};
    const char *devices = ingot_model_describe(self.model)->devices;
    if (!strcmp(devices, "cpu") || !strcmp(devices, "ref")) shape_steps(&self.capacity, CPU_BATCH);
    return self;
}

void subject_free(subject *self) {
    ingot_session_free(self->session);
    ingot_model_free(self->model);
}

void subject_start(subject *self, const ingot_capacity *shape, bool with_picks) {
    ingot_session_options options = {.capacity = *shape, .picks = with_picks};
    options.capacity.key_type = self->capacity.key_type;
    options.capacity.value_type = self->capacity.value_type;
    ingot_error error;
    ingot_session_free(self->session);
    self->session = ingot_session_create(self->model, &options, &error);
    subject_check(self, self->session, &error);
}

void subject_check(const subject *self, bool ok, const ingot_error *error) {
    if (!ok) cli_die("%s: %s", self->name, error->message);
}

static const ingot_gguf_value *spellings(const subject *self) {
    const ingot_gguf_value *value =
        ingot_gguf_find(ingot_model_file(self->model), "tokenizer.ggml.tokens");
    return value && value->kind == INGOT_GGUF_STRING ? value : NULL;
}

void subject_check_vocabulary(const subject *self, const subject *base) {
    if (subject_vocabulary(self) != subject_vocabulary(base)) {
        cli_die("%s: its vocabulary has %d tokens, but that of the base %s has %d", self->name,
                subject_vocabulary(self), base->name, subject_vocabulary(base));
    }
    const ingot_gguf_value *ours = spellings(self), *theirs = spellings(base);
    if (!ours || !theirs) return;
    const uint8_t *our_cursor = ours->data, *their_cursor = theirs->data;
    for (size_t id = 0; id < MIN_OF(ours->count, theirs->count); id++) {
        ingot_text our = ingot_gguf_next_string(&our_cursor),
                   their = ingot_gguf_next_string(&their_cursor);
        if (our.size == their.size && !memcmp(our.data, their.data, our.size)) continue;
        cli_die(
            "%s: its vocabulary differs from that of the base %s: token %zu is '%.*s', not '%.*s'",
            self->name, base->name, id, TEXT_ARGS(our), TEXT_ARGS(their));
    }
}
