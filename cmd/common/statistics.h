/* A running mean and spread, by Welford's method. */
#ifndef INGOT_CMD_STATISTICS_H
#define INGOT_CMD_STATISTICS_H

#include <math.h>
#include <stddef.h>

/* Start from {0}. */
typedef struct {
    size_t count;
    double mean, squares; /* the sum of squared distances from the mean */
} statistic;

static inline void statistic_add(statistic *self, double value) {
    double distance = value - self->mean;
    self->mean += distance / (double)++self->count;
    self->squares += distance * (value - self->mean);
}

/* Of the sample; 0 for fewer than two values. */
static inline double statistic_deviation(const statistic *self) {
    return self->count > 1 ? sqrt(self->squares / (double)(self->count - 1)) : 0;
}

/* The standard error of the mean. */
static inline double statistic_error(const statistic *self) {
    return self->count > 1 ? statistic_deviation(self) / sqrt((double)self->count) : 0;
}

#endif
