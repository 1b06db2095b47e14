/* Devices, and a model compiled and loaded onto them. */
#ifndef INGOT_MODEL_H
#define INGOT_MODEL_H

#include "ingot/gguf.h"

enum { INGOT_MAX_DEVICES = 16 };

typedef struct {
    char name[24];         /* "cpu", "cuda:0": what ingot_model_options.devices takes */
    char description[128]; /* the hardware, or the kernel set */
    uint64_t total_bytes, free_bytes;
    bool is_gpu;
    bool is_software; /* a GPU interface emulated on the CPU */
    bool is_unusable; /* too old, or refusing this process; opening it says which */
} ingot_device_info;

/* Returns how many it wrote. */
int ingot_list_devices(ingot_device_info *devices, int capacity);

/* The backends in this build: "ref cpu cuda". */
const char *ingot_backend_names(void);

/* What sessions will hold. Start from ingot_default_capacity(). */
typedef struct {
    int context;   /* tokens in each sequence; 0 is the trained context, or what memory holds */
    int sequences; /* sequences alive at once */
    int batch;     /* tokens in one step */
    int outputs;   /* rows of logits from one step; 0 is one for each sequence */
    ingot_type key_type, value_type; /* F32, F16, Q8_0 or Q4_0 */
} ingot_capacity;

ingot_capacity ingot_default_capacity(void);

typedef struct {
    const char *path;
    float scale;
} ingot_adapter;

/* Start from ingot_default_model_options(). */
typedef struct {
    const char *devices; /* "auto", or names joined by commas */
    int threads;         /* 0 is every core allowed */
    int gpu_layers;      /* the last N layers, the output counting as one; -1 is as many as fit */
    bool cpu_experts;    /* keep routed experts on the CPU */
    bool single_gpu;     /* use only GPU number main_gpu of those named */
    int main_gpu;
    float shares[INGOT_MAX_DEVICES]; /* of the layers, by GPU; all 0 follows free memory */
    /* The largest session to come. It sets the memory left free on each GPU, and chooses between
     * the short and long rotary factors of a model that has both. */
    ingot_capacity capacity;
    const ingot_adapter *adapters; /* LoRA files */
    int adapter_count;
    bool unfused;   /* split every op into its simplest parts, as taps need */
    bool plan_only; /* compile and place, but load no weight; such a model has no sessions */
    ingot_warnings warnings;
} ingot_model_options;

ingot_model_options ingot_default_model_options(void);

/* A model and its sessions belong to one thread at a time. */
typedef struct ingot_model ingot_model;

ingot_model *ingot_model_load(const char *path, const ingot_model_options *options,
                              ingot_error *error);
void ingot_model_free(ingot_model *model);

const ingot_gguf *ingot_model_file(const ingot_model *model);

typedef struct {
    const char *architecture;
    const char *devices; /* those that run at least one op, joined by commas */
    int layers, width, vocabulary, trained_context;
    int threads;
    int fallback_ops;  /* ops on the CPU because their GPU declined them or had no room */
    bool is_recurrent; /* it has state that cannot be rewound */
    bool has_window;   /* some layers free what is behind a sliding window */
    uint64_t parameters, weight_bytes;
    uint64_t bytes_per_token; /* of the weights that one generated token reads */
} ingot_model_info;

const ingot_model_info *ingot_model_describe(const ingot_model *model);

/* The devices that were opened for it: the host at 0, and then the GPUs. NULL past the last. */
const ingot_device_info *ingot_model_device(const ingot_model *model, int index);

/* The most that a session of this capacity can take for caches, state and activations. */
uint64_t ingot_model_session_bytes(const ingot_model *model, const ingot_capacity *capacity);

typedef struct {
    const char *kind;   /* "MATMUL" */
    const char *weight; /* the name of its first matrix, or "" */
    const char *device;
    int layer;             /* -1 before the first layer; `layers` after the last */
    uint64_t weight_bytes; /* that it holds */
} ingot_op_info;

int ingot_model_op_count(const ingot_model *model);
ingot_op_info ingot_model_op(const ingot_model *model, int index);

/* Measures how many bytes a second a plain read streams on the device of the output matrix. */
bool ingot_model_bandwidth(ingot_model *model, double *bytes_per_second, ingot_error *error);

#endif
