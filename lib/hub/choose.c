/* Which of a repository's files make up the model that was asked for. */
#include <fnmatch.h>
#include <stdio.h>

#include "base/memory.h"
#include "gguf/format.h"
#include "hub/listing.h"

static bool add_to_set(hub_set *set, const hub_file *file, ingot_error *error) {
    if (!memory_reserve(&set->files, &set->capacity, set->count + 1, sizeof file, error))
        return false;
    set->files[set->count++] = file;
    return true;
}

static bool matches_any(const char *name, const char *const *patterns, size_t count, int flags) {
    for (size_t i = 0; i < count; i++) {
        if (!fnmatch(patterns[i], name, flags)) return true;
    }
    return false;
}

static bool is_gguf_model(const char *path) {
    /* GGUF files that lie beside models: vision projectors, draft heads, importance matrices,
     * adapters and bare vocabularies. */
    static const char *const companions[] = {"*mmproj*",    "mtp-*",       "dflash-*",
                                             "eagle3-*",    "imatrix*",    "*.imatrix.gguf",
                                             "*-LoRA.gguf", "*-vocab.gguf"};
    size_t stem_size = 0;
    int index = 0, count = 0;
    return !fnmatch("*.gguf", path, FNM_CASEFOLD) &&
           !matches_any(file_base_name(path), companions, COUNT_OF(companions), FNM_CASEFOLD) &&
           !(gguf_parse_shard_name(path, &stem_size, &index, &count) && index);
}

/* F16 is not in BF16, nor Q4_0 in Q4_0_4_4. */
static bool has_word(const char *path, const char *word) {
    for (const char *at = path; (at = strcasestr(at, word)); at++) {
        if ((at == path || strchr("/-._", at[-1])) && strchr("/-.", at[strlen(word)])) return true;
    }
    return false;
}

size_t hub_match_gguf(const hub_listing *listing, const char *type, const hub_file **best) {
    size_t count = 0;
    *best = NULL;
    for (size_t i = 0; i < listing->count; i++) {
        const hub_file *file = &listing->files[i];
        if (!is_gguf_model(file->path) || (type && !has_word(file->path, type))) continue;
        if (!*best || strlen(file->path) < strlen((*best)->path)) *best = file;
        count++;
    }
    return count;
}

bool hub_choose_shards(const hub_listing *listing, const hub_file *first, hub_set *set,
                       ingot_error *error) {
    ingot_text stem = {first->path, 0};
    int index = 0, count = 0;
    if (!gguf_parse_shard_name(first->path, &stem.size, &index, &count)) {
        return add_to_set(set, first, error);
    }
    if (count > INGOT_GGUF_MAX_SHARDS) {
        return FAIL(error, "has %d shards; the limit is %d", count, INGOT_GGUF_MAX_SHARDS);
    }
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        if (!gguf_shard_path(path, stem, i, count, error)) return false;
        const hub_file *shard = hub_listed(listing, path);
        if (!shard) return FAIL(error, "the repository lacks the shard %s", path);
        if (!add_to_set(set, shard, error)) return false;
    }
    return true;
}

bool hub_has_safetensors(const hub_listing *listing) {
    return hub_listed(listing, "config.json") &&
           (hub_listed(listing, "model.safetensors") ||
            hub_listed(listing, "model.safetensors.index.json"));
}

bool hub_choose_safetensors(const hub_listing *listing, hub_set *set, ingot_error *error) {
    static const char *const described[] = {
        "config.json",       "generation_config.json", "tokenizer.json",
        "tokenizer.model",   "tokenizer_config.json",  "special_tokens_map.json",
        "added_tokens.json", "chat_template.jinja",    "chat_template.json"};
    static const char *const sharded[] = {"model.safetensors.index.json",
                                          "model*-of-*.safetensors"};
    const hub_file *whole = hub_listed(listing, "model.safetensors");
    for (size_t i = 0; i < listing->count; i++) {
        const hub_file *file = &listing->files[i];
        const bool is_wanted =
            matches_any(file->path, described, COUNT_OF(described), 0) ||
            (whole ? file == whole
                   : matches_any(file->path, sharded, COUNT_OF(sharded), FNM_PATHNAME));
        if (is_wanted && !add_to_set(set, file, error)) return false;
    }
    return true;
}

/* By convention, the last word of the name before any shard number. */
static ingot_text type_in_name(const char *path) {
    const char *name = file_base_name(path);
    size_t end = strlen(name) - strlen(".gguf"), stem_size = 0;
    int index = 0, count = 0;
    if (gguf_parse_shard_name(name, &stem_size, &index, &count)) end = stem_size;
    size_t start = end;
    while (start && !strchr("-.", name[start - 1])) start--;
    return (ingot_text){name + start, end - start};
}

void hub_explain_no_match(const hub_listing *listing, const char *type, ingot_error *error) {
    char offered[512] = "";
    size_t used = 0;
    for (size_t i = 0; i < listing->count && used < sizeof offered; i++) {
        if (!is_gguf_model(listing->files[i].path)) continue;
        const ingot_text word = type_in_name(listing->files[i].path);
        used += (size_t)snprintf(offered + used, sizeof offered - used, " %.*s", TEXT_ARGS(word));
    }
    if (used) {
        error_set(error, "has no %s file; name one of these as :TYPE:%s", type, offered);
    } else {
        error_set(error, "has no GGUF file, and no model.safetensors with a config.json");
    }
}
