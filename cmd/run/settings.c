#include "run/settings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/memory.h"

enum { MAX_COUNT = 1 << 16, MAX_STOPS = 256, MAX_STOP_BYTES = 1024 };
/* JSON readers that hold numbers as doubles keep these exact. */
static const long long MAX_SEED = (1LL << 53) - MAX_COUNT;

run_settings given_settings;
#define SETTING(field) (&given_settings.field)
#define SAMPLING(field) (&given_settings.sampling.field)

const cli_option request_table[] = {
    {"-sys, --system-prompt", "TEXT", "the system message", CLI_STRING, SETTING(system), 0, 0},
    {"--raw, -no-cnv", NULL, "continue the text as it is, with no chat template", CLI_FLAG,
     SETTING(is_raw), 0, 0},
    {"-n, --n-predict", "N", "most tokens (default: until a stop or a full context)", CLI_INT,
     SETTING(max_tokens), -2, INT32_MAX},
    {"-r, --stop", "TEXT", "end before this text; may be repeated", CLI_LIST, SETTING(stops), 0, 0},
    {"--count", "N", "N completions, with seeds that follow one another", CLI_INT, SETTING(count),
     1, MAX_COUNT},
    {"--logprobs", "N", "give log-probabilities in JSON, with N alternatives", CLI_INT,
     SETTING(logprobs), 0, INGOT_MAX_PICKS},
    {"-j, --json-schema", "JSON", "follow a JSON Schema (or --json-schema-file FILE)", CLI_STRING,
     SETTING(schema), 0, 0},
    {"--grammar", "GBNF", "follow a grammar (or --grammar-file FILE)", CLI_STRING, SETTING(grammar),
     0, 0},
    {"-rea, --reasoning", "MODE", "on, off or auto: whether the model thinks first", CLI_STRING,
     SETTING(reasoning), 0, 0},

    {"--reasoning-format", "FORMAT", NULL, CLI_STRING, SETTING(reasoning_format), 0, 0},
    {"--reasoning-effort", "LEVEL", NULL, CLI_STRING, SETTING(reasoning_effort), 0, 0},
    {"--chat-template-kwargs", "JSON", NULL, CLI_STRING, SETTING(variables), 0, 0},
    {"--system", "TEXT", NULL, CLI_STRING, SETTING(system), 0, 0},
    {"--no-conversation", NULL, NULL, CLI_FLAG, SETTING(is_raw), 0, 0},
    {"-cnv, --conversation", NULL, NULL, CLI_UNSET, SETTING(is_raw), 0, 0},
    {"--predict, --max-tokens, --max-completion-tokens", "N", NULL, CLI_INT, SETTING(max_tokens),
     -2, INT32_MAX},
    {"--reverse-prompt", "TEXT", NULL, CLI_LIST, SETTING(stops), 0, 0},
    {0}};

