#include "common/model_options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "common/resolve.h"

enum { MAX_THREADS = 1024, MAX_CONTEXT = 1 << 24, MAX_BATCH = 1 << 16 };

static struct {
    const char *path, *repository, *key_type, *value_type, *devices, *gpu_layers, *shares;
    const char *split_mode;
    int threads, context, batch, micro_batch, main_gpu;
    bool list_devices, cpu_experts;
    cli_list adapters, scaled_adapters;
} given;

const cli_option cli_model_table[] = {
    {"-m, --model", "MODEL", "a GGUF file, or hf:OWNER/REPO[:TYPE]", CLI_STRING, &given.path, 0, 0},
    {"-hf, --hf-repo", "OWNER/REPO", "a model on the hub, with an optional :TYPE", CLI_STRING,
     &given.repository, 0, 0},
    {"--offline", NULL, "take hub models from the cache only", CLI_FLAG, &cli_hub.is_offline, 0, 0},
    {"-t, --threads", "N", "threads (default: the cores allowed)", CLI_INT, &given.threads, -1,
     MAX_THREADS},
    {"-c, --ctx-size", "N", "context, in tokens for each sequence", CLI_INT, &given.context, 0,
     MAX_CONTEXT},
    {"-b, --batch-size", "N", "tokens in one step", CLI_INT, &given.batch, 1, MAX_BATCH},
    {"-ctk, --cache-type-k", "TYPE", "key cache: f32, f16 (default), q8_0 or q4_0", CLI_STRING,
     &given.key_type, 0, 0},
    {"-ctv, --cache-type-v", "TYPE", "value cache, likewise", CLI_STRING, &given.value_type, 0, 0},
    {"-dev, --device", "LIST", "auto, ref, cpu, cuda[:N], hip[:N], vulkan[:N]", CLI_STRING,
     &given.devices, 0, 0},
    {"--list-devices", NULL, "print the devices and stop", CLI_FLAG, &given.list_devices, 0, 0},
    {"-ngl, --gpu-layers", "N", "layers on GPUs: a count, all or auto", CLI_STRING,
     &given.gpu_layers, 0, 0},
    {"-cmoe, --cpu-moe", NULL, "keep routed experts on the CPU", CLI_FLAG, &given.cpu_experts, 0,
     0},
    {"-ts, --tensor-split", "A,B", "each GPU's share of the layers", CLI_STRING, &given.shares, 0,
     0},
    {"-sm, --split-mode", "MODE", "layer (default), or none for one GPU", CLI_STRING,
     &given.split_mode, 0, 0},
    {"-mg, --main-gpu", "N", "the GPU that -sm none uses", CLI_INT, &given.main_gpu, 0,
     INGOT_MAX_DEVICES - 1},
    {"--lora", "FILE", "apply a LoRA adapter", CLI_LIST, &given.adapters, 0, 0},
    {"--lora-scaled", "FILE:SCALE", "the same, at another strength", CLI_LIST,
     &given.scaled_adapters, 0, 0},

    {"-hfr", "OWNER/REPO", NULL, CLI_STRING, &given.repository, 0, 0},
    {"-hft, --hf-token", "TOKEN", NULL, CLI_STRING, &cli_hub.token, 0, 0},
    {"--n-gpu-layers", "N", NULL, CLI_STRING, &given.gpu_layers, 0, 0},
    {"-ub, --ubatch-size", "N", NULL, CLI_INT, &given.micro_batch, 1, MAX_BATCH},
    {"-fa, --flash-attn", "on|auto|1|true", NULL, CLI_ASSUMED, NULL, 0, 0},
    {"-fit, --fit", "on", NULL, CLI_ASSUMED, NULL, 0, 0},
    {"--no-warmup, --mmap, --no-perf, -kvo, --kv-offload, --no-mmproj, --repack", NULL, NULL,
     CLI_ASSUMED, NULL, 0, 0},
    {"--warmup, --no-mmap, --mlock, -nr, --no-repack, --swa-full, --perf", NULL, NULL, CLI_NEEDLESS,
     NULL, 0, 0},
    {"-mmp, -tb, --threads-batch, --prio, --poll, --numa", "N", NULL, CLI_NEEDLESS, NULL, 0, 0},
    {0}};

