/* From the tensors of a checkpoint to those of the output. Nothing is copied until it is written:
 * a plan is a view of the mapped input. */
#ifndef INGOT_CONVERT_TENSORS_H
#define INGOT_CONVERT_TENSORS_H

#include "convert/converter.h"

enum { SOURCE_RANK_LIMIT = 8 };

typedef struct source_tensor {
    char name[CONVERT_NAME_LIMIT];
    /* The name without wrappers such as "model.", and with "#" for "layers.N" and for an expert's
     * number: "#.mlp.experts.#.up_proj.weight". */
    char key[CONVERT_NAME_LIMIT];
    int layer, expert; /* -1 where the name has none */
    char type_name[16];
    ingot_type type; /* F32, F16 or BF16; I8 for U8; INGOT_TYPE_LIMIT for any other */
    int rank;
    int64_t shape[SOURCE_RANK_LIMIT]; /* fastest first */
    const uint8_t *data;
    size_t size;
} source_tensor;

/* From index `first` on, the input is runs of [groups][members][unit], and the output has each as
 * [members][groups][unit]. With no groups the order is kept. */
typedef struct {
    int64_t first, groups, members, unit;
} axis_order;

typedef struct {
    int64_t size, stride;
    axis_order order;
} tensor_axis;

typedef enum {
    VALUES_KEPT,
    VALUES_PLUS_ONE,     /* norms that store their distance from 1 */
    VALUES_NEGATIVE_EXP, /* decay rates stored as logarithms */
    VALUES_MXFP4         /* NAME_blocks with NAME_scales; an item of the view is a block */
} value_change;

enum { COLUMNS, ROWS, PLANES };

typedef struct tensor_plan {
    char name[CONVERT_NAME_LIMIT];
    ingot_type type;
    value_change values;
    const source_tensor *source, *scales;
    bool source_per_plane; /* `source` is the first of as many as there are planes */
    float *computed;       /* owned; in place of a source */
    int rank;
    int64_t offset;      /* like the strides, in items */
    tensor_axis axes[3]; /* of size 1 past the rank */
} tensor_plan;

/* Changes a view. False if the tensor's shape does not fit the config. */
typedef bool tensor_layout(converter *c, tensor_plan *plan);

/* `source` is a whole key, or one that ".weight" or ".bias" follows; `target` then gets the same
 * ending. Several rules of a table may take one source. A NULL source ends a table. */
typedef struct {
    const char *source;
    const char *target; /* without "blk.N."; NULL drops the tensor */
    tensor_layout *layout;
    value_change values;
} tensor_rule;

/* safetensors.c: maps the shards and lists their tensors. */
bool convert_read_sources(converter *c);

/* names.c: fills in the keys, drops what is no part of the text model, and sorts the rest by
 * layer, key and expert. */
bool convert_sort_sources(converter *c);
const source_tensor *convert_find_source(const converter *c, int layer, const char *key);

/* plan.c */
bool convert_plan_tensors(converter *c);
const tensor_plan *convert_find_plan(const converter *c, const char *name);
/* Adds a vector for the caller to fill. NULL on failure. */
float *convert_add_vector(converter *c, const char *name, int count);

/* layouts.c */
tensor_layout convert_transpose;  /* rows and columns change places */
tensor_layout convert_squeeze;    /* a convolution's [channels][1][taps] loses its middle */
tensor_layout convert_first_half; /* of each plane's rows */
tensor_layout convert_second_half;
/* The axis along which a matrix or a vector has its outputs. */
tensor_axis *convert_output_axis(tensor_plan *plan);
/* False unless the axis from `order.first` on is `runs` whole runs. */
bool convert_reorder(tensor_axis *axis, axis_order order, int64_t runs);

/* stream.c: declares the planned tensors and writes the file. */
bool convert_write(converter *c);

#endif
