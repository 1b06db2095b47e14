#include "quant/mixes.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "ingot/quantize.h"

static const quant_mix mixes[] = {
    {"Q1_0", 40, INGOT_Q1_0},       {"IQ1_S", 24, INGOT_IQ1_S},   {"TQ1_0", 36, INGOT_TQ1_0},
    {"IQ1_M", 31, INGOT_IQ1_M},     {"TQ2_0", 37, INGOT_TQ2_0},   {"IQ2_XXS", 19, INGOT_IQ2_XXS},
    {"Q2_0", 41, INGOT_Q2_0},       {"IQ2_XS", 20, INGOT_IQ2_XS}, {"IQ2_S", 28, INGOT_IQ2_XS},
    {"IQ2_M", 29, INGOT_IQ2_S},     {"Q2_K_S", 21, INGOT_Q2_K},   {"Q2_K", 10, INGOT_Q2_K},
    {"IQ3_XXS", 23, INGOT_IQ3_XXS}, {"IQ3_XS", 22, INGOT_IQ3_S},  {"IQ3_S", 26, INGOT_IQ3_S},
    {"Q3_K_S", 11, INGOT_Q3_K},     {"IQ3_M", 27, INGOT_IQ3_S},   {"Q3_K_M", 12, INGOT_Q3_K},
    {"Q3_K_L", 13, INGOT_Q3_K},     {"IQ4_XS", 30, INGOT_IQ4_XS}, {"MXFP4_MOE", 38, INGOT_MXFP4},
    {"IQ4_NL", 25, INGOT_IQ4_NL},   {"Q4_0", 2, INGOT_Q4_0},      {"Q4_K_S", 14, INGOT_Q4_K},
    {"Q4_K_M", 15, INGOT_Q4_K},     {"Q4_1", 3, INGOT_Q4_1},      {"Q5_0", 8, INGOT_Q5_0},
    {"Q5_K_S", 16, INGOT_Q5_K},     {"Q5_K_M", 17, INGOT_Q5_K},   {"Q5_1", 9, INGOT_Q5_1},
    {"Q6_K", 18, INGOT_Q6_K},       {"Q8_0", 7, INGOT_Q8_0},      {"F16", 1, INGOT_F16},
    {"BF16", 32, INGOT_BF16},       {"F32", 0, INGOT_F32},
};

static const char *const aliases[][2] = {
    {"Q3_K", "Q3_K_M"}, {"Q4_K", "Q4_K_M"}, {"Q5_K", "Q5_K_M"}};

typedef struct {
    quant_role role; /* ANY_ROLE for all */
    unsigned facts;  /* all must hold */
    ingot_type type;
    const char *mixes; /* NULL for all */
} mix_rule;

#define ANY_ROLE ROLE_COUNT
#define LOWEST "IQ1_S IQ1_M IQ2_XXS IQ2_XS"
#define LOW "IQ2_S IQ2_M"

