/* What every part of the interface shares.
 *
 * The library never prints or exits. A call that can fail takes an ingot_error last, and returns
 * false or NULL after filling it. Every *_free and *_close function accepts NULL. */
#ifndef INGOT_BASE_H
#define INGOT_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INGOT_VERSION "0.1.0"

typedef struct {
    char message[1024]; /* one line with no final stop; may quote bytes from the input */
} ingot_error;

/* Borrowed bytes. They may hold NUL and need not end with one. */
typedef struct {
    const char *data;
    size_t size;
} ingot_text;

/* Owned, growing bytes. Start from {0}. After any append, a NUL follows the last byte. */
typedef struct {
    char *data;
    size_t size, capacity;
} ingot_bytes;

/* Owned, growing token ids. Start from {0}. */
typedef struct {
    int32_t *ids;
    size_t count, capacity;
} ingot_tokens;

/* Receives what the user should hear although the call goes on. A NULL function drops it. */
typedef struct {
    void (*function)(void *context, const char *message);
    void *context;
} ingot_warnings;

/* Receives the progress of a long call, in units of the caller's choice. */
typedef struct {
    void (*function)(void *context, uint64_t done, uint64_t total);
    void *context;
} ingot_progress;

ingot_text ingot_text_of(const char *string);
bool ingot_text_is(ingot_text text, const char *string);

bool ingot_bytes_append(ingot_bytes *bytes, const void *data, size_t size, ingot_error *error);
void ingot_bytes_free(ingot_bytes *bytes);

bool ingot_tokens_append(ingot_tokens *tokens, const int32_t *ids, size_t count,
                         ingot_error *error);
void ingot_tokens_free(ingot_tokens *tokens);

#endif
