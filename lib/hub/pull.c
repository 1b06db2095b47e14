/* From a name to a model in the cache: downloaded, or converted and then quantized. */
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "hub/download.h"
#include "ingot/convert.h"
#include "ingot/quantize.h"

#define DEFAULT_GGUF_TYPE "Q4_K_M"
#define DEFAULT_CONVERTED_TYPE "F16"

enum { MAX_PRESET_BYTES = 1 << 20 };

ingot_hub_options ingot_default_hub_options(void) {
    const char *offline = getenv("HF_HUB_OFFLINE"), *bundle = getenv("CURL_CA_BUNDLE");
    return (ingot_hub_options){
        .endpoint = getenv("HF_ENDPOINT"),
        .token = getenv("HF_TOKEN"),
        .ca_file = bundle && *bundle ? bundle : getenv("SSL_CERT_FILE"),
        .ca_folder = getenv("SSL_CERT_DIR"),
        .offline = offline && (!strcmp(offline, "1") || !strcasecmp(offline, "true") ||
                               !strcasecmp(offline, "yes") || !strcasecmp(offline, "on")),
        .retries = 5,
        .retry_seconds = 1};
}

/* Downloads `first` with any other shards, and gives its path. */
static bool fetch(const hub_job *job, const hub_listing *listing, const hub_file *first,
                  char path[PATH_MAX], ingot_error *error) {
    hub_set set = {0};
    char folder[PATH_MAX];
    const bool ok = hub_choose_shards(listing, first, &set, error) &&
                    hub_set_folder(job, &set, folder, error) &&
                    hub_download(job, &set, folder, error) &&
                    file_path(path, error, "%s/%s", folder, file_base_name(first->path));
    free(set.files);
    return ok;
}

static bool pull_preset(const hub_job *job, const hub_listing *listing, ingot_error *error) {
    const hub_file *preset = hub_listed(listing, "preset.ini"), *any_gguf = NULL;
    if (preset && preset->size > MAX_PRESET_BYTES) {
        return FAIL(error, "preset.ini is past the limit of %d MiB", MAX_PRESET_BYTES >> 20);
    }
    char path[PATH_MAX];
    if (preset && !fetch(job, listing, preset, path, error)) return false;
    const bool is_alone =
        preset && !hub_match_gguf(listing, NULL, &any_gguf) && !hub_has_safetensors(listing);
    return hub_write_ref(job->entry, HUB_REF_PRESET, preset ? path : NULL, error) &&
           hub_write_ref(job->entry, HUB_REF_ONLY_PRESET, is_alone ? path : NULL, error);
}

/* Records the model under the name asked for, and under its type's, which the default lacks. */
static bool record(const hub_job *job, const char *type, const char *path, ingot_error *error) {
    return hub_write_ref(job->entry, type, path, error) &&
           hub_write_ref(job->entry, hub_entry_ref(job->entry), path, error);
}

/* The converter writes these from the source, so that they lose nothing on the way through F16. */
static bool is_float_type(const char *name, ingot_type *type) {
    return ingot_type_find(name, type) &&
           (*type == INGOT_F32 || *type == INGOT_F16 || *type == INGOT_BF16);
}

static bool name_output(char path[PATH_MAX], const hub_job *job, ingot_text folder,
                        const char *type, ingot_error *error) {
    return file_path(path, error, "%.*s/%s-%s.gguf", (int)folder.size, folder.data,
                     file_base_name(job->entry->repository), type);
}

static bool convert_set(const hub_job *job, const hub_set *set, ingot_type type,
                        char path[PATH_MAX], ingot_error *error) {
    char folder[PATH_MAX], source[PATH_MAX];
    if (!hub_set_folder(job, set, folder, error) ||
        !name_output(path, job, ingot_text_of(folder), ingot_type_describe(type)->name, error)) {
        return false;
    }
    if (!access(path, F_OK)) return true;
    if (!hub_download(job, set, folder, error)) return false;
    const char *name = file_base_name(job->entry->repository);
    const ingot_convert_options options = {.type = type,
                                           .name = name,
                                           .warnings = job->options->warnings,
                                           .progress = hub_begin_stage(job, "converting", name)};
    if (!ingot_convert(folder, path, &options, error)) return false;
    /* The sources would double the room that the model takes. */
    for (size_t i = 0; i < set->count; i++) {
        if (file_path(source, error, "%s/%s", folder, set->files[i]->path)) unlink(source);
    }
    return true;
}

static bool quantize(const hub_job *job, const char *converted, ingot_error *error) {
    const char *mix = ingot_mix_find(job->entry->type);
    const ingot_text folder = {converted, (size_t)(file_base_name(converted) - 1 - converted)};
    char path[PATH_MAX];
    if (!name_output(path, job, folder, mix, error)) return false;
    if (access(path, F_OK)) {
        const ingot_quantize_options options = {
            .mix = mix,
            .warnings = job->options->warnings,
            .progress = hub_begin_stage(job, "quantizing to", mix)};
        if (!ingot_quantize_file(converted, path, &options, error)) return false;
    }
    return record(job, mix, path, error);
}

