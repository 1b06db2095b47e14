#include <strings.h>

#include "ingot/quant.h"
#include "quant/block_types.h"

/* NVFP4 needs a scale for the whole tensor, which only a converter has. */
#define DESCRIBE(NAME, name, id, weights, bytes, has_min, wide_scale) \
    [INGOT_##NAME] = {#NAME, weights, bytes, true, (id) != INGOT_NVFP4},

static const ingot_type_info types[INGOT_TYPE_LIMIT] = {
    [INGOT_F32] = {"F32", 1, 4, true, true},   [INGOT_F16] = {"F16", 1, 2, true, true},
    [INGOT_BF16] = {"BF16", 1, 2, true, true}, [INGOT_F8_E4M3] = {"F8_E4M3", 1, 1, true, false},
    [INGOT_F64] = {"F64", 1, 8, false, false}, [INGOT_I8] = {"I8", 1, 1, false, false},
    [INGOT_I16] = {"I16", 1, 2, false, false}, [INGOT_I32] = {"I32", 1, 4, false, false},
    [INGOT_I64] = {"I64", 1, 8, false, false}, BLOCK_TYPES(DESCRIBE)};

const ingot_type_info *ingot_type_describe(uint32_t type) {
    return type < INGOT_TYPE_LIMIT && types[type].name ? &types[type] : NULL;
}

bool ingot_type_find(const char *name, ingot_type *type) {
    for (int id = 0; id < INGOT_TYPE_LIMIT; id++) {
        if (!types[id].name || strcasecmp(name, types[id].name) != 0) continue;
        *type = (ingot_type)id;
        return true;
    }
    return false;
}

size_t ingot_type_bytes(ingot_type type, size_t count) {
    return count / (size_t)types[type].block_weights * (size_t)types[type].block_bytes;
}
