/* Hashes that tell whether stored work still applies. */
#ifndef INGOT_CMD_RUN_FINGERPRINT_H
#define INGOT_CMD_RUN_FINGERPRINT_H

#include "run/engine.h"

/* XXH3 of `text`, chained to the hash so far. */
uint64_t fingerprint_add(uint64_t hash, ingot_text text);

/* Of all that evaluated tokens depend on. Needs a started engine. */
uint64_t fingerprint_state(run_engine *engine);

/* Of all that a batch's answers depend on, but for its input and the hardware. */
uint64_t fingerprint_answers(run_engine *engine, ingot_text instruction);

#endif
