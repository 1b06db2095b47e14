/* Taking numbers and strings out of checked values. */
#include <string.h>

#include "base/memory.h"
#include "ingot/gguf.h"

static const struct {
    const char *name;
    size_t size;
    bool is_signed;
} kinds[] = {
    [INGOT_GGUF_U8] = {"u8", 1, false},       [INGOT_GGUF_I8] = {"i8", 1, true},
    [INGOT_GGUF_U16] = {"u16", 2, false},     [INGOT_GGUF_I16] = {"i16", 2, true},
    [INGOT_GGUF_U32] = {"u32", 4, false},     [INGOT_GGUF_I32] = {"i32", 4, true},
    [INGOT_GGUF_U64] = {"u64", 8, false},     [INGOT_GGUF_I64] = {"i64", 8, true},
    [INGOT_GGUF_F32] = {"f32", 4, true},      [INGOT_GGUF_F64] = {"f64", 8, true},
    [INGOT_GGUF_BOOL] = {"bool", 1, false},   [INGOT_GGUF_STRING] = {"string", 0, false},
    [INGOT_GGUF_ARRAY] = {"array", 0, false},
};

const char *ingot_gguf_kind_name(ingot_gguf_kind kind) {
    return kind < COUNT_OF(kinds) ? kinds[kind].name : NULL;
}

size_t ingot_gguf_kind_size(ingot_gguf_kind kind) { return kinds[kind].size; }

/* Copies an element into the low bytes of `result`. */
static bool load(const ingot_gguf_value *value, size_t index, void *result) {
    if (!value || index >= value->count || !kinds[value->kind].size) return false;
    const size_t size = kinds[value->kind].size;
    memcpy(result, value->data + index * size, size);
    return true;
}

bool ingot_gguf_integer(const ingot_gguf_value *value, size_t index, int64_t *result) {
    uint64_t bits = 0;
    if (!load(value, index, &bits) || value->kind == INGOT_GGUF_F32 ||
        value->kind == INGOT_GGUF_F64) {
        return false;
    }
    if (kinds[value->kind].is_signed) {
        const uint64_t sign = UINT64_C(1) << (8 * kinds[value->kind].size - 1);
        bits = (bits ^ sign) - sign;
    } else if (bits > INT64_MAX) {
        return false;
    }
    *result = (int64_t)bits;
    return true;
}

bool ingot_gguf_number(const ingot_gguf_value *value, size_t index, double *result) {
    union {
        float f32;
        double f64;
        uint64_t u64;
        int64_t i64;
    } element = {.u64 = 0};
    if (!load(value, index, &element)) return false;
    switch (value->kind) {
    case INGOT_GGUF_F32: *result = element.f32; break;
    case INGOT_GGUF_F64: *result = element.f64; break;
    case INGOT_GGUF_U64: *result = (double)element.u64; break;
    default: ingot_gguf_integer(value, index, &element.i64); *result = (double)element.i64;
    }
    return true;
}

bool ingot_gguf_string(const ingot_gguf_value *value, ingot_text *result) {
    if (!value || value->kind != INGOT_GGUF_STRING || value->is_array) return false;
    const uint8_t *cursor = value->data;
    *result = ingot_gguf_next_string(&cursor);
    return true;
}

ingot_text ingot_gguf_next_string(const uint8_t **cursor) {
    uint64_t size = 0;
    memcpy(&size, *cursor, sizeof size);
    const ingot_text text = {(const char *)*cursor + sizeof size, size};
    *cursor += sizeof size + size;
    return text;
}

ingot_gguf_value ingot_gguf_next_array(const uint8_t **cursor) {
    uint32_t kind = 0;
    ingot_gguf_value array = {.is_array = true};
    memcpy(&kind, *cursor, sizeof kind);
    memcpy(&array.count, *cursor + sizeof kind, sizeof array.count);
    array.kind = kind;
    array.data = *cursor + sizeof kind + sizeof array.count;
    *cursor = array.data + array.count * kinds[kind].size;
    for (size_t i = 0; kind == INGOT_GGUF_STRING && i < array.count; i++)
        ingot_gguf_next_string(cursor);
    for (size_t i = 0; kind == INGOT_GGUF_ARRAY && i < array.count; i++)
        ingot_gguf_next_array(cursor);
    array.size = (size_t)(*cursor - array.data);
    return array;
}
