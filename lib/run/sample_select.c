/* Finding the tokens worth looking at, without sorting the vocabulary. */
#include <math.h>
#include <stdlib.h>

#include "run/sample.h"

bool sample_is_better(sample_candidate a, sample_candidate b) {
    return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
}

static int compare_candidates(const void *first, const void *second) {
    const sample_candidate *a = first, *b = second;
    return (int)sample_is_better(*b, *a) - (int)sample_is_better(*a, *b);
}

void sample_sort(sample_set *set) {
    sample_candidate *items = set->items;
    if (set->count > INGOT_MAX_PICKS) {
        qsort(items, set->count, sizeof *items, compare_candidates);
        return;
    }
    /* Picks arrive in order or nearly so, and then insertion takes one pass. */
    for (size_t i = 1; i < set->count; i++) {
        const sample_candidate item = items[i];
        size_t at = i;
        for (; at && sample_is_better(item, items[at - 1]); at--) items[at] = items[at - 1];
        items[at] = item;
    }
}

/* Puts `item` at the root of a heap whose root is its worst entry, and lets it sink into place. */
static void replace_worst(sample_candidate *heap, size_t count, sample_candidate item) {
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count && sample_is_better(heap[child], heap[child + 1])) child++;
        if (!sample_is_better(item, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

void sample_select_best(const float *row, int vocabulary, size_t count, sample_set *set) {
    sample_candidate *heap = set->items;
    for (size_t i = 0; i < count; i++) heap[i] = (sample_candidate){-1, -INFINITY, 0};
    float worst = -INFINITY;
    for (int32_t id = 0; id < vocabulary; id++) {
        if (!(row[id] > worst)) continue;
        replace_worst(heap, count, (sample_candidate){id, row[id], 0});
        worst = heap[0].logit;
    }
    *set = (sample_set){.items = heap, .count = count};
    sample_sort(set);
    while (set->count && heap[set->count - 1].id < 0) set->count--;
}

/* The gap below the best logit past which top-p or min-p is sure to drop a token. Tokens under
 * (1 - p) / vocabulary of the best one's probability weigh less than 1 - p all together, so the
 * nucleus is complete without them. Typical sampling may keep any token. */
static double hopeless_gap(const ingot_sampling *settings, int vocabulary) {
    if (settings->mirostat || settings->typical_p < 1) return INFINITY;
    const double ratio = fmax(settings->min_p, (1.0 - settings->top_p) / vocabulary);
    return ratio > 0 ? fmax(-log(ratio), 0) : INFINITY;
}

void sample_select_plausible(const float *row, int vocabulary, const ingot_sampling *settings,
                             sample_set *set) {
    float best = -INFINITY;
    for (int32_t id = 0; id < vocabulary; id++) best = row[id] > best ? row[id] : best;
    const double least = best - hopeless_gap(settings, vocabulary);
    *set = (sample_set){.items = set->items};
    for (int32_t id = 0; id < vocabulary; id++) {
        if (!(row[id] > -INFINITY)) continue;
        if (row[id] >= least) {
            set->items[set->count++] = (sample_candidate){id, row[id], 0};
        } else if (settings->top_p < 1) {
            set->unlisted_mass += expf(row[id] - best);
        }
    }
}
