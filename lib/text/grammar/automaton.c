#include "text/grammar/automaton.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_BYTES = 384 << 20, FIRST_VISIT_CAPACITY = 256 };

void grammar_automaton_start(grammar_automaton *automaton, const grammar_network *network) {
    *automaton = (grammar_automaton){.nodes = network->nodes};
    bool starts_class[257] = {true};
    for (size_t i = 0; i < network->count; i++) {
        const grammar_node *node = &network->nodes[i];
        if (node->kind == GRAMMAR_BYTE)
            starts_class[node->low] = starts_class[node->high + 1] = true;
    }
    for (size_t byte = 0; byte < 256; byte++) {
        automaton->class_count += starts_class[byte];
        automaton->class_of[byte] = automaton->class_count - 1;
    }
}

void grammar_automaton_free(grammar_automaton *automaton) {
    grammar_table_free(&automaton->frames);
    grammar_table_free(&automaton->states);
    free(automaton->moves);
    free(automaton->pending.items);
    free(automaton->waiting.items);
    free(automaton->callers.items);
    free(automaton->calls);
    free(automaton->visits);
}

size_t grammar_automaton_bytes(const grammar_automaton *automaton) {
    return grammar_table_bytes(&automaton->frames) + grammar_table_bytes(&automaton->states) +
           automaton->move_capacity * sizeof *automaton->moves;
}

static bool spend(grammar_automaton *automaton, size_t work, ingot_error *error) {
    if (work > automaton->work_left) {
        return FAIL(error, "the grammar is too ambiguous: one token passes the limit on work");
    }
    automaton->work_left -= work;
    return true;
}

static grammar_visit *visit_of(const grammar_automaton *automaton, grammar_item item) {
    for (size_t at = (item ^ item >> 29) * 0x9E3779B97F4A7C15U >> 32;; at++) {
        grammar_visit *visit = &automaton->visits[at & (automaton->visit_capacity - 1)];
        if (visit->round != automaton->round || visit->item == item) return visit;
    }
}

static bool make_room_to_visit(grammar_automaton *automaton, ingot_error *error) {
    const size_t old_capacity = automaton->visit_capacity;
    if (automaton->visit_count * 2 < old_capacity) return true;
    const size_t capacity = MAX_OF(old_capacity * 2, FIRST_VISIT_CAPACITY);
    grammar_visit *old = automaton->visits, *visits = memory_new(capacity, sizeof *visits, error);
    if (!visits) return false;
    automaton->visits = visits;
    automaton->visit_capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++) {
        if (old[i].round == automaton->round) *visit_of(automaton, old[i].item) = old[i];
    }
    free(old);
    return true;
}

static bool push_call(grammar_automaton *automaton, grammar_id callee, grammar_item caller,
                      ingot_error *error) {
    if (!memory_reserve(&automaton->calls, &automaton->call_capacity, automaton->call_count + 1,
                        sizeof *automaton->calls, error)) {
        return false;
    }
    const grammar_call call = {automaton->nodes[callee].rank, callee, caller};
    size_t at = automaton->call_count++;
    for (; at && automaton->calls[(at - 1) / 2].rank < call.rank; at = (at - 1) / 2) {
        automaton->calls[at] = automaton->calls[(at - 1) / 2];
    }
    automaton->calls[at] = call;
    return true;
}

static grammar_call pop_call(grammar_automaton *automaton) {
    grammar_call *calls = automaton->calls;
    const size_t count = --automaton->call_count;
    const grammar_call top = calls[0], last = calls[count];
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && calls[child + 1].rank > calls[child].rank;
        if (calls[child].rank <= last.rank) break;
        calls[at] = calls[child];
    }
    calls[at] = last;
    return top;
}

static bool follow(grammar_automaton *automaton, grammar_id node, grammar_item item,
                   ingot_error *error) {
    return grammar_items_add(&automaton->pending, grammar_item_of(node, (uint32_t)item), error);
}

static bool return_to_callers(grammar_automaton *automaton, grammar_item item, ingot_error *error) {
    if (!(uint32_t)item) return grammar_items_add(&automaton->waiting, item, error);
    const grammar_items callers = grammar_table_run(&automaton->frames, (uint32_t)item);
    for (size_t i = 0; i < callers.count; i++) {
        if (!grammar_items_add(&automaton->pending, callers.items[i], error)) return false;
    }
    return true;
}

/* An expression that starts in this state never returns in it: if it can be empty, its caller has
 * already stepped over it. */
