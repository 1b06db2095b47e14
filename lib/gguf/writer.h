/* The writer's state: declare.c fills it in, and write.c lays it out in files. */
#ifndef INGOT_GGUF_WRITER_H
#define INGOT_GGUF_WRITER_H

#include "gguf/format.h"

struct ingot_gguf_writer {
    /* Each value owns one allocation, which starts at its key; each tensor owns its name. */
    ingot_gguf_value *values;
    size_t value_count, value_capacity;
    ingot_gguf_tensor *tensors;
    size_t tensor_count, tensor_capacity;
    int shard_count;
    bool has_failed;
    ingot_error failure; /* the first, while setting or declaring */

    /* The newest shard as far as ingot_gguf_shard_size_with has measured it. An alignment of 0
     * makes it start again, after a change to the keys or the shards. */
    struct {
        size_t alignment, tensor_end;
        uint64_t header_size, data_size;
    } measured;

    file_output **outputs; /* one for each shard, from begin to finish */
    size_t alignment;
    size_t tensor_at, tensor_bytes; /* the tensor being written, and how much of it has been */
};

/* NULL if the key is not set. */
ingot_gguf_value *gguf_writer_find(const ingot_gguf_writer *writer, ingot_text key);

#endif
