/* Growing, rewinding and forking sequences. */
#include "base/memory.h"
#include "run/session.h"

bool session_check_sequence(const ingot_session *session, int sequence, ingot_error *error) {
    const int count = session->options.capacity.sequences;
    return (sequence >= 0 && sequence < count) ||
           FAIL(error, "no sequence %d: the session has %d", sequence, count);
}

int ingot_session_length(const ingot_session *session, int sequence) {
    return session->lengths[sequence];
}

int session_first_page(const ingot_session *session, page_pool pool, int length) {
    return pool == POOL_WINDOW ? MAX_OF(length - session->window + 1, 0) / PAGE_TOKENS : 0;
}

static bool copy_page(ingot_session *session, page_pool pool, int32_t to, int32_t from,
                      ingot_error *error) {
    const graph *g = &session->model->graph;
    for (size_t i = 0; i < g->cache_count; i++) {
        const cache_binding *cache = &session->caches[i];
        device *owner = session_device(session, g->caches[i].device);
        const size_t size = cache->page_bytes;
        if (cache->pool == pool &&
            !owner->backend->copy(owner, cache->buffer, size * to, size * from, size, error)) {
            return false;
        }
    }
    return true;
}

/* Window pages go only now, not after the step that passed them, so that a step can be undone. */
bool session_make_room(ingot_session *session, int sequence, int count, ingot_error *error) {
    const int length = session->lengths[sequence], last = length / PAGE_TOKENS;
    for (page_pool pool = 0; pool < POOL_COUNT; pool++) {
        page_set *set = &session->pages[pool];
        if (!set->page_count) continue;
        pages_keep(set, sequence, session_first_page(session, pool, length),
                   DIVIDE_UP(length, PAGE_TOKENS));
        const int32_t shared = length % PAGE_TOKENS ? pages_unshare(set, sequence, last) : -1;
        if (shared >= 0 &&
            !copy_page(session, pool, pages_table(set, sequence)[last], shared, error)) {
            return false;
        }
        pages_extend(set, sequence, DIVIDE_UP(length + count, PAGE_TOKENS));
    }
    return true;
}

int ingot_session_reach(const ingot_session *session, int sequence, int length) {
    if (length >= session->lengths[sequence]) return session->lengths[sequence];
    const int first_held = session->pages[POOL_WINDOW].ranges[sequence].first;
    const bool is_gone = length < 0 || session->model->info.is_recurrent ||
                         session_first_page(session, POOL_WINDOW, length) < first_held;
    return is_gone ? 0 : length;
}

int ingot_session_rewind(ingot_session *session, int sequence, int length) {
    length = ingot_session_reach(session, sequence, length);
    if (length && length == session->lengths[sequence]) return length;
    for (page_pool pool = 0; pool < POOL_COUNT; pool++) {
        page_set *set = &session->pages[pool];
        pages_keep(set, sequence, length ? set->ranges[sequence].first : 0,
                   DIVIDE_UP(length, PAGE_TOKENS));
    }
    return session->lengths[sequence] = length;
}

bool ingot_session_fork(ingot_session *session, int from, int to, ingot_error *error) {
    if (!session_check_sequence(session, from, error) ||
        !session_check_sequence(session, to, error)) {
        return false;
    }
    if (from == to) return true;
    ingot_session_rewind(session, to, 0);
    const graph *g = &session->model->graph;
    for (size_t i = 0; session->lengths[from] && i < g->state_count; i++) {
        device *owner = session_device(session, g->states[i].device);
        const size_t size = sizeof(float) * g->states[i].floats;
        if (!owner->backend->copy(owner, session->states[i].buffer, size * to, size * from, size,
                                  error)) {
            return false;
        }
    }
    for (page_pool pool = 0; pool < POOL_COUNT; pool++)
        pages_share(&session->pages[pool], from, to);
    session->lengths[to] = session->lengths[from];
    return true;
}
