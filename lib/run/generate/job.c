/* One request, from submission to its last token. */
#include <stdlib.h>

#include "base/error.h"
#include "base/memory.h"
#include "run/generate/generator.h"

static void enqueue(generator_job *job) {
    ingot_generator *generator = job->generator;
    job->previous = generator->newest;
    *(job->previous ? &job->previous->next : &generator->oldest) = job;
    generator->newest = job;
    generator->pending++;
}

/* Gives up all that an unfinished job holds. */
static void withdraw(generator_job *job) {
    ingot_generator *generator = job->generator;
    *(job->previous ? &job->previous->next : &generator->oldest) = job->next;
    *(job->next ? &job->next->previous : &generator->newest) = job->previous;
    generator->pending--;
    if (job->slot) {
        job->slot->job = NULL;
        job->slot->anchor_at = 0;
        job->slot = NULL;
    }
    ingot_sampler_free(job->sampler);
    job->sampler = NULL;
}

static void finish(generator_job *job, ingot_finish reason) {
    ingot_completion *completion = &job->completion;
    completion->finish =
        answer_finish(&job->answer, &completion->error) ? reason : INGOT_FINISHED_ERROR;
    completion->breaks_grammar =
        job->request.grammar &&
        (job->answer.phase == ANSWER_STOPPED || !ingot_sampler_is_satisfied(job->sampler));
    withdraw(job);
}

static bool is_at_length(const generator_job *job) {
    const size_t count = job->completion.tokens.count;
    return (job->request.max_tokens >= 0 && count >= (size_t)job->request.max_tokens) ||
           job->request.prompt_count + count >= (size_t)job->generator->context;
}

static bool check_request(const ingot_generator *generator, const ingot_request *request,
                          ingot_error *error) {
    if (!request->prompt_count) return FAIL(error, "the prompt is empty");
    if (request->prompt_count > (size_t)generator->context) {
        return FAIL(error, "the prompt has %zu tokens, but the context holds %d",
                    request->prompt_count, generator->context);
    }
    const int most = generator->picks;
    if (request->wants_logprobs && (request->alternatives < 0 || request->alternatives > most)) {
        return FAIL(error, "log-probabilities list up to %d alternatives", most);
    }
    return true;
}

int ingot_request_picks(const ingot_request *request) {
    const int picks = request->grammar ? INGOT_MAX_PICKS : ingot_sampling_picks(&request->sampling);
    return request->wants_logprobs ? MIN_OF(MAX_OF(picks, request->alternatives), INGOT_MAX_PICKS)
                                   : picks;
}

static bool start(generator_job *job, ingot_error *error) {
    const ingot_generator *generator = job->generator;
    const ingot_request *request = &job->request;
    job->completion.logprobs_per_token = request->wants_logprobs ? 1 + request->alternatives : 0;
    job->answer = (answer_builder){
        .tokenizer = generator->tokenizer, .request = request, .completion = &job->completion};
    job->sampler =
        ingot_sampler_create(&request->sampling, generator->vocabulary, generator->tokenizer,
                             request->prompt, request->prompt_count, error);
    if (!job->sampler || !answer_start(&job->answer, error)) return false;
    return !request->grammar || job->answer.phase == ANSWER_REASONING ||
           ingot_sampler_constrain(job->sampler, request->grammar, error);
}

const ingot_completion *ingot_generator_submit(ingot_generator *generator,
                                               const ingot_request *request, ingot_error *error) {
    if (!check_request(generator, request, error)) return NULL;
    generator_job *job = memory_new(1, sizeof *job, error);
    if (!job) return NULL;
    job->generator = generator;
    job->request = *request;
    enqueue(job);
    if (!start(job, error)) {
        ingot_completion_free(&job->completion);
        return NULL;
    }
    if (is_at_length(job)) finish(job, INGOT_FINISHED_LENGTH);
    return &job->completion;
}

void ingot_completion_free(const ingot_completion *completion) {
    if (!completion) return;
    generator_job *job = (generator_job *)completion;
    if (completion->finish == INGOT_UNFINISHED) withdraw(job);
    ingot_tokens_free(&job->completion.tokens);
    ingot_bytes_free(&job->completion.text);
    ingot_bytes_free(&job->completion.reasoning);
    free(job->completion.logprobs);
    free(job);
}

typedef struct {
    ingot_picks picks;
    const float *logits; /* NULL where the picks settled the choice */
    int32_t token;
} choice;

static bool add_logprobs(generator_job *job, const choice *made, ingot_error *error) {
    ingot_completion *completion = &job->completion;
    const size_t width = (size_t)completion->logprobs_per_token;
    const size_t used = completion->tokens.count * width;
    if (!memory_reserve(&completion->logprobs, &job->logprob_capacity, used + width,
                        sizeof *completion->logprobs, error)) {
        return false;
    }
    const ingot_picks *picks = &made->picks;
    ingot_logprob *entries = completion->logprobs + used;
    float logit = made->logits ? made->logits[made->token] : 0;
    for (int i = 0; i < picks->count; i++) {
        if (picks->ids[i] == made->token) logit = picks->logits[i];
        if (i >= job->request.alternatives) continue;
        entries[1 + i] = (ingot_logprob){picks->ids[i], picks->logits[i] - picks->log_sum};
    }
    entries[0] = (ingot_logprob){made->token, logit - picks->log_sum};
    return true;
}

static ingot_finish add_token(generator_job *job, const choice *made) {
    const ingot_tokenizer *tokenizer = job->generator->tokenizer;
    if (tokenizer && ingot_token_ends_generation(tokenizer, made->token)) {
        return INGOT_FINISHED_STOP;
    }
    ingot_error *error = &job->completion.error;
    const bool was_reasoning = job->answer.phase == ANSWER_REASONING;
    if ((job->request.wants_logprobs && !add_logprobs(job, made, error)) ||
        !ingot_tokens_append(&job->completion.tokens, &made->token, 1, error) ||
        !ingot_tokens_append(&job->slot->tokens, &made->token, 1, error) ||
        !answer_extend(&job->answer, error)) {
        return INGOT_FINISHED_ERROR;
    }
    if (job->request.grammar && was_reasoning && job->answer.phase != ANSWER_REASONING &&
        !ingot_sampler_constrain(job->sampler, job->request.grammar, error)) {
        return INGOT_FINISHED_ERROR;
    }
    if (job->answer.phase == ANSWER_STOPPED) return INGOT_FINISHED_STOP;
    return is_at_length(job) ? INGOT_FINISHED_LENGTH : INGOT_UNFINISHED;
}

static void count_sample(generator_job *job) {
    ingot_completion *completion = &job->completion;
    const double elapsed = job->generator->now - job->placed_at;
    if (!completion->sampled_tokens++) completion->prompt_seconds = elapsed;
    completion->generation_seconds = elapsed - completion->prompt_seconds;
}

bool job_advance(generator_job *job, int row, ingot_error *error) {
    ingot_session *session = job->generator->session;
    choice made = {0};
    if (!ingot_session_picks(session, row, &made.picks, error)) return false;
    bool ok = ingot_sample_picks(job->sampler, &made.picks, &made.token, &job->completion.error);
    if (ok && made.token < 0) {
        made.logits = ingot_session_logits(session, row, error);
        if (!made.logits) return false;
        ok = ingot_sample(job->sampler, made.logits, &made.token, &job->completion.error);
    }
    count_sample(job);
    const ingot_finish reason = ok ? add_token(job, &made) : INGOT_FINISHED_ERROR;
    if (reason != INGOT_UNFINISHED) finish(job, reason);
    return true;
}
