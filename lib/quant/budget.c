/* A knapsack by dynamic programming. Totals are exact, and of those that fall in one narrow bin
 * only the least harmful is kept. */
#include "quant/budget.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

enum { BINS = 1 << 15 };

typedef struct {
    uint64_t extra; /* bytes above the first choices */
    double harm;    /* infinite for a bin not reached */
} total;

typedef struct {
    uint64_t spare, bin_bytes;
    total totals[2][BINS];
    uint8_t choices[][BINS]; /* by item */
} table;

static uint64_t extra_bytes(const budget_item *item, int choice) {
    return item->choices[choice].bytes - item->choices[0].bytes;
}

static void clear(total *totals) {
    for (int bin = 0; bin < BINS; bin++) totals[bin] = (total){0, INFINITY};
}

static void add_item(const table *work, const budget_item *item, const total *before, total *after,
                     uint8_t *choices) {
    clear(after);
    for (int choice = 0; choice < MAX_OF(item->count, 1); choice++) {
        for (const total *old = before; old < before + BINS; old++) {
            const total next = {old->extra + extra_bytes(item, choice),
                                old->harm + item->choices[choice].harm};
            if (next.extra > work->spare) continue;
            const uint64_t bin = next.extra / work->bin_bytes;
            if (!(next.harm < after[bin].harm)) continue;
            after[bin] = next;
            choices[bin] = (uint8_t)choice;
        }
    }
}

static total best_total(const total *totals, uint64_t least) {
    total best = {0, INFINITY};
    for (const total *next = totals; next < totals + BINS; next++)
        if (next->extra >= least && next->harm < best.harm) best = *next;
    return best;
}

bool budget_spend(budget_item *items, size_t count, uint64_t least, uint64_t most,
                  ingot_error *error) {
    table *work = memory_new(1, sizeof *work + count * BINS, error);
    if (!work) return false;
    uint64_t smallest = 0;
    for (size_t i = 0; i < count; i++) smallest += items[i].choices[0].bytes;
    work->spare = most - smallest;
    work->bin_bytes = work->spare / BINS + 1;
    clear(work->totals[0]);
    work->totals[0][0].harm = 0;
    for (size_t i = 0; i < count; i++)
        add_item(work, &items[i], work->totals[i % 2], work->totals[!(i % 2)], work->choices[i]);

    total best = best_total(work->totals[count % 2], least - MIN_OF(least, smallest));
    if (isinf(best.harm)) best = best_total(work->totals[count % 2], 0);
    for (size_t i = count; i--;) {
        items[i].chosen = work->choices[i][best.extra / work->bin_bytes];
        best.extra -= extra_bytes(&items[i], items[i].chosen);
    }
    free(work);
    return true;
}
