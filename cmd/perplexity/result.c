#include "perplexity/result.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/memory.h"
#include "common/statistics.h"

typedef struct {
    statistic loss, base_loss, log_ratio, divergence, same_top, squared_change;
    double bits_per_byte; /* not finite without a tokenizer */
    double median, p90, p99, p999, max;
} summary;

static int by_value(const void *first, const void *second) {
    float a = *(const float *)first, b = *(const float *)second;
    return (a > b) - (a < b);
}

static double percentile(const float *sorted, size_t count, double share) {
    double place = share * (double)(count - 1);
    size_t below = (size_t)place, above = MIN_OF(below + 1, count - 1);
    return sorted[below] + (place - (double)below) * (sorted[above] - sorted[below]);
}

static void find_percentiles(const result *self, summary *figures) {
    float *sorted = cli_allocate(self->count, sizeof *sorted);
    for (size_t i = 0; i < self->count; i++) sorted[i] = self->scores[i].divergence;
    qsort(sorted, self->count, sizeof *sorted, by_value);
    figures->median = percentile(sorted, self->count, 0.5);
    figures->p90 = percentile(sorted, self->count, 0.9);
    figures->p99 = percentile(sorted, self->count, 0.99);
    figures->p999 = percentile(sorted, self->count, 0.999);
    figures->max = sorted[self->count - 1];
    free(sorted);
}

static summary summarize(const result *self) {
    summary figures = {0};
    double bytes = 0;
    for (const token_score *score = self->scores; score < self->scores + self->count; score++) {
        statistic_add(&figures.loss, score->loss);
        bytes += score->size;
        if (!self->base) continue;
        double change = exp(-(double)score->loss) - exp(-(double)score->base_loss);
        statistic_add(&figures.base_loss, score->base_loss);
        statistic_add(&figures.log_ratio, (double)score->loss - score->base_loss);
        statistic_add(&figures.divergence, score->divergence);
        statistic_add(&figures.same_top, score->is_top);
        statistic_add(&figures.squared_change, change * change);
    }
    figures.bits_per_byte = figures.loss.mean * (double)self->count / M_LN2 / bytes;
    if (self->base) find_percentiles(self, &figures);
    return figures;
}

/* The error of exp(mean). */
static double scaled_error(const statistic *logs) {
    return exp(logs->mean) * statistic_error(logs);
}

static void print_json(const result *self, const summary *figures) {
    char hash[17];
    snprintf(hash, sizeof hash, "%016" PRIx64, self->text_hash);
    json_t *object = json_pack("{so so so so sI sI si si so ss}", "model",
                               cli_json_string(self->model), "file", cli_json_string(self->text),
                               "perplexity", cli_json_number(exp(figures->loss.mean)), "error",
                               cli_json_number(scaled_error(&figures->loss)), "tokens_scored",
                               (json_int_t)self->count, "chunks", (json_int_t)self->chunks,
                               "context", self->context, "stride", self->stride, "bits_per_byte",
                               cli_json_number(figures->bits_per_byte), "text_hash", hash);
    if (self->base) {
        json_t *comparison =
            json_pack("{so so so so so s{sf sf sf sf sf sf sf sf sf sf}}", "base",
                      cli_json_string(self->base), "base_perplexity",
                      cli_json_number(exp(figures->base_loss.mean)), "base_error",
                      cli_json_number(scaled_error(&figures->base_loss)), "ratio",
                      cli_json_number(exp(figures->log_ratio.mean)), "ratio_error",
                      cli_json_number(scaled_error(&figures->log_ratio)), "kld", "mean",
                      figures->divergence.mean, "error", statistic_error(&figures->divergence),
                      "median", figures->median, "p90", figures->p90, "p99", figures->p99, "p999",
                      figures->p999, "max", figures->max, "same_top", figures->same_top.mean,
                      "same_top_error", statistic_error(&figures->same_top),
                      "rms_probability_change", sqrt(figures->squared_change.mean));
        if (json_object_update_new(object, comparison)) cli_die("cannot build the JSON output");
    }
    cli_print_json(object);
}

static void print_name(const char *label, const char *name) {
    printf("%-16s", label);
    cli_print_escaped(stdout, ingot_text_of(name));
    putchar('\n');
}

