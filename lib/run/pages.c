#include "run/pages.h"

#include <stdlib.h>

#include "base/memory.h"

bool pages_create(page_set *set, int sequences, int table_size, int sequence_pages,
                  ingot_error *error) {
    *set = (page_set){.page_count = sequences * sequence_pages, .table_size = table_size};
    set->tables = memory_new((size_t)sequences * table_size, sizeof *set->tables, error);
    set->ranges = memory_new(sequences, sizeof *set->ranges, error);
    set->holders = memory_new(set->page_count, sizeof *set->holders, error);
    set->freed = memory_new(set->page_count, sizeof *set->freed, error);
    return set->tables && set->ranges && set->holders && set->freed;
}

void pages_free(page_set *set) {
    free(set->tables);
    free(set->ranges);
    free(set->holders);
    free(set->freed);
}

static int32_t take(page_set *set) {
    const int32_t page = set->freed_count ? set->freed[--set->freed_count] : set->fresh++;
    set->holders[page] = 1;
    return page;
}

static void let_go(page_set *set, int32_t *entry) {
    if (!--set->holders[*entry]) set->freed[set->freed_count++] = *entry;
    *entry = 0;
}

void pages_keep(page_set *set, int sequence, int first, int end) {
    int32_t *table = pages_table(set, sequence);
    page_range *range = &set->ranges[sequence];
    while (range->end > MAX_OF(range->first, end)) let_go(set, &table[--range->end]);
    while (range->first < MIN_OF(range->end, first)) let_go(set, &table[range->first++]);
    if (range->first == range->end) range->first = range->end = first;
}

void pages_extend(page_set *set, int sequence, int end) {
    page_range *range = &set->ranges[sequence];
    while (range->end < end) pages_table(set, sequence)[range->end++] = take(set);
}

int32_t pages_unshare(page_set *set, int sequence, int entry) {
    int32_t *page = &pages_table(set, sequence)[entry];
    const int32_t shared = *page;
    if (set->holders[shared] == 1) return -1;
    set->holders[shared]--;
    *page = take(set);
    return shared;
}

void pages_share(page_set *set, int from, int to) {
    set->ranges[to] = set->ranges[from];
    for (int entry = set->ranges[to].first; entry < set->ranges[to].end; entry++) {
        const int32_t page = pages_table(set, from)[entry];
        pages_table(set, to)[entry] = page;
        set->holders[page]++;
    }
}