static bool wants_quantizing(const hub_entry *entry) {
    ingot_type type = INGOT_F16;
    return entry->type[0] && !is_float_type(entry->type, &type) && ingot_mix_find(entry->type);
}

static bool pull_safetensors(const hub_job *job, const hub_listing *listing, ingot_error *error) {
    const hub_entry *entry = job->entry;
    ingot_type type = INGOT_F16;
    if (entry->type[0] && !wants_quantizing(entry) && !is_float_type(entry->type, &type)) {
        return FAIL(error, "%s is not a type to convert to; see ingot-quantize --help",
                    entry->type);
    }
    hub_set set = {0};
    char path[PATH_MAX];
    const bool ok =
        hub_choose_safetensors(listing, &set, error) && convert_set(job, &set, type, path, error);
    free(set.files);
    if (!ok) return false;
    /* Beside ready-made GGUF files, another TYPE must be looked for among those first. */
    const hub_file *any_gguf = NULL;
    if (type == INGOT_F16 && !hub_match_gguf(listing, NULL, &any_gguf) &&
        !(hub_write_ref(entry, HUB_REF_CONVERTED, path, error) &&
          hub_write_ref(entry, HUB_REF_DEFAULT, path, error) &&
          hub_write_ref(entry, DEFAULT_CONVERTED_TYPE, path, error))) {
        return false;
    }
    if (wants_quantizing(entry)) return quantize(job, path, error);
    return hub_write_ref(entry, hub_entry_ref(entry), path, error);
}

static bool pull_model(const hub_job *job, const hub_listing *listing, ingot_error *error) {
    const hub_entry *entry = job->entry;
    const char *type = entry->type[0] ? entry->type : DEFAULT_GGUF_TYPE;
    const hub_file *first = NULL;
    const size_t matches = hub_match_gguf(listing, type, &first);
    if (matches > 1) {
        warning_send(job->options->warnings,
                     "%s has %zu %s models; taking %s (a file name as :TYPE picks another)",
                     entry->repository, matches, type, first->path);
    }
    char path[PATH_MAX];
    if (matches) return fetch(job, listing, first, path, error) && record(job, type, path, error);
    if (hub_has_safetensors(listing)) return pull_safetensors(job, listing, error);

    const size_t models = hub_match_gguf(listing, NULL, &first);
    if (!models && hub_listed(listing, "preset.ini")) {
        return hub_write_ref(entry, hub_entry_ref(entry), NULL, error);
    }
    if (models != 1 || entry->type[0]) {
        hub_explain_no_match(listing, type, error);
        return false;
    }
    warning_send(job->options->warnings, "%s has no %s file; taking its only model, %s",
                 entry->repository, type, first->path);
    return fetch(job, listing, first, path, error) &&
           hub_write_ref(entry, HUB_REF_DEFAULT, path, error);
}

static bool fail_offline(ingot_error *error) {
    return FAIL(error, "offline, and it is not in the cache; pull it once with a network");
}

static bool pull_locked(hub_job *job, ingot_hub_files *files, ingot_error *error) {
    const hub_entry *entry = job->entry;
    char converted[PATH_MAX];
    if (!job->options->update) {
        /* Whoever held the lock may have done the work. */
        if (hub_find_files(entry, files)) return true;
        if (wants_quantizing(entry) && hub_read_ref(entry, HUB_REF_CONVERTED, converted)) {
            return quantize(job, converted, error);
        }
    }
    if (job->options->offline) return fail_offline(error);
    hub_listing listing = {0};
    job->client = hub_client_create(job->options, error);
    const bool ok = job->client && hub_list(job->client, entry->repository, &listing, error) &&
                    pull_preset(job, &listing, error) && pull_model(job, &listing, error);
    hub_listing_free(&listing);
    hub_client_free(job->client);
    return ok;
}

static bool pull_entry(hub_job *job, ingot_hub_files *files, ingot_error *error) {
    const ingot_hub_options *options = job->options;
    if (options->update && options->offline) return FAIL(error, "cannot be updated while offline");
    if (!options->update && hub_find_files(job->entry, files)) return true;
    /* Taking the lock would create the folder. */
    if (options->offline && access(job->entry->folder, F_OK)) return fail_offline(error);
    const int lock = hub_lock(job->entry, options->warnings, error);
    if (lock < 0) return false;
    const bool ok =
        pull_locked(job, files, error) && (hub_find_files(job->entry, files) ||
                                           FAIL(error, "its files have vanished from the cache"));
    close(lock);
    return ok;
}

bool ingot_hub_pull(const char *name, const ingot_hub_options *options, ingot_hub_files *files,
                    ingot_error *error) {
    hub_entry entry;
    hub_job job = {.entry = &entry, .options = options};
    return hub_entry_of(name, &entry, error) &&
           (pull_entry(&job, files, error) || FAIL_WITHIN(error, "%s", name));
}
