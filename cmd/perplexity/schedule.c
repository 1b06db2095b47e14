#include "perplexity/schedule.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

schedule schedule_create(const ingot_capacity *capacity, const window *windows, size_t count,
                         int (*rewind)(void *context, int sequence, int length), void *context) {
    schedule self = {.spans = cli_allocate((size_t)capacity->sequences, sizeof *self.spans),
                     .rows = cli_allocate((size_t)capacity->outputs, sizeof *self.rows),
                     .tokens = cli_allocate((size_t)capacity->batch, sizeof *self.tokens),
                     .capacity = *capacity,
                     .next = windows,
                     .end = windows + count,
                     .slots = cli_allocate((size_t)capacity->sequences, sizeof *self.slots),
                     .rewind = rewind,
                     .context = context};
    for (int i = 0; i < capacity->sequences; i++) self.slots[i].sequence = i;
    return self;
}

void schedule_free(schedule *self) {
    free(self->spans);
    free(self->rows);
    free(self->tokens);
    free(self->slots);
}

/* The tokens before the one whose logits predict the first scored token. */
static int unscored(const window *part) { return part->length - 1 - part->scored; }

static int common_start(const window *part) {
    const window *before = part - 1;
    if (part->first != before->first) return 0;
    int limit = MIN_OF(unscored(part), before->length - 1), count = MIN_OF(limit, 1);
    while (count < limit && part->tokens[count] == before->tokens[count]) count++;
    return count;
}

static void start_window(schedule *self, schedule_slot *slot, const window *part) {
    slot->window = part;
    slot->done =
        self->rewind(self->context, slot->sequence, part->follows ? common_start(part) : 0);
}

/* Moves the sequences that have finished to the back, and gives them new windows. */
static void refill(schedule *self) {
    int busy = 0;
    for (int i = 0; i < self->capacity.sequences; i++) {
        schedule_slot slot = self->slots[i];
        if (slot.window && slot.done == slot.window->length - 1) {
            const window *after = slot.window + 1;
            slot.window = NULL;
            if (after < self->end && after->follows) start_window(self, &slot, after);
        }
        self->slots[i] = self->slots[busy];
        self->slots[slot.window ? busy++ : i] = slot;
    }
    for (; busy < self->capacity.sequences && self->next < self->end; busy++) {
        start_window(self, &self->slots[busy], self->next++);
        while (self->next < self->end && self->next->follows) self->next++;
    }
}

/* A window's last token is only predicted, so it is never evaluated. */
static void add_span(schedule *self, schedule_slot *slot) {
    const window *part = slot->window;
    int first_output = MAX_OF(slot->done, unscored(part));
    int end = MIN_OF(part->length - 1, slot->done + self->capacity.batch - self->token_count);
    end = MIN_OF(end, first_output + self->capacity.outputs - self->row_count);
    int count = end - slot->done, outputs = MAX_OF(end - first_output, 0);
    if (!count) return;

    int32_t *tokens = memcpy(self->tokens + self->token_count, part->tokens + slot->done,
                             (size_t)count * sizeof *tokens);
    if (!slot->done) tokens[0] = part->first;
    self->spans[self->span_count++] = (ingot_span){
        slot->sequence, tokens, count, outputs, outputs ? part->tokens + first_output + 1 : NULL};
    for (int at = first_output; at < end; at++) {
        size_t number = (size_t)(at - unscored(part));
        self->rows[self->row_count++] = (output_row){
            part->tokens[at + 1], part->first_score + number, part->first_row + number};
    }
    self->token_count += count;
    slot->done = end;
}

bool schedule_next(schedule *self) {
    refill(self);
    self->span_count = self->row_count = self->token_count = 0;
    for (int i = 0; i < self->capacity.sequences && self->slots[i].window; i++)
        add_span(self, &self->slots[i]);
    return self->span_count;
}
