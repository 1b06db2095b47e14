/* Bringing the tensor names of all checkpoints to one form. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "convert/family.h"

#define WRAPPERS "model|language_model|transformer|backbone"
#define OTHER_MEDIA \
    "visual|vision_tower|vision_model|audio_tower|multi_modal_projector|embed_vision|embed_audio"

/* Copies the next part of a dotted name and steps past its dot. */
static void take_part(const char **name, char part[static CONVERT_NAME_LIMIT]) {
    const size_t size = strcspn(*name, ".");
    snprintf(part, CONVERT_NAME_LIMIT, "%.*s", (int)size, *name);
    *name += size + ((*name)[size] == '.');
}

/* Takes a part that is a number and is not the last. -1 if there is none. */
static int take_number(const char **name) {
    const size_t digits = strspn(*name, "0123456789");
    if (!digits || digits > 6 || (*name)[digits] != '.') return -1;
    const int number = (int)strtol(*name, NULL, 10);
    *name += digits + 1;
    return number;
}

static void make_key(const converter *c, source_tensor *tensor) {
    const char *rest = tensor->name, *ffn_module = c->family->ffn_module;
    tensor->layer = tensor->expert = -1;
    size_t size = 0;
    while (*rest) { /* no replacement is longer than what it replaces */
        char part[CONVERT_NAME_LIMIT];
        take_part(&rest, part);
        const char *text = part;
        if (!size && convert_is_one_of(part, WRAPPERS)) continue;
        if (!size && convert_is_one_of(part, "layers|h")) {
            if ((tensor->layer = take_number(&rest)) >= 0) text = "#";
        } else if (!strcmp(part, "experts")) {
            if ((tensor->expert = take_number(&rest)) >= 0) text = "experts.#";
        } else if (ffn_module && !strcmp(part, ffn_module)) {
            text = "mlp";
        }
        size += (size_t)snprintf(tensor->key + size, sizeof tensor->key - size, "%s%s", text,
                                 *rest ? "." : "");
    }
}

static int compare_keys(const void *first, const void *second) {
    const source_tensor *a = first, *b = second;
    return a->layer != b->layer ? a->layer - b->layer : strcmp(a->key, b->key);
}

static int compare_sources(const void *first, const void *second) {
    const source_tensor *a = first, *b = second;
    const int order = compare_keys(a, b);
    return order ? order : a->expert - b->expert;
}

bool convert_sort_sources(converter *c) {
    const int extra_layers = convert_count(c, "num_nextn_predict_layers|num_mtp_layers", 0);
    size_t kept = 0, other_media = 0, predictors = 0;
    for (size_t i = 0; i < c->source_count; i++) {
        source_tensor *tensor = &c->sources[i];
        make_key(c, tensor);
        char module[CONVERT_NAME_LIMIT];
        take_part(&(const char *){tensor->key}, module);
        if (tensor->layer >= c->layers + extra_layers) {
            return convert_fail(c, "tensor %s is past the %d layers of config.json", tensor->name,
                                c->layers);
        }
        if (convert_is_one_of(module, OTHER_MEDIA)) {
            other_media++;
        } else if (!strcmp(module, "mtp") || tensor->layer >= c->layers) {
            predictors++;
        } else {
            c->sources[kept++] = *tensor;
        }
    }
    if (!(c->source_count = kept)) return convert_fail(c, "has no tensors of a language model");
    if (other_media) convert_warn(c, "left out the vision and audio tensors (%zu)", other_media);
    if (predictors)
        convert_warn(c, "left out the multi-token prediction tensors (%zu)", predictors);
    qsort(c->sources, kept, sizeof *c->sources, compare_sources);
    for (size_t i = 1; i < kept; i++) {
        if (compare_sources(&c->sources[i - 1], &c->sources[i])) continue;
        return convert_fail(c, "tensor %s is there twice", c->sources[i].name);
    }
    return !c->failed;
}

const source_tensor *convert_find_source(const converter *c, int layer, const char *key) {
    source_tensor wanted = {.layer = layer};
    snprintf(wanted.key, sizeof wanted.key, "%s", key);
    return bsearch(&wanted, c->sources, c->source_count, sizeof wanted, compare_keys);
}
