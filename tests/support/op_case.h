/* A test case for ops is a line of words, such as "matmul type=Q4_K columns=256 rows=77 rms".
 * The first word names a builder, which reads the others and adds seeded ops to a graph. */
#ifndef INGOT_TESTS_OP_CASE_H
#define INGOT_TESTS_OP_CASE_H

#include "graph/graph.h"
#include "run/devices.h"

/* The token ids of a case. Inputs are rows of tables, so every device starts from equal bits. */
enum { CASE_VOCABULARY = 61, CASE_MAX_WORDS = 24 };

typedef struct {
    graph *g;
    const char *line;
    bool is_word_read[CASE_MAX_WORDS];
    uint32_t random;
    bool is_gpu; /* the device may round operands of F32 products to F16 */
    /* The inputs' first column, or 0. If it is not finite, no row of results may be. If only its
     * square is not, the results may instead be right. */
    float first;
    /* Set by builders: the error allowed, as a share of `magnitude`, or of the results' RMS. */
    double tolerance, magnitude;
    ingot_type key_type, value_type;
    int picks;
} op_case;

bool case_has(op_case *test, const char *word);
int case_number(op_case *test, const char *key, int otherwise);
/* What follows "key=", up to the line's end. */
const char *case_text(op_case *test, const char *key, const char *otherwise);
ingot_type case_type(op_case *test, const char *key, ingot_type otherwise);
/* Fails the graph on a word that nothing has read. */
void case_check_words(op_case *test);

/* Of mean 0 and deviation 1. */
float case_random(op_case *test);
const weight *case_vector(op_case *test, int columns, int rows, float mean, float deviation);
/* Random blocks, sized so that a product keeps the input's magnitude. */
const weight *case_matrix(op_case *test, ingot_type type, int columns, int rows, int count);

/* Random rows. "offset" puts them inside a wider value, and "selected" makes them output rows.
 * "first=" sets their first column, as strtof reads it. */
operand case_input(op_case *test, int width, float deviation);
/* The floats behind the latest input: CASE_VOCABULARY rows of the whole value's width. */
float *case_input_table(op_case *test);

/* Adds the ops that the line asks for, and returns their result. */
operand case_build(op_case *test);

/* Runs a line on `ref` and on the last of `target`. On failure, `error` says where they differ.
 * `is_broken` is set where the device itself failed, and may not work again in this process. */
bool case_run(const char *line, const device_set *target, bool *is_broken, ingot_error *error);

#endif
