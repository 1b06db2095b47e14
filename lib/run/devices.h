/* From a list of names to open devices. */
#ifndef INGOT_RUN_DEVICES_H
#define INGOT_RUN_DEVICES_H

#include "graph/backend.h"

typedef struct {
    device *items[INGOT_MAX_DEVICES + 1]; /* the host first, then the GPUs */
    int count;
    int threads;
} device_set;

/* On failure, close the set all the same. */
bool devices_open(const ingot_model_options *options, device_set *set, ingot_error *error);
void devices_close(device_set *set);

#endif