/* The first rule that applies wins. */
/* clang-format off */
static const mix_rule rules[] = {
    {ANY_ROLE,           IS_EXPERTS,               INGOT_MXFP4,   "MXFP4_MOE"},
    {ANY_ROLE,           0,                        INGOT_Q8_0,    "MXFP4_MOE Q8_0"},

    {ROLE_OUTPUT,        HAS_ODD_ROWS,             INGOT_Q8_0,    NULL},
    {ROLE_OUTPUT,        IS_FALCON,                INGOT_Q8_0,    NULL},
    {ROLE_OUTPUT,        0,                        INGOT_Q5_K,    LOWEST " " LOW " IQ3_XXS"},
    {ROLE_OUTPUT,        0,                        INGOT_Q6_K,    NULL},

    {ROLE_EMBEDDING,     0,                        INGOT_Q2_K,    LOWEST},
    {ROLE_EMBEDDING,     0,                        INGOT_IQ3_S,   LOW " IQ3_XXS"},
    {ROLE_EMBEDDING,     0,                        INGOT_Q4_K,    "TQ1_0 TQ2_0 Q2_0"},

    {ROLE_KEY,           EIGHT_EXPERTS,            INGOT_Q4_K,    LOWEST " " LOW},
    {ROLE_KEY,           EIGHT_EXPERTS,            INGOT_Q8_0,    NULL},
    {ROLE_KEY,           0,                        INGOT_IQ2_S,   "IQ3_XXS"},
    {ROLE_KEY,           0,                        INGOT_IQ3_XXS, "IQ3_XS"},
    {ROLE_QUERY,         0,                        INGOT_IQ2_S,   "IQ3_XXS"},
    {ROLE_QUERY,         0,                        INGOT_IQ3_XXS, "IQ3_XS"},

    {ROLE_VALUE,         WIDELY_SHARED_KV,         INGOT_Q4_K,    LOWEST " " LOW},
    {ROLE_VALUE,         FOUR_OR_MORE_EXPERTS,     INGOT_Q4_K,    LOWEST " " LOW},
    {ROLE_VALUE,         0,                        INGOT_Q2_K,    LOWEST},
    {ROLE_VALUE,         0,                        INGOT_IQ3_S,   LOW},
    {ROLE_VALUE,         EIGHT_EXPERTS,            INGOT_Q8_0,    NULL},
    {ROLE_VALUE,         WIDELY_SHARED_KV,         INGOT_Q4_K,    "Q2_K_S Q2_K IQ3_XXS IQ3_XS IQ3_S"},
    {ROLE_VALUE,         WIDELY_SHARED_KV,         INGOT_Q5_K,    "IQ4_XS IQ4_NL"},
    {ROLE_VALUE,         WITHOUT_IMPORTANCE,       INGOT_IQ3_S,   "IQ3_XXS"},
    {ROLE_VALUE,         IN_FIRST_TWO,             INGOT_Q5_K,    "Q3_K_M"},
    {ROLE_VALUE,         IN_FIRST_FOUR,            INGOT_Q5_K,    "Q4_K_S"},
    {ROLE_VALUE,         AT_ENDS_OR_THIRD,         INGOT_Q6_K,    "Q4_K_M Q5_K_M"},
    {ROLE_VALUE,         0,                        INGOT_Q3_K,    "Q2_K"},
    {ROLE_VALUE,         0,                        INGOT_Q4_K,    "IQ3_M Q3_K_M"},
    {ROLE_VALUE,         0,                        INGOT_Q5_K,    "Q3_K_L"},

    {ROLE_ATTENTION_OUT, EIGHT_EXPERTS,            INGOT_Q5_K,    LOWEST " " LOW " Q2_K IQ3_XXS IQ3_XS "
                                                                  "IQ3_S IQ3_M Q3_K_S Q3_K_M IQ4_XS "
                                                                  "IQ4_NL Q4_K_S Q4_K_M"},
    {ROLE_ATTENTION_OUT, EIGHT_EXPERTS,            INGOT_Q3_K,    "Q3_K_L"},
    {ROLE_ATTENTION_OUT, IS_FALCON,                INGOT_Q2_K,    "Q2_K"},
    {ROLE_ATTENTION_OUT, IS_FALCON,                INGOT_IQ3_XXS, "IQ3_XXS"},
    {ROLE_ATTENTION_OUT, IS_FALCON,                INGOT_IQ3_S,   "IQ3_M"},
    {ROLE_ATTENTION_OUT, IS_FALCON,                INGOT_Q3_K,    "Q3_K_M"},
    {ROLE_ATTENTION_OUT, IS_FALCON,                INGOT_Q4_K,    "Q3_K_L"},
    {ROLE_ATTENTION_OUT, 0,                        INGOT_IQ2_XXS, "IQ1_S IQ1_M"},
    {ROLE_ATTENTION_OUT, 0,                        INGOT_IQ3_S,   LOW " IQ3_XXS"},
    {ROLE_ATTENTION_OUT, 0,                        INGOT_Q3_K,    "Q2_K"},
    {ROLE_ATTENTION_OUT, 0,                        INGOT_Q4_K,    "IQ3_M Q3_K_M"},
    {ROLE_ATTENTION_OUT, 0,                        INGOT_Q5_K,    "Q3_K_L"},

    {ROLE_FFN_IN,        IN_MIDDLE,                INGOT_IQ3_XXS, "IQ3_XS"},

    {ROLE_FFN_DOWN,      IS_FALCON | IN_FIRST_SIXTEENTH, INGOT_Q5_K, "Q3_K_M"},
    {ROLE_FFN_DOWN,      IS_FALCON | IN_FIRST_SIXTEENTH, INGOT_Q6_K, "Q4_K_M"},
    {ROLE_FFN_DOWN,      IS_FALCON | AT_ENDS_OR_THIRD,   INGOT_Q4_K, "Q3_K_M"},
    {ROLE_FFN_DOWN,      IS_FALCON | AT_ENDS_OR_THIRD,   INGOT_Q5_K, "Q4_K_M"},
    {ROLE_FFN_DOWN,      IS_FALCON,                INGOT_Q3_K,    "Q3_K_M"},
    {ROLE_FFN_DOWN,      IS_FALCON,                INGOT_Q4_K,    "Q3_K_L Q4_K_S"},
    {ROLE_FFN_DOWN,      IN_FIRST_EIGHTH_BY_COUNT, INGOT_Q2_K,    LOWEST},
    {ROLE_FFN_DOWN,      IN_FIRST_EIGHTH_BY_COUNT, INGOT_IQ3_S,   LOW},
    {ROLE_FFN_DOWN,      IN_FIRST_SIXTEENTH,       INGOT_Q5_K,    "Q3_K_M"},
    {ROLE_FFN_DOWN,      IN_FIRST_EIGHTH,          INGOT_Q4_K,    "Q2_K_S IQ3_M"},
    {ROLE_FFN_DOWN,      IN_FIRST_EIGHTH,          INGOT_Q5_K,    "Q4_K_S"},
    {ROLE_FFN_DOWN,      IN_FIRST_EIGHTH | WITH_IMPORTANCE,    INGOT_Q4_1, "Q4_0"},
    {ROLE_FFN_DOWN,      IN_FIRST_EIGHTH | WITH_IMPORTANCE,    INGOT_Q5_1, "Q5_0"},
    {ROLE_FFN_DOWN,      IN_FIRST_EIGHTH | WITHOUT_IMPORTANCE, INGOT_Q4_K, "IQ3_XXS"},
    {ROLE_FFN_DOWN,      IN_FIRST_EIGHTH | WITHOUT_IMPORTANCE, INGOT_Q5_K, "IQ4_XS IQ4_NL"},
    {ROLE_FFN_DOWN,      WITHOUT_IMPORTANCE,       INGOT_Q3_K,    "IQ3_XXS"},
    {ROLE_FFN_DOWN,      AT_ENDS_OR_THIRD | EIGHT_EXPERTS,     INGOT_Q4_K, "IQ3_M"},
    {ROLE_FFN_DOWN,      AT_ENDS_OR_THIRD,         INGOT_Q6_K,    "Q4_K_M Q5_K_M"},
    {ROLE_FFN_DOWN,      0,                        INGOT_Q3_K,    "Q2_K"},
    {ROLE_FFN_DOWN,      0,                        INGOT_Q4_K,    "Q3_K_M"},
    {ROLE_FFN_DOWN,      0,                        INGOT_Q5_K,    "Q3_K_L"},
};
/* clang-format on */