static void print_comparison(const summary *figures) {
    printf("Base PPL:       %.4f +/- %.5f\n", exp(figures->base_loss.mean),
           scaled_error(&figures->base_loss));
    printf("PPL ratio:      %.6f +/- %.6f\n", exp(figures->log_ratio.mean),
           scaled_error(&figures->log_ratio));
    printf("Mean KLD:       %.6f +/- %.6f\n", figures->divergence.mean,
           statistic_error(&figures->divergence));
    printf("KLD spread:     median %.6f, 90%% %.6f, 99%% %.6f, 99.9%% %.6f, max %.6f\n",
           figures->median, figures->p90, figures->p99, figures->p999, figures->max);
    printf("Same top token: %.3f +/- %.3f %%\n", 100 * figures->same_top.mean,
           100 * statistic_error(&figures->same_top));
    printf("RMS p change:   %.3f %%\n", 100 * sqrt(figures->squared_change.mean));
}

static void print_text(const result *self, const summary *figures, bool name_model,
                       bool name_text) {
    static bool has_printed;
    cli_erase_bar();
    if (has_printed) putchar('\n');
    has_printed = true;
    if (name_model) print_name("Model:", self->model);
    if (name_text) print_name("Text:", self->text ? self->text : "(total)");
    printf("Scored:         %zu tokens in %zu chunks of %d\n", self->count, self->chunks,
           self->context);
    if (isfinite(figures->bits_per_byte)) printf("Bits per byte:  %.4f\n", figures->bits_per_byte);
    if (self->base) print_comparison(figures);
    printf("Final estimate: PPL = %.4f +/- %.5f\n", exp(figures->loss.mean),
           scaled_error(&figures->loss));
    cli_flush();
}

static result total_of(const result *results, size_t count) {
    result total = results[0];
    total.text = NULL;
    total.text_hash = total.chunks = total.count = 0;
    size_t room = 0;
    for (size_t i = 0; i < count; i++) room += results[i].count;
    total.scores = cli_allocate(room, sizeof *total.scores);
    for (const result *part = results; part < results + count; part++) {
        memcpy(total.scores + total.count, part->scores, part->count * sizeof *part->scores);
        total.count += part->count;
        total.chunks += part->chunks;
        total.text_hash = XXH64(&part->text_hash, sizeof part->text_hash, total.text_hash);
    }
    return total;
}

static bool print_result(const result *self, bool name_model, bool name_text,
                         const perplexity_options *options) {
    summary figures = summarize(self);
    if (options->json) {
        print_json(self, &figures);
    } else {
        print_text(self, &figures, name_model, name_text);
    }
    if (options->max_divergence < 0 || figures.divergence.mean <= options->max_divergence)
        return true;
    cli_warn("%s: a mean KL divergence of %.6g on %s is above %g", self->model,
             figures.divergence.mean, self->text ? self->text : "all the texts",
             options->max_divergence);
    return false;
}

bool results_print(const result *results, size_t count, bool name_model,
                   const perplexity_options *options) {
    bool passed = true;
    for (size_t i = 0; i < count; i++)
        passed &= print_result(&results[i], name_model, count > 1, options);
    if (count > 1) {
        result total = total_of(results, count);
        passed &= print_result(&total, name_model, true, options);
        free(total.scores);
    }
    return passed;
}

static void print_token_json(const result *self, const token_score *score, int32_t id,
                             ingot_text piece) {
    json_t *object =
        json_pack("{so so sI si so sf}", "model", cli_json_string(self->model), "file",
                  cli_json_string(self->text), "position", (json_int_t)score->position, "token", id,
                  "text", cli_json_text(piece), "logprob", -(double)score->loss);
    if (self->base &&
        json_object_update_new(
            object, json_pack("{sf sf sb}", "base_logprob", -(double)score->base_loss, "kld",
                              (double)score->divergence, "same_top", score->is_top))) {
        cli_die("cannot build the JSON output");
    }
    cli_print_json(object);
}

void result_print_tokens(const result *self, const int32_t *ids, const ingot_tokenizer *tokenizer,
                         bool as_json) {
    cli_erase_bar();
    if (!as_json)
        printf("position\ttoken\tlogprob\t%stext\n", self->base ? "base_logprob\tkld\t" : "");
    for (const token_score *score = self->scores; score < self->scores + self->count; score++) {
        int32_t id = ids[score->position];
        ingot_text piece = tokenizer ? ingot_token_bytes(tokenizer, id) : ingot_text_of("");
        if (as_json) {
            print_token_json(self, score, id, piece);
            continue;
        }
        printf("%" PRIu32 "\t%d\t%.6f\t", score->position, id, -score->loss);
        if (self->base) printf("%.6f\t%.6f\t", -score->base_loss, score->divergence);
        cli_print_escaped(stdout, piece);
        putchar('\n');
    }
}
