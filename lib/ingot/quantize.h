/* Quantizing a whole file: plan a type for each tensor, then encode and write them. */
#ifndef INGOT_QUANTIZE_H
#define INGOT_QUANTIZE_H

#include "ingot/gguf.h"

/* A mix gives each tensor a type, as llama.cpp's of the same name does. */
const char *ingot_mix_at(size_t index); /* NULL past the last */
/* The proper name for a name in any case, an alias ("Q4_K") or a file type's number; or NULL. */
const char *ingot_mix_find(const char *name);

/* How much each column of each matrix matters: the mean square of its input. */
typedef struct ingot_importance ingot_importance;

/* Reads either of llama-imatrix's formats. */
ingot_importance *ingot_importance_read(const char *path, ingot_error *error);
void ingot_importance_free(ingot_importance *importance);

/* Gives `type` to the matrices in whose names the PCRE2 `pattern` is found. */
typedef struct {
    const char *pattern;
    ingot_type type;
} ingot_type_rule;

/* Start from {0} and set `mix`. */
typedef struct {
    const char *mix;
    const ingot_importance *importance;
    const ingot_type *output_type, *embedding_type; /* these come before the rules */
    const ingot_type_rule *rules;                   /* the first match wins; each must win once */
    size_t rule_count;
    bool pure;         /* the mix's main type for every matrix */
    bool leave_output; /* copy the output matrix */
    bool allow_requantize;
    bool keep_split;
    bool dry_run; /* only sizes are wanted, so a missing importance matrix is a warning */
    int threads;  /* 0 for all that are available */
    ingot_warnings warnings;
    ingot_progress progress;
} ingot_quantize_options;

typedef struct {
    const ingot_gguf_tensor *source;
    bool is_matrix;          /* false for norms, routers and the like, which are always copied */
    bool is_pinned;          /* an option chose its type, not the mix */
    ingot_type wanted, type; /* they differ where rows are not whole blocks of `wanted` */
    const float *importance; /* NULL, or shape[0] factors for each matrix in the tensor */
    const void *encoded;     /* NULL, or the finished bytes of `type`, which stay the caller's */
    double error;            /* once written: the norm of the change over that of the source */
} ingot_planned_tensor;

/* The caller may change `type`, `importance` and `encoded` of a matrix before writing. */
typedef struct {
    const ingot_gguf *input;
    ingot_quantize_options options; /* what it and `input` point to must outlive the plan */
    const char *method;             /* NULL, or words on the caller's changes, for the recipe */
    float *guessed_importance;      /* the plan's own, for an output matrix that was not measured */
    size_t count;
    ingot_planned_tensor tensors[]; /* in the input's order */
} ingot_quantize_plan;

/* Makes every check that needs no weights. */
ingot_quantize_plan *ingot_quantize_plan_create(const ingot_gguf *input,
                                                const ingot_quantize_options *options,
                                                ingot_error *error);
void ingot_quantize_plan_free(ingot_quantize_plan *plan);

/* The exact size of the output in bytes. */
bool ingot_quantize_size(const ingot_quantize_plan *plan, uint64_t *size, ingot_error *error);

/* The bytes written do not depend on the thread count or the instruction set. */
bool ingot_quantize_write(ingot_quantize_plan *plan, const char *path, ingot_error *error);

/* Opens, plans and writes. */
bool ingot_quantize_file(const char *input_path, const char *output_path,
                         const ingot_quantize_options *options, ingot_error *error);

#endif
