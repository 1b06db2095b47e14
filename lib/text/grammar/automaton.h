/* A deterministic automaton over a grammar's network, built as far as input leads it.
 *
 * An item pairs a node with a frame, which says where to go on when the node's expression ends.
 * A frame is a set of items, so every way to reach an expression shares one frame and ambiguity
 * costs polynomial work, as in an Earley parser. A state is the set of items that wait for input.
 * Equal sets get one number, so states recur and their moves can be kept. */
#ifndef INGOT_GRAMMAR_AUTOMATON_H
#define INGOT_GRAMMAR_AUTOMATON_H

#include "text/grammar/network.h"

typedef uint64_t grammar_item; /* the node in the high half, the frame in the low */
static inline grammar_item grammar_item_of(grammar_id node, uint32_t frame) {
    return (uint64_t)node << 32 | frame;
}
static inline grammar_id grammar_item_node(grammar_item item) { return item >> 32; }

typedef struct {
    grammar_item *items;
    size_t count, capacity;
} grammar_items;

/* Numbers distinct runs of items. Start from {0}. The empty run is always number 0. */
typedef struct {
    grammar_items pool;
    size_t *ends; /* of each run in the pool */
    size_t count, capacity;
    uint32_t *slots;
    size_t slot_count;
} grammar_table;

bool grammar_items_add(grammar_items *list, grammar_item item, ingot_error *error);
/* `run` may not point into the table. */
bool grammar_table_number(grammar_table *table, grammar_items run, uint32_t *number,
                          ingot_error *error);
/* Valid until the next run is added. */
grammar_items grammar_table_run(const grammar_table *table, uint32_t number);
size_t grammar_table_bytes(const grammar_table *table);
void grammar_table_free(grammar_table *table);

enum { GRAMMAR_DEAD = 0 /* the state that allows nothing */ };
#define GRAMMAR_UNKNOWN UINT32_MAX

typedef struct {
    uint32_t rank;
    grammar_id callee;
    grammar_item caller;
} grammar_call;

typedef struct {
    grammar_item item;
    uint64_t round;
} grammar_visit;

typedef struct {
    const grammar_node *nodes;
    uint8_t class_of[256]; /* bytes that no node tells apart share a class */
    size_t class_count;
    grammar_table frames, states;
    uint32_t *moves; /* [state][class]: a state or GRAMMAR_UNKNOWN */
    size_t move_capacity;
    size_t work_left; /* the caller sets this; running out is an error */
    /* Room for making one state. */
    grammar_items pending, waiting, callers;
    grammar_call *calls; /* a heap, highest rank first */
    size_t call_count, call_capacity;
    grammar_visit *visits; /* a hash set of the entries that have this round's number */
    size_t visit_count, visit_capacity;
    uint64_t round;
} grammar_automaton;

void grammar_automaton_start(grammar_automaton *automaton, const grammar_network *network);
void grammar_automaton_free(grammar_automaton *automaton);
size_t grammar_automaton_bytes(const grammar_automaton *automaton);

/* The state of all that follows from the items in `pending`, which it empties. */
bool grammar_settle(grammar_automaton *automaton, uint32_t *state, ingot_error *error);
bool grammar_find_move(grammar_automaton *automaton, uint32_t from, uint8_t byte, uint32_t *to,
                       ingot_error *error);
bool grammar_is_final(const grammar_automaton *automaton, uint32_t state);

static inline bool grammar_move(grammar_automaton *automaton, uint32_t from, uint8_t byte,
                                uint32_t *to, ingot_error *error) {
    *to = automaton->moves[from * automaton->class_count + automaton->class_of[byte]];
    return *to != GRAMMAR_UNKNOWN || grammar_find_move(automaton, from, byte, to, error);
}

#endif
