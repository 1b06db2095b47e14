#include "bench/row.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/memory.h"
#include "common/statistics.h"

/* A standard deviation above this share of the mean marks a result as noisy. */
static const double NOISE_LIMIT = 0.05;

static void set_text(json_t *row, const char *field, const char *text) {
    cli_json_put(row, field, cli_json_text(ingot_text_of(text)));
}

static void set_integer(json_t *row, const char *field, double value) {
    cli_json_put(row, field, json_integer(llround(value)));
}

/* NAN stands for "does not apply". */
static void set_real(json_t *row, const char *field, double value) {
    cli_json_put(row, field, cli_json_number(value));
}

static void set_cache_type(json_t *row, const char *field, ingot_type type) {
    char name[16];
    snprintf(name, sizeof name, "%s", ingot_type_describe(type)->name);
    for (char *at = name; *at; at++) *at = (char)tolower(*at);
    set_text(row, field, name);
}

static void set_hardware(json_t *row, const ingot_model *model) {
    const ingot_model_info *info = ingot_model_describe(model);
    char gpus[1024] = "";
    const ingot_device_info *device;
    for (int i = 1; (device = ingot_model_device(model, i)); i++) {
        snprintf(gpus + strlen(gpus), sizeof gpus - strlen(gpus), "%s%s", *gpus ? ", " : "",
                 device->description);
    }
    set_text(row, "version", INGOT_VERSION);
    set_text(row, "cpu_info", ingot_model_device(model, 0)->description);
    set_text(row, "gpu_info", gpus);
    set_text(row, "backends", ingot_backend_names());
    set_text(row, "devices", info->devices);
}

static void set_setting(json_t *row, const runner *self) {
    const ingot_model_info *info = ingot_model_describe(self->model);
    const ingot_model_options *options = &self->setting->options;
    char shares[INGOT_MAX_DEVICES * 16] = "";
    int share_count = INGOT_MAX_DEVICES;
    while (share_count > 1 && !options->shares[share_count - 1]) share_count--;
    for (int i = 0; i < share_count; i++) {
        snprintf(shares + strlen(shares), sizeof shares - strlen(shares), "%s%g", i ? "/" : "",
                 options->shares[i]);
    }
    set_hardware(row, self->model);
    set_text(row, "model_filename", self->setting->model);
    set_text(row, "model_type", info->architecture);
    set_integer(row, "model_size", (double)info->weight_bytes);
    set_integer(row, "model_n_params", (double)info->parameters);
    set_integer(row, "n_batch", options->capacity.batch);
    set_integer(row, "n_threads", info->threads);
    set_cache_type(row, "type_k", options->capacity.key_type);
    set_cache_type(row, "type_v", options->capacity.value_type);
    set_integer(row, "n_gpu_layers", options->gpu_layers);
    cli_json_put(row, "cpu_moe", json_boolean(options->cpu_experts));
    set_text(row, "split_mode", options->single_gpu ? "none" : "layer");
    set_integer(row, "main_gpu", options->main_gpu);
    set_text(row, "tensor_split", shares);
    set_integer(row, "fallback_ops", info->fallback_ops);
    set_integer(row, "picks", self->picks);
}

static void set_test(json_t *row, const bench_test *test) {
    char name[64] = "", date[32];
    int size = 0;
    if (test->prompt) size += sprintf(name, "pp%d%s", test->prompt, test->generated ? "+" : "");
    if (test->generated) size += sprintf(name + size, "tg%d", test->generated);
    if (test->depth) sprintf(name + size, " @ d%d", test->depth);
    strftime(date, sizeof date, "%FT%TZ", gmtime(&(time_t){time(NULL)}));
    set_text(row, "test", name);
    set_integer(row, "n_prompt", test->prompt);
    set_integer(row, "n_gen", test->generated);
    set_integer(row, "n_depth", test->depth);
    set_integer(row, "n_parallel", test->sequences);
    set_text(row, "test_time", date);
}

