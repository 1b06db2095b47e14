/* Measuring the harm that each type would do to each matrix. */
#ifndef INGOT_RUN_CALIBRATE_SURVEY_H
#define INGOT_RUN_CALIBRATE_SURVEY_H

#include "ingot/calibrate.h"
#include "quant/budget.h"

/* Every matrix is tried in this type, which is always among its choices. */
#define SURVEY_PROBE_TYPE INGOT_IQ4_NL

/* `items` has one for each of the plan's tensors. Fills in the harm of their choices: the KL
 * divergence to expect if that tensor alone were calibrated in that type. */
bool survey_harms(const ingot_quantize_plan *plan, ingot_chunks chunks, budget_item *items,
                  ingot_error *error);

#endif
