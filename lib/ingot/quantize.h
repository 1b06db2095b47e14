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
/* Writes the GGUF one. */
bool ingot_importance_write(const ingot_importance *importance, const char *path,
                            ingot_error *error);
void ingot_importance_free(ingot_importance *importance);

typedef struct {
    const char *name;
    size_t matrix_count; /* experts or heads; else 1 */
    const float *counts; /* of the inputs that each matrix was measured on */
} ingot_importance_entry;

/* Entries are in the order of their names. */
size_t ingot_importance_count(const ingot_importance *importance);
ingot_importance_entry ingot_importance_at(const ingot_importance *importance, size_t index);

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
    bool calibrated; /* ingot_calibrate_weights will stand in for an importance matrix */
    bool dry_run;    /* only sizes are wanted, so a missing importance matrix is a warning */
    int threads;     /* 0 for all that are available */
    ingot_warnings warnings;
    ingot_progress progress;
} ingot_quantize_options;

typedef struct {
    const ingot_gguf_tensor *source;
    bool is_matrix;          /* false for norms, routers and the like, which are always copied */
    bool is_embedding;       /* its rows are looked up by token */
    bool is_pinned;          /* an option chose its type, not the mix */
    ingot_type wanted, type; /* they differ where rows are not whole blocks of `wanted` */
    const float *importance; /* NULL, or shape[0] factors for each matrix in the tensor */
    void *encoded;           /* NULL, or the finished bytes of `type`, which the plan frees */
    double error;            /* once written: the norm of the change over that of the source */
} ingot_planned_tensor;

/* The caller may change `type`, `importance` and `encoded` of a matrix before writing. */
typedef struct {
    const ingot_gguf *input;
    ingot_quantize_options options; /* what it and `input` point to must outlive the plan */
    const char *method;             /* NULL, or words on the caller's changes, for the recipe */
    bool is_fitted;                 /* the types were chosen for a size, not by the mix */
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