static _Noreturn void list_devices(void) {
    ingot_device_info devices[4 * INGOT_MAX_DEVICES];
    const int count = ingot_list_devices(devices, COUNT_OF(devices));
    for (const ingot_device_info *device = devices; device < devices + count; device++) {
        printf("%-10s ", device->name);
        cli_print_escaped(stdout, ingot_text_of(device->description));
        if (device->total_bytes) {
            printf(" (%llu MiB, %llu MiB free)", (unsigned long long)(device->total_bytes >> 20),
                   (unsigned long long)(device->free_bytes >> 20));
        }
        puts(device->is_unusable ? " [unusable]" : device->is_software ? " [software]" : "");
    }
    exit(cli_finish(EXIT_SUCCESS));
}

static ingot_type cache_type(const char *flag, const char *name, ingot_type fallback) {
    static const char *const allowed[] = {"f32", "f16", "q8_0", "q4_0"};
    if (!name) return fallback;
    ingot_type type = fallback;
    for (size_t i = 0; i < COUNT_OF(allowed); i++) {
        if (!strcasecmp(name, allowed[i]) && ingot_type_find(name, &type)) return type;
    }
    cli_usage_error("%s %s: expected f32, f16, q8_0 or q4_0", flag, name);
}

/* Also takes llama.cpp's names: "none" for the CPU, and "CUDA0" or "ROCm0" for a GPU. */
static const char *device_names(const char *list) {
    static const char *const kinds[][2] = {{"auto", "auto"}, {"ref", "ref"},      {"cpu", "cpu"},
                                           {"none", "cpu"},  {"cuda", "cuda"},    {"hip", "hip"},
                                           {"rocm", "hip"},  {"vulkan", "vulkan"}};
    static char names[INGOT_MAX_DEVICES * 16];
    size_t used = 0;
    for (const char *at = list;; at++) {
        const size_t letters = strcspn(at, ":,0123456789");
        const char *number = at + letters + (at[letters] == ':'), *kind = NULL;
        const size_t digits = strspn(number, "0123456789");
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            if (strlen(kinds[i][0]) == letters && !strncasecmp(at, kinds[i][0], letters)) {
                kind = kinds[i][1];
            }
        }
        at = number + digits;
        if (!kind || digits > 3 || (*at && *at != ',') || used + 16 > sizeof names) {
            cli_usage_error("--device %s: expected auto, ref, cpu, cuda[:N], hip[:N] or vulkan[:N]",
                            list);
        }
        used += (size_t)snprintf(names + used, sizeof names - used, "%s%s%s%.*s", used ? "," : "",
                                 kind, digits ? ":" : "", (int)digits, number);
        if (!strcmp(kind, "auto") && (*at || strcmp(names, "auto"))) {
            cli_usage_error("--device %s: auto stands alone", list);
        }
        if (!*at) return names;
    }
}

static int gpu_layers(const char *text) {
    if (!strcmp(text, "auto")) return -1;
    if (!strcmp(text, "all")) return INT16_MAX;
    int count = 0;
    ingot_error error;
    const cli_option number = {"", "N", NULL, CLI_INT, &count, -1, INT32_MAX};
    if (!cli_set_option(&number, text, &error)) {
        cli_usage_error("-ngl %s: expected a count, all or auto", text);
    }
    return MIN_OF(count, INT16_MAX);
}

static void read_shares(const char *text, float shares[INGOT_MAX_DEVICES]) {
    const char *at = text;
    for (int i = 0; i < INGOT_MAX_DEVICES; i++) {
        char *end = NULL;
        shares[i] = strtof(at, &end);
        if (end == at || !isfinite(shares[i]) || shares[i] < 0) break;
        if (!*end) return;
        if (*end != ',' && *end != '/') break;
        at = end + 1;
    }
    cli_usage_error("-ts %s: expected up to %d proportions, such as 3,1", text, INGOT_MAX_DEVICES);
}

