/* A row is a float scale, a float minimum, and a 16-bit code for each token, padded to an even
 * count. A token's log-probability is scale × code + minimum. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "ingot/divergence.h"

static const char MAGIC[8] = {'_', 'l', 'o', 'g', 'i', 't', 's', '_'};

/* Codes span at most this many nats below the top. */
static const float RANGE = 16;

enum { ROW_HEAD_SIZE = 2 * sizeof(float), MAX_CONTEXT = 1 << 24, MAX_VOCABULARY = 1 << 24 };

_Static_assert(sizeof MAGIC + sizeof(ingot_logits_header) == INGOT_LOGITS_HEADER_SIZE,
               "no padding");

void ingot_logits_header_write(const ingot_logits_header *header,
                               uint8_t bytes[INGOT_LOGITS_HEADER_SIZE]) {
    memcpy(bytes, MAGIC, sizeof MAGIC);
    memcpy(bytes + sizeof MAGIC, header, sizeof *header);
}

bool ingot_logits_header_read(ingot_text start, uint64_t file_size, ingot_logits_header *header,
                              ingot_error *error) {
    if (start.size < INGOT_LOGITS_HEADER_SIZE || memcmp(start.data, MAGIC, sizeof MAGIC)) {
        return FAIL(error, "not a logits file; for a GGUF model, use --base");
    }
    memcpy(header, start.data + sizeof MAGIC, sizeof *header);
    if (header->context < 3 || header->context > MAX_CONTEXT || header->vocabulary < 1 ||
        header->vocabulary > MAX_VOCABULARY || header->chunks < 1 ||
        header->chunks > INT32_MAX / header->context) {
        return FAIL(error, "a damaged header: %d chunks of %d tokens, with a vocabulary of %d",
                    header->chunks, header->context, header->vocabulary);
    }
    uint64_t expected = ingot_logits_row_offset(header, ingot_logits_row_count(header));
    if (file_size != expected) {
        return FAIL(error, "%s: it has %llu bytes, and its header implies %llu",
                    file_size < expected ? "the file is cut off" : "the file is too long",
                    (unsigned long long)file_size, (unsigned long long)expected);
    }
    return true;
}

size_t ingot_logits_row_size(const ingot_logits_header *header) {
    return ROW_HEAD_SIZE + ROUND_UP((size_t)header->vocabulary, 2) * sizeof(uint16_t);
}

uint64_t ingot_logits_row_count(const ingot_logits_header *header) {
    return (uint64_t)header->chunks * (uint64_t)(header->context - 1 - header->context / 2);
}

uint64_t ingot_logits_row_offset(const ingot_logits_header *header, uint64_t row) {
    uint64_t ids = (uint64_t)header->chunks * (uint64_t)header->context;
    return INGOT_LOGITS_HEADER_SIZE + ids * sizeof(int32_t) + row * ingot_logits_row_size(header);
}

void ingot_logits_row_write(const ingot_distribution *distribution, uint8_t *row) {
    const float *logits = distribution->logits;
    float high = logits[distribution->top], low = high;
    for (int i = 0; i < distribution->count; i++) low = MIN_OF(logits[i], low);
    low = MAX_OF(low, high - RANGE);
    const float head[] = {(high - low) / UINT16_MAX, (float)(low - distribution->log_sum)};
    memcpy(row, head, sizeof head);

    float inverse = isnormal(head[0]) ? 1 / head[0] : 0;
    for (int i = 0; i < ROUND_UP(distribution->count, 2); i++) {
        float above = i < distribution->count ? MAX_OF(logits[i] - low, 0) : 0;
        uint16_t code = (uint16_t)(above * inverse + 0.5f);
        memcpy(row + ROW_HEAD_SIZE + i * sizeof code, &code, sizeof code);
    }
}

bool ingot_logits_row_read(const uint8_t *row, int count, float *logits,
                           ingot_distribution *distribution, ingot_error *error) {
    float head[2];
    memcpy(head, row, sizeof head);
    int32_t top = 0;
    for (int i = 0; i < count; i++) {
        uint16_t code;
        memcpy(&code, row + ROW_HEAD_SIZE + i * sizeof code, sizeof code);
        logits[i] = head[0] * (float)code + head[1];
    }
    for (int i = 1; i < count; i++) {
        if (logits[i] > logits[top]) top = i;
    }
    /* The likeliest token has a probability from 1 / count to 1, so a zeroed row fails too. */
    bool is_sound = head[0] >= 0 && head[0] < 1 && (head[1] < 0 || count == 1) &&
                    head[1] > -4 * RANGE && logits[top] < 0.01f &&
                    logits[top] > -logf((float)count) - 0.01f;
    if (!is_sound) return FAIL(error, "a row does not hold log-probabilities; the file is damaged");
    *distribution = (ingot_distribution){logits, count, top, 0, -RANGE};
    return true;
}
