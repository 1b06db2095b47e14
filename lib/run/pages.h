/* Which pages of one pool each sequence holds. Sequences share a page until one writes to it. */
#ifndef INGOT_RUN_PAGES_H
#define INGOT_RUN_PAGES_H

#include "ingot/base.h"

/* A sequence holds the entries [first, end) of its table. */
typedef struct {
    int first, end;
} page_range;

/* The pool has as many pages as all sequences can hold, so taking one never fails. */
typedef struct {
    int page_count, table_size;
    int32_t *tables; /* sequences × table_size; a page that was let go reads as page 0 */
    page_range *ranges;
    int *holders;   /* by page */
    int32_t *freed; /* reused before any fresh page, so that little memory is touched */
    int freed_count, fresh;
} page_set;

bool pages_create(page_set *set, int sequences, int table_size, int sequence_pages,
                  ingot_error *error);
void pages_free(page_set *set);

static inline int32_t *pages_table(const page_set *set, int sequence) {
    return set->tables + (size_t)sequence * set->table_size;
}

/* Lets go of the entries outside [first, end). */
void pages_keep(page_set *set, int sequence, int first, int end);

/* Takes pages until the sequence holds the entries before `end`. */
void pages_extend(page_set *set, int sequence, int end);

/* Gives the sequence a page of its own at `entry`. Returns the page that it shared until now,
 * whose contents the caller copies, or -1. */
int32_t pages_unshare(page_set *set, int sequence, int entry);

/* `to` holds nothing beforehand. */
void pages_share(page_set *set, int from, int to);

#endif