const char *ingot_mix_at(size_t index) {
    return index < COUNT_OF(mixes) ? mixes[index].name : NULL;
}

const quant_mix *quant_mix_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcasecmp(name, aliases[i][0]) == 0) name = aliases[i][1];
    for (size_t i = 0; i < COUNT_OF(mixes); i++) {
        char number[16];
        snprintf(number, sizeof number, "%u", mixes[i].file_type);
        if (strcasecmp(name, mixes[i].name) == 0 || strcmp(name, number) == 0) return &mixes[i];
    }
    return NULL;
}

const quant_mix *quant_mix_of_type(ingot_type type) {
    for (size_t i = 0; i < COUNT_OF(mixes); i++)
        if (mixes[i].type == type) return &mixes[i];
    return NULL;
}

const char *ingot_mix_find(const char *name) {
    const quant_mix *mix = quant_mix_named(name);
    return mix ? mix->name : NULL;
}

static bool has_word(const char *words, const char *word) {
    size_t size = strlen(word);
    for (const char *found = strstr(words, word); found; found = strstr(found + 1, word))
        if ((found == words || found[-1] == ' ') && (found[size] == ' ' || !found[size]))
            return true;
    return false;
}

static ingot_type choose_by_rules(const quant_mix *mix, quant_role role, unsigned facts) {
    for (const mix_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if ((rule->role == role || rule->role == ANY_ROLE) && (rule->facts & ~facts) == 0 &&
            (!rule->mixes || has_word(rule->mixes, mix->name)))
            return rule->type;
    }
    return mix->type;
}

ingot_type quant_mix_choose(const quant_mix *mix, quant_role role, unsigned facts) {
    if (ingot_type_describe(mix->type)->block_weights == 1) return mix->type;
    ingot_type type = choose_by_rules(mix, role, facts);
    /* Such a model's value matrices are so small a part of it that more bits cost little. */
    bool is_cheap =
        role == ROLE_VALUE && (facts & LIKE_LLAMA_70B) && !has_word(LOWEST " " LOW, mix->name);
    return is_cheap && (type == INGOT_Q3_K || type == INGOT_Q4_K) ? INGOT_Q5_K : type;
}

static ingot_type with_blocks_of_32(ingot_type type) {
    switch (type) {
    case INGOT_Q1_0:
    case INGOT_Q2_0:
    case INGOT_TQ1_0:
    case INGOT_TQ2_0:
    case INGOT_Q2_K:
    case INGOT_Q3_K: return INGOT_Q4_0;
    case INGOT_Q4_K: return INGOT_Q5_0;
    case INGOT_Q5_K: return INGOT_Q5_1;
    case INGOT_Q6_K: return INGOT_Q8_0;
    default: return INGOT_IQ4_NL;
    }
}

ingot_type quant_type_for_width(ingot_type type, int64_t width) {
    if (width % ingot_type_describe(type)->block_weights == 0) return type;
    return width % 32 == 0 ? with_blocks_of_32(type) : INGOT_F16;
}

bool quant_needs_importance(const quant_mix *mix, ingot_type type) {
    if (type == INGOT_Q2_K) return strcmp(mix->name, "Q2_K_S") == 0;
    return has_word("IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS", ingot_type_describe(type)->name);
}
