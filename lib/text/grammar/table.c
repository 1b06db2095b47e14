/* Lists of items, and the tables that number them. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "text/grammar/automaton.h"

bool grammar_items_add(grammar_items *list, grammar_item item, ingot_error *error) {
    if (!memory_reserve(&list->items, &list->capacity, list->count + 1, sizeof item, error))
        return false;
    list->items[list->count++] = item;
    return true;
}

grammar_items grammar_table_run(const grammar_table *table, uint32_t number) {
    if (!number) return (grammar_items){0};
    const size_t start = table->ends[number - 1];
    return (grammar_items){.items = table->pool.items + start,
                           .count = table->ends[number] - start};
}

/* The slot that holds the run's number, or the empty one where it belongs. */
static uint32_t *slot_of(const grammar_table *table, grammar_items run) {
    const size_t size = run.count * sizeof *run.items;
    for (size_t at = XXH3_64bits(run.items, size);; at++) {
        uint32_t *slot = &table->slots[at & (table->slot_count - 1)];
        if (!*slot) return slot;
        const grammar_items held = grammar_table_run(table, *slot);
        if (held.count == run.count && !memcmp(held.items, run.items, size)) return slot;
    }
}

static bool make_room(grammar_table *table, size_t item_count, ingot_error *error) {
    grammar_items *pool = &table->pool;
    if (!memory_reserve(&pool->items, &pool->capacity, pool->count + item_count,
                        sizeof *pool->items, error) ||
        !memory_reserve(&table->ends, &table->capacity, table->count + 2, sizeof *table->ends,
                        error)) {
        return false;
    }
    if (!table->count) table->ends[table->count++] = 0;
    if (table->count * 2 < table->slot_count) return true;
    const size_t slot_count = MAX_OF(table->slot_count * 2, 256);
    uint32_t *slots = memory_new(slot_count, sizeof *slots, error);
    if (!slots) return false;
    free(table->slots);
    table->slots = slots;
    table->slot_count = slot_count;
    for (uint32_t i = 1; i < table->count; i++) *slot_of(table, grammar_table_run(table, i)) = i;
    return true;
}

bool grammar_table_number(grammar_table *table, grammar_items run, uint32_t *number,
                          ingot_error *error) {
    *number = 0;
    if (!run.count) return true;
    if (!make_room(table, run.count, error)) return false;
    uint32_t *slot = slot_of(table, run);
    if (!*slot) {
        memcpy(table->pool.items + table->pool.count, run.items, run.count * sizeof *run.items);
        table->pool.count += run.count;
        table->ends[table->count] = table->pool.count;
        *slot = table->count++;
    }
    *number = *slot;
    return true;
}

size_t grammar_table_bytes(const grammar_table *table) {
    return table->pool.capacity * sizeof *table->pool.items +
           table->capacity * sizeof *table->ends + table->slot_count * sizeof *table->slots;
}

void grammar_table_free(grammar_table *table) {
    free(table->pool.items);
    free(table->ends);
    free(table->slots);
}
