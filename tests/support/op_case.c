/* A case's words, and its seeded weights and inputs. */
#include "op_case.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static const char *next_word(const char *word) {
    word += strcspn(word, " ");
    return word + strspn(word, " ");
}

/* Returns the end of the first word that is `name` followed by one of `endings`, or NULL. */
static const char *find_word(op_case *test, const char *name, const char *endings) {
    const size_t size = strlen(name);
    const char *word = test->line;
    for (int i = 0; *word && i < CASE_MAX_WORDS; i++, word = next_word(word)) {
        if (strncmp(word, name, size) || !strchr(endings, word[size] ? word[size] : ' ')) continue;
        test->is_word_read[i] = true;
        return word + size;
    }
    return NULL;
}

bool case_has(op_case *test, const char *word) { return find_word(test, word, " ") != NULL; }

const char *case_text(op_case *test, const char *key, const char *otherwise) {
    const char *end = find_word(test, key, "=");
    return end ? end + 1 : otherwise;
}

int case_number(op_case *test, const char *key, int otherwise) {
    const char *text = case_text(test, key, NULL);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

ingot_type case_type(op_case *test, const char *key, ingot_type otherwise) {
    const char *text = case_text(test, key, NULL);
    if (!text) return otherwise;
    char name[16];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(text, " "), text);
    if (!ingot_type_find(name, &otherwise)) GRAPH_FAIL(test->g, "no type is named %s", name);
    return otherwise;
}

void case_check_words(op_case *test) {
    const char *word = test->line;
    for (int i = 0; *word; i++, word = next_word(word)) {
        if (i < CASE_MAX_WORDS && test->is_word_read[i]) continue;
        GRAPH_FAIL(test->g, "the word %.*s means nothing here", (int)strcspn(word, " "), word);
    }
}

static uint32_t random_bits(op_case *test) {
    uint32_t x = test->random += 0x9e3779b9U;
    x = (x ^ x >> 16) * 0x85ebca6bU;
    x = (x ^ x >> 13) * 0xc2b2ae35U;
    return x ^ x >> 16;
}

float case_random(op_case *test) {
    const uint32_t bits = random_bits(test);
    const uint32_t sum = (bits & 1023) + (bits >> 10 & 1023) + (bits >> 20 & 1023);
    return ((float)sum - 1534.5F + (float)(random_bits(test) >> 8) * 0x1p-24F) / 512;
}

static float *random_floats(op_case *test, size_t count, float mean, float deviation) {
    float *floats = graph_allocate(test->g, count, sizeof *floats);
    for (size_t i = 0; floats && i < count; i++) floats[i] = mean + deviation * case_random(test);
    return floats;
}

const weight *case_vector(op_case *test, int columns, int rows, float mean, float deviation) {
    const float *floats = random_floats(test, (size_t)columns * rows, mean, deviation);
    return graph_vector(test->g, "vector", floats, columns, rows);
}

/* Random bytes reach codes that an encoder seldom makes. Those of a sensible size are kept. */
static void random_block(op_case *test, ingot_type type, float deviation, uint8_t *block) {
    const ingot_type_info *info = ingot_type_describe(type);
    double size;
    do {
        for (int i = 0; i < info->block_bytes; i++) block[i] = (uint8_t)random_bits(test);
        for (int i = 0; type == INGOT_NVFP4 && i < 4; i++) block[i] &= 15; /* its four scales */
        float weights[256];
        ingot_dequantize(type, block, weights, info->block_weights);
        size = 0;
        for (int i = 0; i < info->block_weights; i++) size += (double)weights[i] * weights[i];
        size = sqrt(size / info->block_weights) / deviation;
    } while (!(size > 0.4 && size < 1.7));
}

const weight *case_matrix(op_case *test, ingot_type type, int columns, int rows, int count) {
    enum { KINDS = 128, LARGEST_BLOCK = 256 };
    const ingot_type_info *info = ingot_type_describe(type);
    if (!info->can_decode || columns < 1 || columns % info->block_weights) {
        GRAPH_FAIL(test->g, "%s cannot hold rows of %d", info->name, columns);
    }
    const size_t size = ingot_type_bytes(type, (size_t)columns * rows * count);
    uint8_t *data = graph_allocate(test->g, size, 1), kinds[KINDS][LARGEST_BLOCK];
    for (int i = 0; data && i < KINDS; i++) {
        random_block(test, type, 1 / sqrtf((float)columns), kinds[i]);
    }
    for (size_t at = 0; data && at < size; at += info->block_bytes) {
        memcpy(data + at, kinds[random_bits(test) % KINDS], info->block_bytes);
    }
    return graph_weight(
        test->g, (weight){"matrix", WEIGHT_MATRIX, type, columns, rows, count, .data = data});
}

operand case_input(op_case *test, int width, float deviation) {
    const int offset = case_number(test, "offset", 0), whole = width + 2 * offset;
    float *floats = random_floats(test, (size_t)whole * CASE_VOCABULARY, 0, deviation);
    const char *first = case_text(test, "first", NULL);
    test->first = first ? strtof(first, NULL) : 0;
    for (size_t i = 0; first && floats && i < CASE_VOCABULARY; i++)
        floats[i * whole + offset] = test->first;
    const weight *table =
        graph_weight(test->g, (weight){"input", WEIGHT_TABLE, INGOT_F32, whole, CASE_VOCABULARY, 1,
                                       .data = (const uint8_t *)floats});
    operand rows = graph_add(test->g, (op){OP_EMBED, .embed = {table, .scale = 1}});
    if (case_has(test, "selected")) rows = graph_add(test->g, (op){OP_SELECT, .select = {rows}});
    return operand_columns(rows, offset, width);
}

float *case_input_table(op_case *test) {
    if (test->g->failed) return NULL;
    const op *node = &test->g->ops[test->g->op_count - 1];
    return (float *)(node->kind == OP_SELECT ? node - 1 : node)->embed.table->data;
}