static bool expand(grammar_automaton *automaton, grammar_item item, bool may_return,
                   ingot_error *error) {
    const grammar_node *node = &automaton->nodes[grammar_item_node(item)];
    switch (node->kind) {
    case GRAMMAR_LEAF: return !may_return || return_to_callers(automaton, item, error);
    case GRAMMAR_RULE: return follow(automaton, node->first, item, error);
    case GRAMMAR_CHOICE:
        return follow(automaton, node->first, item, error) &&
               follow(automaton, node->second, item, error);
    case GRAMMAR_LOOP:
        return push_call(automaton, node->first, item, error) &&
               follow(automaton, GRAMMAR_END, item, error);
    case GRAMMAR_SEQUENCE:
        return push_call(automaton, node->first, grammar_item_of(node->second, (uint32_t)item),
                         error) &&
               (!automaton->nodes[node->first].can_be_empty ||
                follow(automaton, node->second, item, error));
    default: return grammar_items_add(&automaton->waiting, item, error);
    }
}

static bool expand_pending(grammar_automaton *automaton, bool may_return, ingot_error *error) {
    while (automaton->pending.count) {
        const grammar_item item = automaton->pending.items[--automaton->pending.count];
        if (!spend(automaton, 1, error) || !make_room_to_visit(automaton, error)) return false;
        grammar_visit *visit = visit_of(automaton, item);
        if (visit->round == automaton->round ||
            !automaton->nodes[grammar_item_node(item)].can_match)
            continue;
        *visit = (grammar_visit){item, automaton->round};
        automaton->visit_count++;
        if (!expand(automaton, item, may_return, error)) return false;
    }
    return true;
}

static int compare_items(const void *a, const void *b) {
    const grammar_item first = *(const grammar_item *)a, second = *(const grammar_item *)b;
    return (first > second) - (first < second);
}

static bool number_set(grammar_table *table, grammar_items set, uint32_t *number,
                       ingot_error *error) {
    if (set.count > 1) qsort(set.items, set.count, sizeof *set.items, compare_items);
    return grammar_table_number(table, set, number, error);
}

/* No expression of a lower rank can call this one, so its callers are all known. */
static bool start_highest_callee(grammar_automaton *automaton, ingot_error *error) {
    const grammar_id callee = automaton->calls[0].callee;
    automaton->callers.count = 0;
    while (automaton->call_count && automaton->calls[0].callee == callee) {
        if (!grammar_items_add(&automaton->callers, pop_call(automaton).caller, error))
            return false;
    }
    uint32_t frame = 0;
    return number_set(&automaton->frames, automaton->callers, &frame, error) &&
           follow(automaton, callee, frame, error) && expand_pending(automaton, false, error);
}

/* Makes a row of moves for one more state than there is, and for the dead state. */
static bool reserve_moves(grammar_automaton *automaton, ingot_error *error) {
    const size_t old_capacity = automaton->move_capacity;
    if (grammar_automaton_bytes(automaton) > MAX_BYTES) {
        return FAIL(error, "the grammar is too ambiguous: matching needs over %d MiB",
                    MAX_BYTES >> 20);
    }
    if (!memory_reserve(&automaton->moves, &automaton->move_capacity,
                        (automaton->states.count + 2) * automaton->class_count,
                        sizeof *automaton->moves, error)) {
        return false;
    }
    for (size_t i = old_capacity; i < automaton->move_capacity; i++)
        automaton->moves[i] = GRAMMAR_UNKNOWN;
    return true;
}

bool grammar_settle(grammar_automaton *automaton, uint32_t *state, ingot_error *error) {
    automaton->round++;
    automaton->visit_count = automaton->call_count = automaton->waiting.count = 0;
    bool is_fine = reserve_moves(automaton, error) && expand_pending(automaton, true, error);
    while (is_fine && automaton->call_count) is_fine = start_highest_callee(automaton, error);
    automaton->pending.count = 0;
    return is_fine && number_set(&automaton->states, automaton->waiting, state, error);
}

bool grammar_find_move(grammar_automaton *automaton, uint32_t from, uint8_t byte, uint32_t *to,
                       ingot_error *error) {
    const grammar_items waiting = grammar_table_run(&automaton->states, from);
    automaton->pending.count = 0;
    if (!spend(automaton, waiting.count / 16, error)) return false;
    for (size_t i = 0; i < waiting.count; i++) {
        const grammar_node *node = &automaton->nodes[grammar_item_node(waiting.items[i])];
        if (node->kind != GRAMMAR_BYTE || byte < node->low || byte > node->high) continue;
        if (!follow(automaton, node->second, waiting.items[i], error)) return false;
    }
    if (!grammar_settle(automaton, to, error)) return false;
    automaton->moves[from * automaton->class_count + automaton->class_of[byte]] = *to;
    return true;
}

bool grammar_is_final(const grammar_automaton *automaton, uint32_t state) {
    const grammar_items waiting = grammar_table_run(&automaton->states, state);
    return waiting.count && waiting.items[0] == grammar_item_of(GRAMMAR_END, 0);
}
