/* Choosing experts. */
#include "ref/ref.h"

/* Marks and returns the best entry not yet taken, of which there is at least one. */
static int take_best(const float *worth, bool *taken, int count) {
    int best = 0;
    while (taken[best]) best++;
    for (int i = best + 1; i < count; i++) {
        if (!taken[i] && worth[i] > worth[best]) best = i;
    }
    taken[best] = true;
    return best;
}

static void exclude_groups(const route_op *route, const float *worth, bool *taken) {
    const int size = route->logits.width / route->groups;
    float group_worth[OP_MAX_EXPERTS] = {0};
    bool counted[OP_MAX_EXPERTS] = {0}, kept[OP_MAX_EXPERTS] = {0};
    for (int group = 0; group < route->groups; group++) {
        const float *members = worth + group * size;
        for (int i = 0; i < route->group_top; i++) {
            group_worth[group] += members[take_best(members, counted + group * size, size)];
        }
    }
    for (int i = 0; i < route->groups_used; i++) take_best(group_worth, kept, route->groups);
    for (int i = 0; i < route->logits.width; i++) taken[i] = !kept[i / size];
}

void ref_route_row(const route_op *route, const float *logits, float *out) {
    const int experts = route->logits.width;
    float scores[OP_MAX_EXPERTS] = {0}, worth[OP_MAX_EXPERTS] = {0}, top = -INFINITY, total = 0;
    for (int i = 0; i < experts; i++) top = fmaxf(top, logits[i]);
    for (int i = 0; i < experts; i++) {
        scores[i] = route->sigmoid ? ref_sigmoid(logits[i]) : expf(logits[i] - top);
        total += scores[i];
    }
    for (int i = 0; i < experts; i++) {
        if (!route->sigmoid) scores[i] /= total;
        worth[i] = scores[i] + (route->bias ? ref_floats(route->bias)[i] : 0);
    }

    bool taken[OP_MAX_EXPERTS] = {0};
    if (route->groups) exclude_groups(route, worth, taken);
    float *shares = out + route->used, chosen_total = 1e-20F;
    for (int rank = 0; rank < route->used; rank++) {
        const int expert = take_best(worth, taken, experts);
        out[rank] = (float)expert;
        shares[rank] = scores[expert];
        chosen_total += scores[expert];
    }
    for (int rank = 0; rank < route->used; rank++) {
        if (route->normalise) shares[rank] /= chosen_total;
        shares[rank] *= route->scale;
    }
}

void ref_route(const ref_context *context, const op *node) {
    for (int row = 0; row < context->rows; row++) {
        ref_route_row(&node->route, ref_row(context, node->route.logits, row),
                      ref_row(context, node->out, row));
    }
}