static void read_adapters(ingot_model_options *options) {
    enum { MAX_ADAPTERS = 16, PATH_SIZE = 4096 };
    static ingot_adapter adapters[MAX_ADAPTERS];
    static char paths[MAX_ADAPTERS][PATH_SIZE];
    if (given.adapters.count + given.scaled_adapters.count > MAX_ADAPTERS) {
        cli_usage_error("--lora: more than %d adapters", MAX_ADAPTERS);
    }
    int count = 0;
    for (size_t i = 0; i < given.adapters.count; i++) {
        adapters[count++] = (ingot_adapter){given.adapters.items[i], 1};
    }
    for (size_t i = 0; i < given.scaled_adapters.count; i++, count++) {
        const char *text = given.scaled_adapters.items[i], *colon = strrchr(text, ':');
        const cli_option scale = {"", "N", NULL, CLI_FLOAT, &adapters[count].scale, -1e6, 1e6};
        ingot_error error;
        if (!colon || colon - text >= PATH_SIZE || !cli_set_option(&scale, colon + 1, &error)) {
            cli_usage_error("--lora-scaled %s: expected FILE:SCALE", text);
        }
        snprintf(paths[count], PATH_SIZE, "%.*s", (int)(colon - text), text);
        adapters[count].path = paths[count];
    }
    options->adapters = adapters;
    options->adapter_count = count;
}

static void read_placement(ingot_model_options *options) {
    if (given.devices) options->devices = device_names(given.devices);
    if (given.gpu_layers) options->gpu_layers = gpu_layers(given.gpu_layers);
    if (given.shares) read_shares(given.shares, options->shares);
    options->cpu_experts = given.cpu_experts;
    options->main_gpu = given.main_gpu;
    options->single_gpu = given.split_mode && !strcmp(given.split_mode, "none");
    if (given.split_mode && !options->single_gpu && strcmp(given.split_mode, "layer")) {
        cli_usage_error("-sm %s: expected none or layer", given.split_mode);
    }
    if (given.main_gpu && !options->single_gpu) cli_warn("-mg has no effect without -sm none");
    if (given.shares && options->single_gpu) cli_warn("-ts has no effect with -sm none");
}

ingot_model_options cli_model_options(void) {
    if (given.list_devices) list_devices();
    ingot_model_options options = ingot_default_model_options();
    ingot_capacity *capacity = &options.capacity;
    options.warnings = cli_warnings();
    options.threads = MAX_OF(given.threads, 0);
    capacity->context = given.context;
    if (given.batch) capacity->batch = given.batch;
    /* llama.cpp cuts a batch into micro-batches. The smaller of the two is one step. */
    if (given.micro_batch && (!given.batch || given.micro_batch < given.batch)) {
        capacity->batch = given.micro_batch;
    }
    capacity->key_type = cache_type("-ctk", given.key_type, capacity->key_type);
    capacity->value_type = cache_type("-ctv", given.value_type, capacity->value_type);
    read_placement(&options);
    read_adapters(&options);
    return options;
}

bool cli_model_is_named(void) { return given.path || given.repository; }

const char *cli_take_model(cli_list *arguments) {
    if (given.path && given.repository) cli_usage_error("give -m or -hf, not both");
    if (given.path) return given.path;
    if (given.repository) {
        static char name[1024];
        const char *prefix = ingot_hub_is_name(given.repository) ? "" : "hf:";
        if (snprintf(name, sizeof name, "%s%s", prefix, given.repository) >= (int)sizeof name) {
            cli_usage_error("-hf: the name is too long");
        }
        return name;
    }
    if (!arguments->count) cli_usage_error("no model given; see --help");
    const char *name = arguments->items[0];
    memmove(arguments->items, arguments->items + 1, --arguments->count * sizeof name);
    return name;
}

ingot_model *cli_load_model(const char *name, const ingot_model_options *options) {
    ingot_error error;
    const char *path = cli_resolve_model(name);
    const double start = clock_seconds();
    ingot_model *model = ingot_model_load(path, options, &error);
    CLI_CHECK(model, &error);
    const ingot_model_info *info = ingot_model_describe(model);
    cli_detail("%s: %s, %d layers, %.1f MB, on %s with %d threads, loaded in %.0f ms", path,
               info->architecture, info->layers, (double)info->weight_bytes / 1e6, info->devices,
               info->threads, (clock_seconds() - start) * 1e3);
    return model;
}
