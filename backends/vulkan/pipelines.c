/* The embedded SPIR-V, its pipelines, and their cache on disk. */
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/threads.h"
#include "vulkan/driver.h"
#include "vulkan/matrices.h"

typedef struct {
    const char *name;
    int type; /* GPU_NO_TYPE if one module serves for all */
    const uint32_t *code;
    size_t size;
} shader;

/* Defines `shaders`, from these. */
/* clang-format off */
#define PLAIN(name) {#name, GPU_NO_TYPE, name, sizeof(name)}
#define PRODUCT(name, type) {#name, INGOT_##type, name##_##type, sizeof(name##_##type)}
/* clang-format on */
#ifdef __clang_analyzer__ /* which is slow over megabytes of constants */
extern const shader shaders[2];
#else
#include "vulkan/shaders.inc"
#endif

/* In the order of their ids in kernels/vulkan/dialect.glsl. */
typedef struct {
    uint32_t local_size, wave, type, variant, shared_bytes, matrix_side, threads;
} constants;

struct pipeline_entry {
    const shader *source;
    constants values;
    VkPipeline handle;
    VkResult result; /* of compiling it */
};

/* A cache file is this and then the driver's bytes. Some drivers crash on damaged ones. */
typedef struct {
    char magic[8];
    uint64_t shaders_hash; /* so that the pipelines of earlier builds do not pile up */
    uint64_t data_hash;
} cache_header;

enum { LARGEST_CACHE = 256 << 20 };

static cache_header header_for(const void *data, size_t size) {
    cache_header header = {"ingotvk1", .data_hash = XXH3_64bits(data, size)};
    for (const shader *entry = shaders; entry < shaders + COUNT_OF(shaders); entry++) {
        header.shaders_hash = XXH3_64bits_withSeed(entry->code, entry->size, header.shaders_hash);
    }
    return header;
}

static bool cache_paths(const vulkan_device *self, char folder[PATH_MAX], char path[PATH_MAX],
                        ingot_error *error) {
    const VkPhysicalDeviceProperties *chip = &self->adapter.properties;
    return file_cache_path(folder, "vulkan", error) &&
           file_path(path, error, "%s/%04x-%04x-%016llx.pipelines", folder, chip->vendorID,
                     chip->deviceID,
                     (unsigned long long)XXH3_64bits(chip->pipelineCacheUUID, VK_UUID_SIZE));
}

static VkResult load_cache(vulkan_device *self) {
    char folder[PATH_MAX], path[PATH_MAX];
    ingot_error ignored;
    ingot_bytes file = {0};
    VkPipelineCacheCreateInfo info = {STYPE(PIPELINE_CACHE_CREATE_INFO)};
    if (cache_paths(self, folder, path, &ignored) &&
        file_read(path, LARGEST_CACHE, &file, &ignored) && file.size > sizeof(cache_header)) {
        const void *data = file.data + sizeof(cache_header);
        const size_t size = file.size - sizeof(cache_header);
        const cache_header expected = header_for(data, size);
        if (!memcmp(&expected, file.data, sizeof expected)) {
            info.pInitialData = data;
            info.initialDataSize = self->context->saved_cache_bytes = size;
        }
    }
    const VkResult result =
        self->vk->CreatePipelineCache(self->handle, &info, NULL, &self->context->cache);
    ingot_bytes_free(&file);
    return result;
}

static void write_cache(const vulkan_device *self, const void *data, size_t size) {
    char folder[PATH_MAX], path[PATH_MAX];
    ingot_error ignored;
    if (!cache_paths(self, folder, path, &ignored) || !file_make_folder(folder, &ignored)) return;
    const cache_header header = header_for(data, size);
    file_output *output = file_output_create(path, sizeof header + size, &ignored);
    if (output && file_output_write(output, &header, sizeof header, &ignored) &&
        file_output_write(output, data, size, &ignored)) {
        file_output_commit(output, &ignored);
    } else {
        file_output_discard(output);
    }
}

/* A cache that cannot be written costs only time, so this cannot fail. */
static void save_cache(vulkan_device *self) {
    size_t size;
    if (self->vk->GetPipelineCacheData(self->handle, self->context->cache, &size, NULL) ||
        size <= self->context->saved_cache_bytes) {
        return;
    }
    self->context->saved_cache_bytes = size;
    void *data = malloc(size);
    if (data && !self->vk->GetPipelineCacheData(self->handle, self->context->cache, &size, data)) {
        write_cache(self, data, size);
    }
    free(data);
}

bool vulkan_start_pipelines(vulkan_device *self, ingot_error *error) {
    const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, PUSH_BYTES};
    const VkPipelineLayoutCreateInfo info = {STYPE(PIPELINE_LAYOUT_CREATE_INFO),
                                             .pushConstantRangeCount = 1,
                                             .pPushConstantRanges = &range};
    VkResult result =
        self->vk->CreatePipelineLayout(self->handle, &info, NULL, &self->context->layout);
    if (!result) result = load_cache(self);
    return vulkan_check(self, result, "starting", error);
}

static void keep_first(vulkan_device *self, size_t count) {
    vulkan_context *context = self->context;
    while (context->pipeline_count > count) {
        self->vk->DestroyPipeline(self->handle,
                                  context->pipelines[--context->pipeline_count].handle, NULL);
    }
}

