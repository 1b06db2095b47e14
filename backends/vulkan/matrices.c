#include "vulkan/matrices.h"

#include <stdbool.h>
#include <string.h>

#include "base/memory.h"

/* VkCooperativeMatrixPropertiesKHR */
typedef struct {
    uint32_t kind;
    void *next;
    uint32_t rows, columns, depth;
    uint32_t left_type, right_type, sum_type, result_type;
    VkBool32 saturates;
    uint32_t scope;
} matrix_shape;

enum { SHAPE_KIND = 1000506001, TYPE_F16 = 0, TYPE_F32 = 1, SCOPE_SUBGROUP = 3 };

static bool is_usable(const matrix_shape *shape) {
    return shape->left_type == TYPE_F16 && shape->right_type == TYPE_F16 &&
           shape->sum_type == TYPE_F32 && shape->result_type == TYPE_F32 &&
           shape->scope == SCOPE_SUBGROUP && shape->columns == shape->rows &&
           shape->depth == shape->rows && (shape->rows == 8 || shape->rows == 16);
}

unsigned vulkan_matrix_side(const vulkan_api *vk, VkPhysicalDevice device, unsigned limit) {
    typedef VkResult shape_lister(VkPhysicalDevice, uint32_t *, matrix_shape *);
    shape_lister *list = (shape_lister *)vk->GetInstanceProcAddr(
        vk->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    matrix_shape shapes[128];
    uint32_t count = COUNT_OF(shapes), side = 0;
    for (uint32_t i = 0; i < count; i++) shapes[i] = (matrix_shape){.kind = SHAPE_KIND};
    if (!list || list(device, &count, shapes) < 0) return 0;
    for (uint32_t i = 0; i < count; i++) {
        if (is_usable(&shapes[i]) && shapes[i].rows <= limit) side = MAX_OF(side, shapes[i].rows);
    }
    return side;
}

/* SPIR-V. An instruction's first word is its length and its opcode. */
enum { HEADER_WORDS = 5, ID_BOUND = 3, LENGTH_SHIFT = 16, OPCODE_MASK = 0xffff };
enum { EXTENSION = 10, CAPABILITY = 17, INT_TYPE = 21, FLOAT_TYPE = 22, TRUE = 41, CONSTANT = 43 };
enum { NV_CAPABILITY = 5357, NV_TYPE, NV_LOAD, NV_STORE, NV_MULTIPLY };
enum { KHR_CAPABILITY = 6022, KHR_TYPE = 4456, KHR_LOAD, KHR_STORE, KHR_MULTIPLY };
enum { USE_LEFT, USE_RIGHT, USE_SUM, USE_COUNT };

/* Ids in the module. The constants 0, 1 and 2 are added, from `zero` up. */
typedef struct {
    uint32_t zero, float_type, truth;
} known_ids;

/* KHR's types say which operand they are: see kernels/vulkan/matrices.glsl. */
static uint32_t use_of(const uint32_t *type, const known_ids *ids) {
    return type[2] == ids->float_type ? USE_SUM : type[4] == type[5] ? USE_LEFT : USE_RIGHT;
}

/* A stride and whether it is by columns become a layout, 1 for by columns, and the stride. */
static void respell_layout(uint32_t operands[2], const known_ids *ids) {
    const uint32_t stride = operands[0];
    operands[0] = ids->zero + (operands[1] == ids->truth);
    operands[1] = stride;
}

/* Changes the instruction from `words` to `end`, and returns the end of what stands for it. */
static uint32_t *respell(uint32_t *words, uint32_t *end, known_ids *ids) {
    static const char khr_name[] = "SPV_KHR_cooperative_matrix"; /* as many words as NVIDIA's */
    const uint32_t opcode = *words & OPCODE_MASK;
    if (opcode >= NV_TYPE && opcode <= NV_MULTIPLY) *words -= NV_TYPE - KHR_TYPE;
    switch (opcode) {
    case EXTENSION:
        if (!strcmp((const char *)(words + 1), "SPV_NV_cooperative_matrix")) {
            memcpy(words + 1, khr_name, sizeof khr_name);
        }
        break;
    case INT_TYPE:
        for (uint32_t i = 0; words[2] == 32 && !words[3] && i < USE_COUNT; i++, end += 4) {
            const uint32_t constant[] = {4 << LENGTH_SHIFT | CONSTANT, words[1], ids->zero + i, i};
            memcpy(end, constant, sizeof constant);
        }
        break;
    case FLOAT_TYPE: ids->float_type = words[2] == 32 ? words[1] : ids->float_type; break;
    case TRUE: ids->truth = words[2]; break;
    case NV_TYPE:
        *words += 1 << LENGTH_SHIFT;
        *end++ = ids->zero + use_of(words, ids);
        break;
    case NV_LOAD: respell_layout(words + 4, ids); break;
    case NV_STORE: respell_layout(words + 3, ids); break;
    default: break;
    }
    return end;
}

size_t vulkan_respell_matrices(const uint32_t *from, size_t count, uint32_t *to) {
    known_ids ids = {0};
    uint32_t *next = to + HEADER_WORDS;
    memcpy(to, from, sizeof *to * HEADER_WORDS);
    for (size_t at = HEADER_WORDS, length; at < count; at += length) {
        length = from[at] >> LENGTH_SHIFT;
        memcpy(next, from + at, sizeof *to * length);
        if ((*next & OPCODE_MASK) == CAPABILITY && next[1] == NV_CAPABILITY) {
            next[1] = KHR_CAPABILITY;
            ids.zero = to[ID_BOUND];
            to[ID_BOUND] += USE_COUNT;
        }
        next = ids.zero ? respell(next, next + length, &ids) : next + length;
    }
    return (size_t)(next - to);
}
