/* Spending a number of bytes where they do the most good: one choice for each of many items. */
#ifndef INGOT_QUANT_BUDGET_H
#define INGOT_QUANT_BUDGET_H

#include "ingot/quant.h"

enum { BUDGET_MAX_CHOICES = 20 };

typedef struct {
    ingot_type type;
    uint64_t bytes;
    double harm;
} budget_choice;

typedef struct {
    budget_choice choices[BUDGET_MAX_CHOICES]; /* none takes fewer bytes than the first */
    int count, chosen;                         /* an item with no choices is passed over */
} budget_item;

/* Sets each item's `chosen` for the least harm in at most `most` bytes, which the first choices
 * must fit in. Where a total of `least` or more can be had, no smaller one is taken. */
bool budget_spend(budget_item *items, size_t count, uint64_t least, uint64_t most,
                  ingot_error *error);

#endif
