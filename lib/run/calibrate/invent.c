/* Text that the model writes itself. Feedback hides errors in the directions that a sample leaves
 * quiet, and other kinds of text are loud in them. From openings all over its vocabulary, a model
 * writes the kinds that it was trained on: a token of code leads to more code. */
#include <ctype.h>
#include <math.h>

#include "base/memory.h"
#include "base/text.h"
#include "ingot/sampling.h"
#include "quant/chunk.h"
#include "run/calibrate/sweep.h"

/* A chunk is several passages end to end, since many short ones reach more kinds of text. */
enum { PASSAGE_TOKENS = 64, PASSAGES_AT_ONCE = 32 };

typedef struct {
    int32_t *tokens;
    int length, given; /* the first `given` tokens are not sampled */
} passage;

typedef struct {
    ingot_session *session;
    ingot_sampler *sampler;
    passage passages[PASSAGES_AT_ONCE];
    int count;
} invention;

static bool is_symbols(ingot_text piece) {
    for (size_t i = 0; i < piece.size; i++)
        if (!ispunct((unsigned char)piece.data[i]) && !text_is_space(piece.data[i])) return false;
    return piece.size > 1;
}

/* Steps of the golden ratio spread any number of openings evenly. A vocabulary is nearly all words,
 * so every other opening moves on to a run of symbols, which leads to code, formulas or tables. */
static int32_t opening(int number, int vocabulary, const ingot_tokenizer *tokenizer) {
    const int32_t start = (int32_t)(vocabulary * fmod((number + 1) * 0.6180339887498949, 1));
    const int known = tokenizer && number % 2 ? vocabulary : 0;
    for (int32_t token = start; token < known; token++)
        if (is_symbols(ingot_token_bytes(tokenizer, token))) return token;
    return start;
}

static passage open_passage(int32_t *tokens, int length, int32_t first,
                            const ingot_tokenizer *tokenizer) {
    int given = 0;
    if (tokenizer && ingot_tokenizer_adds_bos(tokenizer) && length > 1)
        tokens[given++] = ingot_tokenizer_bos(tokenizer);
    tokens[given++] = first;
    return (passage){tokens, length, given};
}

/* Feeds each passage its token before `position`, and chooses the one there. */
static bool advance(const invention *job, int position, ingot_error *error) {
    ingot_span spans[PASSAGES_AT_ONCE];
    int count = 0;
    for (int i = 0; i < job->count; i++) {
        if (position < job->passages[i].length)
            spans[count++] = (ingot_span){i, job->passages[i].tokens + position - 1, 1, 1, NULL};
    }
    if (count && !ingot_session_step(job->session, spans, count, error)) return false;
    for (int row = 0; row < count; row++) {
        const passage *text = &job->passages[spans[row].sequence];
        if (position < text->given) continue;
        const float *logits = ingot_session_logits(job->session, row, error);
        if (!logits || !ingot_sample(job->sampler, logits, &text->tokens[position], error))
            return false;
    }
    return true;
}

static bool finish_passages(invention *job, ingot_error *error) {
    for (int position = 1; position < PASSAGE_TOKENS; position++)
        if (!advance(job, position, error)) return false;
    while (job->count) ingot_session_rewind(job->session, --job->count, 0);
    return true;
}

bool ingot_calibrate_invent(const ingot_quantize_plan *plan, const ingot_tokenizer *tokenizer,
                            int32_t *tokens, int count, int length, ingot_error *error) {
    if (!quant_check_weights(plan, error)) return false;
    ingot_model *model = sweep_model(plan, length, true, error);
    if (!model) return false;
    ingot_session_options options = {.capacity = ingot_default_capacity()};
    options.capacity.context = MIN_OF(length, PASSAGE_TOKENS);
    options.capacity.sequences = options.capacity.batch = PASSAGES_AT_ONCE;
    ingot_sampling sampling = ingot_default_sampling();
    sampling.temperature = sampling.top_p = 1;
    sampling.min_p = 0;
    const int vocabulary = model->info.vocabulary;
    invention job = {.session = ingot_session_create(model, &options, error)};
    bool ok = job.session &&
              (job.sampler = ingot_sampler_create(&sampling, vocabulary, NULL, NULL, 0, error));

    const ingot_progress progress = plan->options.progress;
    const int in_chunk = DIVIDE_UP(length, PASSAGE_TOKENS), total = count * in_chunk;
    for (int number = 0; ok && number < total; number++) {
        const int start = number % in_chunk * PASSAGE_TOKENS;
        job.passages[job.count++] =
            open_passage(tokens + (size_t)(number / in_chunk) * length + start,
                         MIN_OF(PASSAGE_TOKENS, length - start),
                         opening(number, vocabulary, tokenizer), tokenizer);
        if (job.count < PASSAGES_AT_ONCE && number + 1 < total) continue;
        ok = finish_passages(&job, error);
        if (progress.function) progress.function(progress.context, number + 1, total);
    }
    ingot_sampler_free(job.sampler);
    ingot_session_free(job.session);
    ingot_model_free(model);
    return ok;
}
