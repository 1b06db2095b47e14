/* What the reader and the writer both know of the format. */
#ifndef INGOT_GGUF_FORMAT_H
#define INGOT_GGUF_FORMAT_H

#include "base/file.h"
#include "ingot/gguf.h"

#define GGUF_ALIGNMENT_KEY "general.alignment"
#define GGUF_SHARD_INDEX_KEY "split.no"
#define GGUF_SHARD_COUNT_KEY "split.count"
#define GGUF_TENSOR_TOTAL_KEY "split.tensors.count"

/* general.quantization_version. A later one may lay out a type of the same name differently. */
enum { GGUF_QUANTIZATION_VERSION = 2 };
/* The values of ARCHITECTURE.expert_gating_func. */
enum { GGUF_GATING_SOFTMAX = 1, GGUF_GATING_SIGMOID, GGUF_GATING_SOFTMAX_OF_CHOSEN };

/* `value` is that of GGUF_ALIGNMENT_KEY, or NULL. */
bool gguf_alignment(const ingot_gguf_value *value, size_t *alignment, ingot_error *error);

/* Checks the rank and shape, and sets the size, which stays 0 for an unknown type. */
bool gguf_measure_tensor(ingot_gguf_tensor *tensor, ingot_error *error);

/* Splits STEM-00002-of-00005.gguf into the size of STEM, index 1 and count 5. */
bool gguf_parse_shard_name(const char *path, size_t *stem_size, int *index, int *count);
bool gguf_shard_path(char path[PATH_MAX], ingot_text stem, int index, int count,
                     ingot_error *error);

/* Finds records by name. Sorted, not hashed, so that no choice of names makes it slow. */
typedef struct {
    const ingot_text **names;
    size_t count;
} gguf_index;

/* Each record starts with its name. A repeated name is an error, which calls the record a `noun`.
 * Free `names` whatever the result. */
bool gguf_index_build(gguf_index *index, const void *records, size_t count, size_t record_size,
                      const char *noun, ingot_error *error);
const void *gguf_index_find(const gguf_index *index, const char *name);

/* Orders by size, then by bytes. */
int gguf_compare_names(ingot_text first, ingot_text second);

#endif
