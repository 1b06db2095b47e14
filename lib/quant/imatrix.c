#include "quant/imatrix.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

void ingot_importance_free(ingot_importance *importance) {
    if (!importance) return;
    for (size_t i = 0; i < importance->count; i++) {
        free(importance->entries[i].name);
        free(importance->entries[i].means);
        free(importance->entries[i].counts);
    }
    free(importance->entries);
    free(importance->dataset);
    free(importance->path);
    free(importance);
}

static void *copy_with_nul(const void *data, size_t size, ingot_error *error) {
    void *copy = memory_new(size + 1, 1, error);
    return copy ? memcpy(copy, data, size) : NULL;
}

static bool is_amount(float value) { return isfinite(value) && value >= 0; }

static bool sums_to_means(imatrix_entry *entry, ingot_error *error) {
    for (size_t matrix = 0; matrix < entry->matrix_count; matrix++) {
        float count = entry->counts[matrix], *values = entry->means + matrix * entry->width;
        for (size_t i = 0; i < entry->width; i++) {
            if (!is_amount(values[i]) || !is_amount(count))
                return FAIL(error, "the entry for %.200s holds a negative or non-finite number",
                            entry->name);
            values[i] = count >= 1 ? values[i] / count : 0;
        }
    }
    return true;
}

bool imatrix_add(ingot_importance *importance, ingot_text name, size_t width, size_t matrix_count,
                 const void *sums, const void *counts, ingot_error *error) {
    if (name.size > INGOT_GGUF_MAX_NAME || memchr(name.data, 0, name.size))
        return FAIL(error, "entry %zu is not named for a tensor", importance->count + 1);
    if (!memory_reserve(&importance->entries, &importance->capacity, importance->count + 1,
                        sizeof *importance->entries, error))
        return false;
    imatrix_entry *entry = &importance->entries[importance->count++];
    *entry = (imatrix_entry){
        .name = copy_with_nul(name.data, name.size, error),
        .width = width,
        .matrix_count = matrix_count,
        .means = copy_with_nul(sums, width * matrix_count * sizeof(float), error),
        .counts = copy_with_nul(counts, matrix_count * sizeof(float), error),
    };
    return entry->name && entry->means && entry->counts && sums_to_means(entry, error);
}

bool imatrix_set_dataset(ingot_importance *importance, ingot_text name, ingot_error *error) {
    free(importance->dataset);
    importance->dataset = copy_with_nul(name.data, name.size, error);
    return importance->dataset != NULL;
}

static int compare_entries(const void *first, const void *second) {
    return strcmp(((const imatrix_entry *)first)->name, ((const imatrix_entry *)second)->name);
}

bool imatrix_sort(ingot_importance *importance, ingot_error *error) {
    imatrix_entry *entries = importance->entries;
    if (importance->count == 0) return FAIL(error, "not an importance matrix: it has no entries");
    qsort(entries, importance->count, sizeof *entries, compare_entries);
    for (size_t i = 1; i < importance->count; i++)
        if (compare_entries(&entries[i - 1], &entries[i]) == 0)
            return FAIL(error, "there are two entries for %.200s", entries[i].name);
    return true;
}

const imatrix_entry *imatrix_find(const ingot_importance *importance, ingot_text name) {
    char key[INGOT_GGUF_MAX_NAME + 1];
    snprintf(key, sizeof key, "%.*s", (int)name.size, name.data);
    return bsearch(&(imatrix_entry){.name = key}, importance->entries, importance->count,
                   sizeof *importance->entries, compare_entries);
}

size_t ingot_importance_count(const ingot_importance *importance) { return importance->count; }

ingot_importance_entry ingot_importance_at(const ingot_importance *importance, size_t index) {
    const imatrix_entry *entry = &importance->entries[index];
    return (ingot_importance_entry){entry->name, entry->matrix_count, entry->counts};
}

static void declare_part(ingot_gguf_writer *writer, const imatrix_entry *entry, const char *suffix,
                         size_t width) {
    char name[INGOT_GGUF_MAX_NAME + 16];
    snprintf(name, sizeof name, "%s.%s", entry->name, suffix);
    const int64_t shape[] = {(int64_t)width, (int64_t)entry->matrix_count};
    ingot_gguf_declare(writer, ingot_text_of(name), INGOT_F32, 2, shape);
}

static bool write_entry(ingot_gguf_writer *writer, const imatrix_entry *entry, ingot_error *error) {
    size_t count = entry->width * entry->matrix_count;
    float *sums = memory_new(count, sizeof *sums, error);
    if (!sums) return false;
    for (size_t i = 0; i < count; i++) sums[i] = entry->means[i] * entry->counts[i / entry->width];
    bool ok = ingot_gguf_write(writer, sums, count * sizeof *sums, error) &&
              ingot_gguf_write(writer, entry->counts, entry->matrix_count * sizeof(float), error);
    free(sums);
    return ok;
}

bool ingot_importance_write(const ingot_importance *importance, const char *path,
                            ingot_error *error) {
    ingot_gguf_writer *writer = ingot_gguf_writer_create(error);
    if (!writer) return false;
    ingot_text dataset = ingot_text_of(importance->dataset ? importance->dataset : "");
    ingot_gguf_set_string(writer, "general.type", ingot_text_of("imatrix"));
    ingot_gguf_set_array(writer, "imatrix.datasets", INGOT_GGUF_STRING, &dataset, 1);
    ingot_gguf_set_u32(writer, "imatrix.chunk_count", importance->chunk_count);
    ingot_gguf_set_u32(writer, "imatrix.chunk_size", importance->chunk_size);
    for (size_t i = 0; i < importance->count; i++) {
        declare_part(writer, &importance->entries[i], "in_sum2", importance->entries[i].width);
        declare_part(writer, &importance->entries[i], "counts", 1);
    }
    bool ok = ingot_gguf_begin(writer, path, NULL, error);
    for (size_t i = 0; ok && i < importance->count; i++)
        ok = write_entry(writer, &importance->entries[i], error);
    ok = ok && ingot_gguf_finish(writer, error);
    ingot_gguf_writer_free(writer);
    return ok;
}