static void set_speed(json_t *row, const runner *self) {
    const bench_test *test = self->test;
    double tokens = (double)(test->prompt + test->generated) * test->sequences;
    statistic time = {0}, rate = {0}, first_token = {0};
    json_t *times = json_array(), *rates = json_array();
    for (int i = 0; i < self->plan->repetitions; i++) {
        statistic_add(&time, self->seconds[i] * 1e9);
        statistic_add(&rate, tokens / self->seconds[i]);
        statistic_add(&first_token, self->first_token_seconds[i] * 1e3);
        cli_json_add(times, json_integer(llround(self->seconds[i] * 1e9)));
        cli_json_add(rates, json_real(tokens / self->seconds[i]));
    }
    /* One step reads the weights once, however many sequences it serves. */
    double weights = (double)ingot_model_describe(self->model)->bytes_per_token;
    double streamed = test->prompt ? NAN : weights * rate.mean / test->sequences;
    set_integer(row, "avg_ns", time.mean);
    set_integer(row, "stddev_ns", statistic_deviation(&time));
    set_real(row, "avg_ts", rate.mean);
    set_real(row, "stddev_ts", statistic_deviation(&rate));
    cli_json_put(row, "noisy", json_boolean(statistic_deviation(&rate) > NOISE_LIMIT * rate.mean));
    set_real(row, "load_ms", self->load_seconds * 1e3);
    set_real(row, "first_token_ms", first_token.mean);
    set_integer(row, "peak_memory", (double)self->memory.peak);
    set_real(row, "bytes_per_second", streamed);
    set_real(row, "bandwidth", test->prompt ? NAN : self->bandwidth);
    set_real(row, "bandwidth_share", streamed / self->bandwidth);
    cli_json_put(row, "samples_ns", times);
    cli_json_put(row, "samples_ts", rates);
}

/* Student's t for a two-sided 95% interval. The formula is within 1% past the table. */
static double critical_t(size_t freedom) {
    static const double TABLE[] = {NAN, 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365};
    return freedom < COUNT_OF(TABLE) ? TABLE[freedom] : 1.96 + 2.7 / (double)freedom;
}

/* A paired test: the two runs of a round share whatever else the machine was doing. */
static void set_comparison(json_t *row, const runner *self, const runner *baseline) {
    statistic change = {0};
    for (int i = 0; baseline && i < self->plan->repetitions; i++) {
        statistic_add(&change, log(baseline->seconds[i] / self->seconds[i]));
    }
    double margin =
        change.count > 1 ? critical_t(change.count - 1) * statistic_error(&change) : NAN;
    set_real(row, "speedup", baseline ? exp(change.mean) : NAN);
    set_real(row, "speedup_low", exp(change.mean - margin));
    set_real(row, "speedup_high", exp(change.mean + margin));
    cli_json_put(row, "differs",
                 isnan(margin) ? json_null() : json_boolean(fabs(change.mean) > margin));
}

static void set_profile(json_t *row, const runner *self) {
    json_t *ops = json_array();
    for (int index = 0; index < ingot_model_op_count(self->model); index++) {
        ingot_op_info op = ingot_model_op(self->model, index);
        cli_json_add(ops, json_pack("{sssosssisIsf}", "kind", op.kind, "weight",
                                    cli_json_text(ingot_text_of(op.weight)), "device", op.device,
                                    "layer", op.layer, "weight_bytes", (json_int_t)op.weight_bytes,
                                    "seconds", self->op_seconds[index]));
    }
    cli_json_put(row, "profile", ops);
}

json_t *row_create(const runner *self, const runner *baseline) {
    json_t *row = json_object();
    set_setting(row, self);
    set_test(row, self->test);
    set_speed(row, self);
    set_comparison(row, self, baseline);
    if (self->plan->profile) set_profile(row, self);
    return row;
}