const cli_option sampling_table[] = {
    {"-s, --seed", "N", "the seed (default: random, or 0 for a batch)", CLI_STRING, SETTING(seed),
     0, 0},
    {"--temp", "T", "temperature (0.8); 0 takes the best token", CLI_FLOAT, SAMPLING(temperature),
     -1, 1e6},
    {"--top-k", "N", "keep the N best tokens (40); 0 is off", CLI_INT, SAMPLING(top_k), -1,
     INT32_MAX},
    {"--top-p", "P", "keep this much probability (0.95); 1 is off", CLI_FLOAT, SAMPLING(top_p), 0,
     1},
    {"--min-p", "P", "drop tokens under P times the best (0.05); 0 is off", CLI_FLOAT,
     SAMPLING(min_p), 0, 1},
    {"--typical", "P", "locally typical sampling (1, off)", CLI_FLOAT, SAMPLING(typical_p), 0, 1},
    {"--repeat-penalty", "X", "divide the logits of recent tokens (1, off)", CLI_FLOAT,
     SAMPLING(repeat_penalty), 1e-6, 1e6},
    {"--presence-penalty", "X", "subtract from them once (0)", CLI_FLOAT,
     SAMPLING(presence_penalty), -1e6, 1e6},
    {"--frequency-penalty", "X", "subtract for each occurrence (0)", CLI_FLOAT,
     SAMPLING(frequency_penalty), -1e6, 1e6},
    {"-l, --logit-bias", "ID+X", "add to a token's logit; ID-inf bans it", CLI_LIST,
     SETTING(biases), 0, 0},
    {"--ignore-eos", NULL, "never choose a token that ends the text", CLI_FLAG,
     SAMPLING(ignore_eos), 0, 0},
    {"--dry-multiplier", "X", "DRY: penalize repeated phrases (0, off)", CLI_FLOAT,
     SAMPLING(dry_multiplier), 0, 1e6},
    {"--xtc-probability", "P", "XTC: how often to drop the top choices (0, off)", CLI_FLOAT,
     SAMPLING(xtc_probability), 0, 1},
    {"--mirostat", "N", "Mirostat, version 1 or 2 (0, off)", CLI_INT, SAMPLING(mirostat), 0, 2},

    {"--temperature", "T", NULL, CLI_FLOAT, SAMPLING(temperature), -1, 1e6},
    {"--typical-p", "P", NULL, CLI_FLOAT, SAMPLING(typical_p), 0, 1},
    {"--repetition-penalty", "X", NULL, CLI_FLOAT, SAMPLING(repeat_penalty), 1e-6, 1e6},
    {"--repeat-last-n", "N", NULL, CLI_INT, SAMPLING(penalty_window), -1, INT32_MAX},
    {"--dry-base", "X", NULL, CLI_FLOAT, SAMPLING(dry_base), 1, 1e6},
    {"--dry-allowed-length", "N", NULL, CLI_INT, SAMPLING(dry_allowed_length), 0, 1024},
    {"--dry-penalty-last-n", "N", NULL, CLI_INT, SAMPLING(dry_window), -1, INT32_MAX},
    {"--dry-sequence-breaker, --dry-sequence-breakers", "TEXT", NULL, CLI_LIST, SETTING(breakers),
     0, 0},
    {"--xtc-threshold", "P", NULL, CLI_FLOAT, SAMPLING(xtc_threshold), 0, 1},
    {"--mirostat-ent, --mirostat-tau", "X", NULL, CLI_FLOAT, SAMPLING(mirostat_tau), 0, 100},
    {"--mirostat-lr, --mirostat-eta", "X", NULL, CLI_FLOAT, SAMPLING(mirostat_eta), 0, 100},
    {0}};

run_settings settings_default(void) {
    return (run_settings){
        .sampling = ingot_default_sampling(), .max_tokens = -1, .count = 1, .logprobs = -1};
}

void settings_take_model_defaults(const ingot_gguf *file) {
    static const char *const keys[][2] = {{"temp", "--temp"},
                                          {"top_k", "--top-k"},
                                          {"top_p", "--top-p"},
                                          {"min_p", "--min-p"},
                                          {"xtc_probability", "--xtc-probability"},
                                          {"xtc_threshold", "--xtc-threshold"},
                                          {"penalty_last_n", "--repeat-last-n"},
                                          {"penalty_repeat", "--repeat-penalty"},
                                          {"mirostat", "--mirostat"},
                                          {"mirostat_tau", "--mirostat-tau"},
                                          {"mirostat_eta", "--mirostat-eta"}};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char key[64], text[32];
        snprintf(key, sizeof key, "general.sampling.%s", keys[i][0]);
        const ingot_gguf_value *value = ingot_gguf_find(file, key);
        if (!value || cli_was_given(keys[i][1])) continue;
        double number = NAN;
        ingot_gguf_number(value, 0, &number);
        snprintf(text, sizeof text, "%.9g", number);
        ingot_error error;
        if (cli_set_option(cli_find_option(sampling_table, keys[i][1]), text, &error)) {
            cli_detail("%s is %g, from the model", keys[i][1], number);
        } else {
            cli_warn("%s: %s is not used: %s", ingot_gguf_path(file), key, error.message);
        }
    }
    if (ingot_gguf_find(file, "general.sampling.sequence")) {
        cli_warn("%s: general.sampling.sequence is not used: the samplers' order is fixed",
                 ingot_gguf_path(file));
    }
}

