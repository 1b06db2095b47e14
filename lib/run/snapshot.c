/* A sequence as bytes: a header, each cache's pages that are still needed, and each state. */
#include <string.h>

#include "base/memory.h"
#include "run/session.h"

typedef struct {
    uint32_t version;
    int32_t length;
} snapshot_header;

static size_t snapshot_bytes(const ingot_session *session, int length) {
    const graph *g = &session->model->graph;
    size_t size = sizeof(snapshot_header);
    for (size_t i = 0; i < g->cache_count; i++) {
        const cache_binding *cache = &session->caches[i];
        const int first = session_first_page(session, cache->pool, length);
        size += cache->page_bytes * (DIVIDE_UP(length, PAGE_TOKENS) - first);
    }
    for (size_t i = 0; length && i < g->state_count; i++)
        size += sizeof(float) * g->states[i].floats;
    return size;
}

typedef struct {
    char *next;
    bool is_saving;
} cursor;

static bool move_item(device *owner, device_buffer *buffer, size_t index, size_t size, cursor *at,
                      ingot_error *error) {
    char *bytes = at->next;
    at->next += size;
    return at->is_saving ? owner->backend->read(owner, buffer, index * size, bytes, size, error)
                         : owner->backend->write(owner, buffer, index * size, bytes, size, error);
}

static bool move_sequence(ingot_session *session, int sequence, cursor at, ingot_error *error) {
    const graph *g = &session->model->graph;
    const int length = session->lengths[sequence];
    bool ok = true;
    for (size_t i = 0; i < g->cache_count; i++) {
        const cache_binding *cache = &session->caches[i];
        const int32_t *table = pages_table(&session->pages[cache->pool], sequence);
        int entry = session_first_page(session, cache->pool, length);
        for (; ok && entry < DIVIDE_UP(length, PAGE_TOKENS); entry++) {
            ok = move_item(session_device(session, g->caches[i].device), cache->buffer,
                           table[entry], cache->page_bytes, &at, error);
        }
    }
    for (size_t i = 0; ok && length && i < g->state_count; i++) {
        ok = move_item(session_device(session, g->states[i].device), session->states[i].buffer,
                       sequence, sizeof(float) * g->states[i].floats, &at, error);
    }
    return ok;
}

bool ingot_session_save(ingot_session *session, int sequence, ingot_bytes *state,
                        ingot_error *error) {
    if (!session_check_sequence(session, sequence, error)) return false;
    const snapshot_header header = {INGOT_STATE_VERSION, session->lengths[sequence]};
    const size_t end = state->size + snapshot_bytes(session, header.length);
    if (!memory_reserve(&state->data, &state->capacity, end + 1, 1, error)) return false;
    char *start = state->data + state->size;
    memcpy(start, &header, sizeof header);
    if (!move_sequence(session, sequence, (cursor){start + sizeof header, true}, error))
        return false;
    state->size = end;
    state->data[end] = '\0';
    return true;
}

bool ingot_session_restore(ingot_session *session, int sequence, ingot_text state,
                           ingot_error *error) {
    if (!session_check_sequence(session, sequence, error)) return false;
    ingot_session_rewind(session, sequence, 0);
    snapshot_header header = {0};
    if (state.size >= sizeof header) memcpy(&header, state.data, sizeof header);
    if (header.version != INGOT_STATE_VERSION || header.length < 0 ||
        header.length > session->options.capacity.context ||
        state.size != snapshot_bytes(session, header.length)) {
        return FAIL(error, "the saved sequence does not suit this model, context or cache type");
    }
    for (page_pool pool = 0; pool < POOL_COUNT; pool++) {
        page_set *set = &session->pages[pool];
        if (!set->page_count) continue;
        pages_keep(set, sequence, session_first_page(session, pool, header.length), 0);
        pages_extend(set, sequence, DIVIDE_UP(header.length, PAGE_TOKENS));
    }
    session->lengths[sequence] = header.length;
    if (move_sequence(session, sequence, (cursor){(char *)state.data + sizeof header, false},
                      error)) {
        return true;
    }
    ingot_session_rewind(session, sequence, 0);
    return false;
}
