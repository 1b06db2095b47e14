/* The named mixes. Their choices are llama.cpp's, so that a name means one size everywhere. */
#ifndef INGOT_QUANT_MIXES_H
#define INGOT_QUANT_MIXES_H

#include "quant/roles.h"

typedef struct {
    const char *name;
    uint32_t file_type; /* general.file_type */
    ingot_type type;    /* where no rule applies */
} quant_mix;

/* Takes what ingot_mix_find does. */
const quant_mix *quant_mix_named(const char *name);

/* The smallest mix with this main type, or NULL. */
const quant_mix *quant_mix_of_type(ingot_type type);

ingot_type quant_mix_choose(const quant_mix *mix, quant_role role, unsigned facts);

/* `type` if rows of that width are whole blocks of it, or else a type that is no coarser. */
ingot_type quant_type_for_width(ingot_type type, int64_t width);

/* Whether a matrix inside the layers would be ruined by that type without importance. */
bool quant_needs_importance(const quant_mix *mix, ingot_type type);

#endif
