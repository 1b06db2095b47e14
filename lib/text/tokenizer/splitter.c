#include "text/tokenizer/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/error.h"
#include "base/memory.h"

struct splitter {
    pcre2_code *stages[PRETOKENIZER_MAX_PATTERNS + 1]; /* ended by NULL */
    pcre2_match_context *limits;
};

typedef struct {
    const splitter *splitter;
    const char *text;
    const char *subject; /* what the patterns see: as long as `text`, and valid UTF-8 */
    pcre2_match_data *match;
    bool (*take)(void *context, ingot_text word);
    void *context;
    ingot_error *error;
} splitting;

static bool fail_with_code(int code, ingot_error *error) {
    PCRE2_UCHAR cause[256];
    pcre2_get_error_message(code, cause, sizeof cause);
    return FAIL(error, "pre-tokenizer pattern: %s", cause);
}

static bool compile(splitter *self, const pretokenizer *rules, ingot_error *error) {
    self->limits = pcre2_match_context_create(NULL);
    if (!self->limits) return fail_with_code(PCRE2_ERROR_NOMEMORY, error);
    /* The patterns are linear, but one long word can pass the default limit on steps. */
    pcre2_set_match_limit(self->limits, UINT32_MAX);
    for (int i = 0; rules->patterns[i]; i++) {
        int code;
        PCRE2_SIZE offset;
        self->stages[i] = pcre2_compile(
            (PCRE2_SPTR)pretokenizer_linear_form(rules->patterns[i]), PCRE2_ZERO_TERMINATED,
            PCRE2_UTF | PCRE2_UCP | PCRE2_DOLLAR_ENDONLY, &code, &offset, NULL);
        if (!self->stages[i]) return fail_with_code(code, error);
        /* Where this fails, PCRE2 interprets the pattern. */
        pcre2_jit_compile(self->stages[i], PCRE2_JIT_COMPLETE);
    }
    return true;
}

splitter *splitter_create(const pretokenizer *rules, ingot_error *error) {
    splitter *self = memory_new(1, sizeof *self, error);
    if (self && compile(self, rules, error)) return self;
    splitter_free(self);
    return NULL;
}

void splitter_free(splitter *self) {
    if (!self) return;
    for (int i = 0; self->stages[i]; i++) pcre2_code_free(self->stages[i]);
    pcre2_match_context_free(self->limits);
    free(self);
}

/* Leaves `copy` empty if the patterns can read the text itself. Otherwise it is the text with
 * stand-ins of equal size for broken bytes and for U+180E, which only PCRE2 takes for a space. */
static bool make_readable(ingot_text text, ingot_bytes *copy, ingot_error *error) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    for (size_t at = 0; at < text.size;) {
        if (bytes[at] < 0x80) {
            at++;
            continue;
        }
        int32_t code;
        utf8proc_ssize_t size =
            utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(text.size - at), &code);
        if (size < 0 || code == 0x180E) {
            if (!copy->size && !ingot_bytes_append(copy, text.data, text.size, error)) return false;
            size = utf8proc_encode_char(size < 0 ? 0x1A : 0x200B, (uint8_t *)copy->data + at);
        }
        at += (size_t)size;
    }
    return true;
}

static bool split(const splitting *job, int stage, size_t start, size_t end) {
    if (start == end) return true;
    const pcre2_code *pattern = job->splitter->stages[stage];
    if (!pattern) return job->take(job->context, (ingot_text){job->text + start, end - start});

    const PCRE2_SIZE *found = pcre2_get_ovector_pointer(job->match);
    for (size_t at = start; at < end;) {
        int code = pcre2_match(pattern, (PCRE2_SPTR)job->subject + at, end - at, 0,
                               PCRE2_NO_UTF_CHECK, job->match, job->splitter->limits);
        if (code == PCRE2_ERROR_NOMATCH) return split(job, stage + 1, at, end);
        if (code < 0) return fail_with_code(code, job->error);
        size_t match_start = at + found[0], match_end = at + found[1];
        if (!split(job, stage + 1, at, match_start)) return false;
        if (!split(job, stage + 1, match_start, match_end)) return false;
        at = match_end;
    }
    return true;
}

bool splitter_run(const splitter *self, ingot_text text,
                  bool (*take)(void *context, ingot_text word), void *context, ingot_error *error) {
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    if (!match) return fail_with_code(PCRE2_ERROR_NOMEMORY, error);
    ingot_bytes copy = {0};
    bool ok = make_readable(text, &copy, error);
    splitting job = {self,    text.data, copy.size ? copy.data : text.data, match, take,
                     context, error};
    ok = ok && split(&job, 0, 0, text.size);
    ingot_bytes_free(&copy);
    pcre2_match_data_free(match);
    return ok;
}
