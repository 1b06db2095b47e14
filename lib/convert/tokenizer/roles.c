/* How a tokenizer is used: the tokens that open and end a text, the chat template and sampling. */
#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "convert/tokenizer/vocabulary.h"

/* The last id with this text, since added tokens come last. -1 if there is none. */
static int64_t find_token(const convert_vocabulary *v, const json_t *string) {
    const char *text = json_string_value(string);
    int64_t id = text && *text ? (int64_t)v->count - 1 : -1;
    while (id >= 0 && !ingot_text_is(v->texts[id], text)) id--;
    return id;
}

static int64_t id_in(const convert_vocabulary *v, const json_t *number) {
    return convert_json_count(number, (int64_t)v->count - 1);
}

/* By the text in the tokenizer's settings, or else `own_id` from tokenizer.model, or else the id in
 * config.json. */
static int64_t find_role(const converter *c, const convert_vocabulary *v, const char *role,
                         int64_t own_id) {
    char key[32];
    snprintf(key, sizeof key, "%s_token", role);
    const json_t *named = json_object_get(v->settings, key);
    int64_t id = find_token(v, json_is_object(named) ? json_object_get(named, "content") : named);
    if (id < 0 && own_id < (int64_t)v->count) id = own_id;
    if (id >= 0) return id;
    snprintf(key, sizeof key, "%s_token_id", role);
    const json_t *ids = json_object_get(c->config, key);
    return id_in(v, json_is_array(ids) ? json_array_get(ids, 0) : ids);
}

static void set_id(converter *c, const char *role, int64_t id) {
    char key[64];
    snprintf(key, sizeof key, "tokenizer.ggml.%s_token_id", role);
    if (id >= 0) ingot_gguf_set_u32(c->writer, key, (uint32_t)id);
}

/* The token that tokenizer.json puts before or after a text, or -1. */
static int64_t framing_token(converter *c, const convert_vocabulary *v, bool is_before) {
    const json_t *step = convert_find_step(v->tokenizer, "post_processor", "TemplateProcessing");
    const json_t *parts = json_object_get(step, "single");
    size_t text = 0;
    while (json_object_get(json_array_get(parts, text), "SpecialToken")) text++;
    if (text > 1 || json_array_size(parts) > text + 2) {
        convert_fail(c, "tokenizer.json: adding several tokens around a text is not supported");
    }
    const json_t *part = json_array_get(parts, is_before ? 0 : text + 1);
    return find_token(v, json_object_get(json_object_get(part, "SpecialToken"), "id"));
}

/* Sets the id of BOS or EOS and whether it is added, and returns the id. A token in
 * tokenizer.json's template is added. Without one, tokenizer_config.json decides. */
static int64_t describe_framing(converter *c, const convert_vocabulary *v, bool is_bos) {
    const char *role = is_bos ? "bos" : "eos";
    const json_t *asked = json_object_get(v->settings, is_bos ? "add_bos_token" : "add_eos_token");
    int64_t id = framing_token(c, v, is_bos);
    bool adds = id >= 0;
    if (!adds) {
        id = find_role(c, v, role, is_bos ? v->bos : v->eos);
        adds = json_is_boolean(asked) ? json_is_true(asked) : is_bos && !v->tokenizer && id >= 0;
    } else if (json_is_false(asked)) {
        convert_warn(c, "followed tokenizer.json, which adds %s, not tokenizer_config.json", role);
    }
    if (adds && id < 0)
        convert_fail(c, "the tokenizer adds a %s token that it does not name", role);
    set_id(c, role, id);
    ingot_gguf_set_bool(
        c->writer, is_bos ? "tokenizer.ggml.add_bos_token" : "tokenizer.ggml.add_eos_token", adds);
    return id;
}

/* A config may list several stop tokens. GGUF has keys for two beside EOS. */
static void describe_stops(converter *c, const convert_vocabulary *v, int64_t eos) {
    const json_t *list = convert_setting(v->generation, "eos_token_id");
    if (!list) list = convert_setting(c->config, "eos_token_id");
    static const char *const roles[] = {"eot", "eom"};
    size_t used = 0;
    for (size_t i = 0; i < MAX_OF(json_array_size(list), 1); i++) {
        const int64_t id = id_in(v, json_is_array(list) ? json_array_get(list, i) : list);
        if (id < 0 || id == eos) continue;
        if (used == COUNT_OF(roles)) {
            convert_warn(c, "GGUF has no key for a fourth stop token, %d", (int)id);
            return;
        }
        set_id(c, roles[used++], id);
    }
}

static void set_template(converter *c, const char *name, ingot_text text) {
    char key[INGOT_GGUF_MAX_NAME] = "tokenizer.chat_template";
    if (strcmp(name, "default") != 0) snprintf(key, sizeof key, "tokenizer.chat_template.%s", name);
    if (text.size) ingot_gguf_set_string(c->writer, key, text);
}

static void copy_template(converter *c, const char *name, const char *file_name) {
    file_mapping file;
    if (!convert_map_file(c, file_name, &file)) return;
    set_template(c, name, text_without_mark(file_text(file)));
    file_unmap(&file);
}

static int is_template(const struct dirent *entry) {
    return !fnmatch("*.jinja", entry->d_name, FNM_PERIOD);
}

static void copy_named_templates(converter *c) {
    static const char folder[] = "additional_chat_templates";
    if (!convert_has_file(c, folder)) return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", c->folder, folder);
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, is_template, alphasort);
    if (count < 0) convert_fail(c, "%s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
        *strrchr(entries[i]->d_name, '.') = '\0';
        copy_template(c, entries[i]->d_name, path);
        free(entries[i]);
    }
    free(entries);
}

static void describe_templates(converter *c, const convert_vocabulary *v) {
    copy_named_templates(c);
    if (convert_has_file(c, "chat_template.jinja")) {
        copy_template(c, "default", "chat_template.jinja");
        return;
    }
    json_t *own_file = convert_read_json(c, "chat_template.json"), *entry;
    const json_t *templates = json_object_get(own_file ? own_file : v->settings, "chat_template");
    set_template(c, "default", text_of_json(templates));
    size_t index;
    json_array_foreach(templates, index, entry) {
        set_template(c, convert_json_string(entry, "name"),
                     text_of_json(json_object_get(entry, "template")));
    }
    json_decref(own_file);
}

static void describe_sampling(converter *c, const json_t *generation) {
    static const char *const names[][2] = {{"temperature", "general.sampling.temp"},
                                           {"top_p", "general.sampling.top_p"},
                                           {"min_p", "general.sampling.min_p"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json_t *value = json_object_get(generation, names[i][0]);
        if (!json_is_number(value)) continue;
        ingot_gguf_set_f32(c->writer, names[i][1], (float)json_number_value(value));
    }
    const int32_t top_k =
        (int32_t)convert_json_count(json_object_get(generation, "top_k"), INT32_MAX);
    const ingot_gguf_value value = {.key = ingot_text_of("general.sampling.top_k"),
                                    .kind = INGOT_GGUF_I32,
                                    .count = 1,
                                    .data = (const uint8_t *)&top_k,
                                    .size = sizeof top_k};
    if (top_k >= 0) ingot_gguf_set(c->writer, &value);
}

void convert_describe_roles(converter *c, const convert_vocabulary *v) {
    describe_framing(c, v, true);
    describe_stops(c, v, describe_framing(c, v, false));
    set_id(c, "unknown", find_role(c, v, "unk", -1));
    set_id(c, "padding", find_role(c, v, "pad", -1));
    describe_templates(c, v);
    describe_sampling(c, v->generation);
}
