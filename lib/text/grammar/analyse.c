/* Finds which nodes can match and which can be empty, and ranks them, in linear time. */
#include <stdlib.h>

#include "text/grammar/network.h"

/* Each of these sets a property of the node once its children allow, and says if it just did. */
typedef bool node_update(grammar_node *nodes, grammar_id id);

static bool holds(const grammar_node *node, bool in_first, bool in_second) {
    switch (node->kind) {
    case GRAMMAR_CHOICE: return in_first || in_second;
    case GRAMMAR_SEQUENCE: return in_first && in_second;
    case GRAMMAR_RULE: return in_first;
    case GRAMMAR_BYTE: return in_second;
    default: return true;
    }
}

static bool update_can_match(grammar_node *nodes, grammar_id id) {
    grammar_node *node = &nodes[id];
    if (node->can_match || id == GRAMMAR_NOTHING) return false;
    return node->can_match =
               holds(node, nodes[node->first].can_match, nodes[node->second].can_match);
}

static bool update_can_be_empty(grammar_node *nodes, grammar_id id) {
    grammar_node *node = &nodes[id];
    if (node->can_be_empty || (node->kind < GRAMMAR_CHOICE && id != GRAMMAR_END)) return false;
    return node->can_be_empty =
               holds(node, nodes[node->first].can_be_empty, nodes[node->second].can_be_empty);
}

/* A child that is reached without input and has no rank yet, or GRAMMAR_END. */
static grammar_id unranked_child(const grammar_node *nodes, grammar_id id) {
    const grammar_node *node = &nodes[id];
    if (node->kind < GRAMMAR_CHOICE) return GRAMMAR_END;
    if (!nodes[node->first].is_ranked) return node->first;
    const bool reaches_second = node->kind == GRAMMAR_CHOICE || nodes[node->first].can_be_empty;
    return reaches_second && !nodes[node->second].is_ranked ? node->second : GRAMMAR_END;
}

static bool update_is_ranked(grammar_node *nodes, grammar_id id) {
    if (nodes[id].is_ranked) return false;
    return nodes[id].is_ranked = unranked_child(nodes, id) == GRAMMAR_END;
}

/* Edge 2n leads from node n to its `first`, and edge 2n + 1 to its `second`. */
typedef struct {
    uint32_t *first_edge_to, *next_edge; /* lists that end at 0 */
    grammar_id *queue;
} parent_lists;

/* Leaves the nodes that gained the property in `queue`, children first, and counts them. */
static size_t propagate(grammar_network *network, const parent_lists *parents,
                        node_update *update) {
    size_t count = 0;
    for (grammar_id id = 0; id < network->count; id++) {
        if (update(network->nodes, id)) parents->queue[count++] = id;
    }
    for (size_t i = 0; i < count; i++) {
        for (uint32_t edge = parents->first_edge_to[parents->queue[i]]; edge;
             edge = parents->next_edge[edge]) {
            if (update(network->nodes, edge / 2)) parents->queue[count++] = edge / 2;
        }
    }
    return count;
}

static void fail_left_recursion(grammar_network *network) {
    grammar_id id = 0;
    while (network->nodes[id].is_ranked) id++;
    /* So many steps end on the cycle, and only a rule can close one. */
    for (size_t i = 0; i < network->count || network->nodes[id].kind != GRAMMAR_RULE; i++) {
        id = unranked_child(network->nodes, id);
    }
    const char *name;
    json_t *rule;
    json_object_foreach(network->rules, name, rule) {
        if (json_integer_value(rule) == id) grammar_fail(network, "'%s' is left-recursive", name);
    }
}

bool grammar_analyse(grammar_network *network, grammar_id root) {
    const char *name;
    json_t *rule;
    json_object_foreach(network->rules, name, rule) {
        if (!grammar_is_defined(network, json_integer_value(rule))) {
            grammar_fail(network, "the rule '%s' is not defined", name);
        }
    }
    const size_t count = network->count;
    uint32_t *space =
        network->has_failed ? NULL : memory_new(4 * count, sizeof *space, network->error);
    if (!space) return false;
    const parent_lists parents = {space, space + count, space + 3 * count};
    for (uint32_t edge = 2; edge < 2 * count; edge++) {
        const grammar_node *node = &network->nodes[edge / 2];
        uint32_t *list = &parents.first_edge_to[edge % 2 ? node->second : node->first];
        parents.next_edge[edge] = *list;
        *list = edge;
    }
    propagate(network, &parents, update_can_match);
    propagate(network, &parents, update_can_be_empty);
    const size_t ranked = propagate(network, &parents, update_is_ranked);
    for (size_t i = 0; i < ranked; i++) network->nodes[parents.queue[i]].rank = i;
    free(space);
    if (ranked < count) fail_left_recursion(network);
    if (!network->nodes[root].can_match) grammar_fail(network, "no text can match it");
    return !network->has_failed;
}