void vulkan_stop_pipelines(vulkan_device *self) {
    keep_first(self, 0);
    free(self->context->pipelines);
    self->vk->DestroyPipelineCache(self->handle, self->context->cache, NULL);
    self->vk->DestroyPipelineLayout(self->handle, self->context->layout, NULL);
}

static VkResult create_module(const vulkan_device *self, const shader *source,
                              VkShaderModule *module) {
    uint32_t *words = malloc(2 * source->size);
    if (!words) return VK_ERROR_OUT_OF_HOST_MEMORY;
    const size_t count = vulkan_respell_matrices(source->code, source->size / sizeof *words, words);
    const VkShaderModuleCreateInfo info = {STYPE(SHADER_MODULE_CREATE_INFO),
                                           .codeSize = sizeof *words * count, .pCode = words};
    const VkResult result = self->vk->CreateShaderModule(self->handle, &info, NULL, module);
    free(words);
    return result;
}

static VkResult compile(const vulkan_device *self, pipeline_entry *entry) {
    VkShaderModule module;
    VkResult result = create_module(self, entry->source, &module);
    if (result) return result;
    VkSpecializationMapEntry places[sizeof(constants) / sizeof(uint32_t)];
    for (uint32_t i = 0; i < COUNT_OF(places); i++) {
        places[i] = (VkSpecializationMapEntry){i, i * sizeof(uint32_t), sizeof(uint32_t)};
    }
    const VkSpecializationInfo values = {COUNT_OF(places), places, sizeof entry->values,
                                         &entry->values};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size = {
        STYPE(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO),
        .requiredSubgroupSize = self->adapter.subgroup};
    const VkComputePipelineCreateInfo info = {
        STYPE(COMPUTE_PIPELINE_CREATE_INFO),
        .stage = {STYPE(PIPELINE_SHADER_STAGE_CREATE_INFO),
                  .pNext = self->adapter.chooses_subgroup ? &size : NULL,
                  .flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = "main",
                  .pSpecializationInfo = &values},
        .layout = self->context->layout};
    result = self->vk->CreateComputePipelines(self->handle, self->context->cache, 1, &info, NULL,
                                              &entry->handle);
    self->vk->DestroyShaderModule(self->handle, module, NULL);
    return result;
}

typedef struct {
    const vulkan_device *device;
    pipeline_entry *entries;
} compile_job;

static void compile_item(void *context, size_t item, int thread) {
    (void)thread;
    const compile_job *job = context;
    job->entries[item].result = compile(job->device, &job->entries[item]);
}

/* Compiles the context's entries from `first`. A driver takes up to a second over each. */
static bool compile_from(vulkan_device *self, size_t first, ingot_error *error) {
    const size_t count = self->context->pipeline_count - first;
    if (!count) return true;
    thread_pool *pool = threads_create((int)MIN_OF(count, (size_t)threads_available()), error);
    if (!pool) return false;
    compile_job job = {self, self->context->pipelines + first};
    threads_for_each(pool, count, compile_item, &job);
    threads_free(pool);
    for (const pipeline_entry *entry = job.entries; entry < job.entries + count; entry++) {
        if (!vulkan_check(self, entry->result, entry->source->name, error)) return false;
    }
    save_cache(self);
    return true;
}

/* The context's entry for a dispatch. A new one is added, still to be compiled. */
static const pipeline_entry *entry_for(vulkan_device *self, const gpu_dispatch *dispatch,
                                       ingot_error *error) {
    const shader *source = shaders, *end = shaders + COUNT_OF(shaders);
    while (source < end && (strcmp(source->name, dispatch->kernel) ||
                            (source->type != GPU_NO_TYPE && source->type != dispatch->type))) {
        source++;
    }
    if (source == end) {
        error_set(error, "this build lacks the kernel %s", dispatch->kernel);
        return NULL;
    }
    const constants values = {dispatch->threads, self->adapter.wave,     MAX_OF(dispatch->type, 0),
                              dispatch->variant, dispatch->shared_bytes, self->adapter.matrix_side,
                              dispatch->threads};
    vulkan_context *context = self->context;
    for (size_t i = 0; i < context->pipeline_count; i++) {
        const pipeline_entry *known = &context->pipelines[i];
        if (known->source == source && !memcmp(&known->values, &values, sizeof values))
            return known;
    }
    if (!memory_reserve(&context->pipelines, &context->pipeline_capacity,
                        context->pipeline_count + 1, sizeof *context->pipelines, error)) {
        return NULL;
    }
    context->pipelines[context->pipeline_count] = (pipeline_entry){source, values, .handle = NULL};
    return &context->pipelines[context->pipeline_count++];
}

bool vulkan_find_pipelines(vulkan_device *self, const gpu_dispatch *dispatches, size_t count,
                           VkPipeline *pipelines, ingot_error *error) {
    pthread_mutex_lock(&self->context->lock);
    const size_t known = self->context->pipeline_count;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) ok = entry_for(self, &dispatches[i], error) != NULL;
    ok = ok && compile_from(self, known, error);
    for (size_t i = 0; ok && i < count; i++) {
        pipelines[i] = entry_for(self, &dispatches[i], error)->handle;
    }
    if (!ok) keep_first(self, known);
    pthread_mutex_unlock(&self->context->lock);
    return ok;
}