static bool parse_seed(const char *text, long long *seed) {
    char *end = NULL;
    *seed = strtoll(text, &end, 10);
    return end != text && !*end && *seed >= -1 && *seed <= MAX_SEED;
}

/* "15043+1", "15043-inf" or "15043=-2.5". */
static bool parse_bias(const char *text, ingot_logit_bias *bias) {
    const size_t digits = strspn(text, "0123456789");
    if (!digits || digits > 9 || !text[digits] || !strchr("+-=", text[digits])) return false;
    const char *number = text + digits + (text[digits] == '=');
    char *end = NULL;
    *bias = (ingot_logit_bias){(int32_t)strtol(text, NULL, 10), strtof(number, &end)};
    return end != number && !*end && bias->bias < INFINITY;
}

static bool check_word(const char *name, const char *word, const char *choices,
                       ingot_error *error) {
    return !word || cli_is_among(word, choices) ||
           FAIL(error, "%s: '%s' is not one of %s", name, word, choices);
}

static bool check_texts(const char *name, const cli_list *list, ingot_error *error) {
    if (list->count > MAX_STOPS) return FAIL(error, "%s: more than %d texts", name, MAX_STOPS);
    for (size_t i = 0; i < list->count; i++) {
        if (!*list->items[i] || strlen(list->items[i]) > MAX_STOP_BYTES) {
            return FAIL(error, "%s: a text must have 1 to %d bytes", name, MAX_STOP_BYTES);
        }
    }
    return true;
}

static bool is_json_object(const char *text) {
    json_t *parsed = json_loads(text, 0, NULL);
    const bool is_object = json_is_object(parsed);
    json_decref(parsed);
    return is_object;
}

bool settings_check(const run_settings *settings, ingot_error *error) {
    long long seed = 0;
    if (settings->seed && !parse_seed(settings->seed, &seed)) {
        return FAIL(error, "seed: '%s' is not a whole number from -1 to %lld", settings->seed,
                    MAX_SEED);
    }
    for (size_t i = 0; i < settings->biases.count; i++) {
        if (!parse_bias(settings->biases.items[i], &(ingot_logit_bias){0})) {
            return FAIL(error, "logit-bias: '%s' is not like 15043+1, 15043-2.5 or 15043-inf",
                        settings->biases.items[i]);
        }
    }
    if (settings->variables && !is_json_object(settings->variables)) {
        return FAIL(error, "chat-template-kwargs: not a JSON object");
    }
    if (settings->grammar && settings->schema) {
        return FAIL(error, "give a grammar or a JSON Schema, not both");
    }
    if ((settings->grammar || settings->schema) && settings->sampling.ignore_eos) {
        return FAIL(error, "with ignore-eos, the text of a grammar or a schema could never end");
    }
    return check_texts("stop", &settings->stops, error) &&
           check_texts("dry-sequence-breaker", &settings->breakers, error) &&
           check_word("reasoning", settings->reasoning, "on|off|auto", error) &&
           check_word("reasoning-format", settings->reasoning_format, "auto|deepseek|none", error);
}

uint64_t settings_seed(const run_settings *settings) {
    long long seed = -1;
    if (settings->seed && parse_seed(settings->seed, &seed) && seed >= 0) return (uint64_t)seed;
    uint32_t drawn = 0;
    if (getentropy(&drawn, sizeof drawn)) cli_die("the system gives no random seed; give -s");
    return drawn;
}

ingot_logit_bias settings_bias(const run_settings *settings, size_t index) {
    ingot_logit_bias bias = {0};
    parse_bias(settings->biases.items[index], &bias);
    return bias;
}
