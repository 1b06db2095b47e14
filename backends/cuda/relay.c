/* Joining a step's kernels by relays; see kernels/cuda/relay.h. A reader waits for every word that
 * it reads, so each must be one that the maker always writes. */
#include "cuda/products.h"

/* Routed experts may follow their input's maker by a router, a shared expert and its gate. */
enum { MOST_DISPATCHES_APART = 8 };
/* The experts' second product leaves memory to the first for a cycle for so many of its bytes. */
enum { HEAD_START_BYTES = 5000 };

static rotating_arguments *rotating_arguments_of(gpu_dispatch *dispatch) {
    return is_kernel(dispatch, "attend_rotating") ? (rotating_arguments *)dispatch->arguments
                                                  : NULL;
}

/* What a dispatch may write, and where its arguments name a relay if it can send that. */
typedef struct {
    address start;
    size_t bytes;
    address *relay;
} written_bytes;

static written_bytes written_by(gpu_dispatch *dispatch) {
    narrow_arguments *narrow = narrow_arguments_of(dispatch);
    if (narrow) {
        const size_t floats = (size_t)narrow->output.stride * dispatch->groups[2];
        return (written_bytes){narrow->output.result, sizeof(float) * floats, &narrow->relay};
    }
    rotating_arguments *rotating = rotating_arguments_of(dispatch);
    if (rotating && rotating->flash.result) {
        const size_t floats = (size_t)rotating->flash.result_stride * dispatch->work->max_tokens;
        return (written_bytes){rotating->flash.result, sizeof(float) * floats,
                               &rotating->flash.relay};
    }
    const device_buffer *buffer = dispatch->work->values[dispatch->source->out.value].buffer;
    return (written_bytes){gpu_address_of(buffer), buffer->size, NULL};
}

/* The nearest dispatch before `reader` that may write at `place`, or NULL if none is near. Any of
 * the reader's own op may have written scratch memory. */
static gpu_dispatch *maker_of(const gpu_lowering *lowering, gpu_dispatch *reader, address place) {
    const ptrdiff_t earlier = MIN_OF(reader - lowering->dispatches, MOST_DISPATCHES_APART);
    for (ptrdiff_t i = 1; i <= earlier; i++) {
        const written_bytes written = written_by(reader - i);
        if (place - written.start < written.bytes || reader[-i].source == reader->source)
            return reader - i;
    }
    return NULL;
}

/* Points `source` into its maker's relay, if that can have one. */
static bool take_from_relay(gpu_lowering *lowering, gpu_dispatch *maker, address *source) {
    const written_bytes written = maker ? written_by(maker) : (written_bytes){0};
    if (!written.relay || *source - written.start >= written.bytes) return false;
    if (!*written.relay) *written.relay = gpu_take_zeros(lowering, written.bytes);
    *source += *written.relay - written.start;
    return true;
}

/* A residual is read as the input begins to come, and so must be older. That of experts always is.
 */
static void relay_input(gpu_lowering *lowering, gpu_dispatch *reader, narrow_arguments *a) {
    gpu_dispatch *maker = maker_of(lowering, reader, a->input.source);
    const gpu_dispatch *residual_maker = a->output.residual && a->mode == ONE_HEAD
                                             ? maker_of(lowering, reader, a->output.residual)
                                             : NULL;
    a->has_relayed_input = maker && (!residual_maker || residual_maker < maker) &&
                           take_from_relay(lowering, maker, &a->input.source);
}

/* Both products then choose their experts at once. Where both are already waiting for the router,
 * the second's weights would hold up the first's. */
static void relay_logits(gpu_lowering *lowering, gpu_dispatch *reader, narrow_arguments *first) {
    gpu_dispatch *router = maker_of(lowering, reader, first->route.logits);
    if (!take_from_relay(lowering, router, &first->route.logits)) return;
    narrow_arguments *second = narrow_arguments_of(reader + 1);
    second->route.logits = first->route.logits;
    first->has_relayed_logits = second->has_relayed_logits = true;
    relay_input(lowering, reader, first);
    const uint choices = reader->groups[1] * reader->groups[2];
    if (router + 1 == reader && first->groups * choices <= (uint)lowering->device->processors)
        second->delay_cycles = narrow_weight_bytes(first, choices) / HEAD_START_BYTES;
}

static void relay_heads(gpu_lowering *lowering, gpu_dispatch *reader, rotating_arguments *a) {
    rope_store_arguments store = a->store;
    a->flash.has_relayed_input = reader > lowering->dispatches &&
                                 take_from_relay(lowering, reader - 1, &store.q) &&
                                 take_from_relay(lowering, reader - 1, &store.k) &&
                                 take_from_relay(lowering, reader - 1, &store.v);
    if (a->flash.has_relayed_input) a->store = store;
}

void cuda_add_relays(gpu_lowering *lowering) {
    if (!cuda_of(lowering)->is_hopper) return;
    clear_arguments all = {.start = gpu_take_zeros(lowering, 0)};
    for (size_t i = 0; i < lowering->dispatch_count; i++) {
        gpu_dispatch *reader = &lowering->dispatches[i];
        narrow_arguments *narrow = narrow_arguments_of(reader);
        rotating_arguments *rotating = rotating_arguments_of(reader);
        if (narrow)
            (narrow->mode == ONE_CHOICE ? relay_logits : relay_input)(lowering, reader, narrow);
        if (rotating) relay_heads(lowering, reader, rotating);
    }
    all.fours = (gpu_take_zeros(lowering, 0) - all.start) / (4 * sizeof(float));
    if (!all.fours) return;
    EMIT_GROUPS(lowering, clear_relays, CLEAR_THREADS, all,
                MIN_OF(DIVIDE_UP(all.fours, CLEAR_THREADS), (uint)lowering->device->processors));
}
