/* The grid types' points and packing. kernels/quant has their diagrams. */
#include <pthread.h>

#include "quant/bits.h"
#include "quant/dialect_c.h"
#include "quant/grid.h"
#include "quant/unpack.h"

/* Filled on first use. IQ1's second 2048 points are the first ones, moved down instead of up. */
static float iq1_points[8 * 4096], iq2_xxs_points[8 * 256], iq2_xs_points[8 * 512],
    iq2_s_points[8 * 1024], iq3_xxs_points[4 * 256], iq3_s_points[4 * 512];

static void set_four_coordinates(float *coordinates, uint count, uint point, uint part,
                                 uint values) {
    for (uint i = 0; i < 4; i++)
        coordinates[(4 * part + i) * count + point] = (int8_t)(values >> 8 * i);
}

static void fill_iq2(float *coordinates, const uint *grid, uint count) {
    for (uint point = 0; point < count; point++)
        for (uint part = 0; part < 2; part++)
            set_four_coordinates(coordinates, count, point, part, iq2_values(grid[point], 0, part));
}

static void fill_iq3(float *coordinates, const uint *grid, uint count) {
    for (uint point = 0; point < count; point++)
        set_four_coordinates(coordinates, count, point, 0, grid[point]);
}

static void fill_points(void) {
    for (uint point = 0; point < 4096; point++) {
        for (uint part = 0; part < 2; part++) {
            uint values = iq1_values(grid_iq1[point % 2048], point / 2048, part);
            set_four_coordinates(iq1_points, 4096, point, part, values);
        }
    }
    fill_iq2(iq2_xxs_points, grid_iq2_xxs, 256);
    fill_iq2(iq2_xs_points, grid_iq2_xs, 512);
    fill_iq2(iq2_s_points, grid_iq2_s, 1024);
    fill_iq3(iq3_xxs_points, grid_iq3_xxs, 256);
    fill_iq3(iq3_s_points, grid_iq3_s, 512);
}

static uint32_t scale_and_signs(const grid_block *choice, int group) {
    uint32_t word = (uint32_t)choice->scales[group] << 28;
    for (int i = 0; i < 4; i++) word |= (choice->signs[4 * group + i] & 127u) << 7 * i;
    return word;
}

static void store_low_bytes(uint8_t *bytes, const uint16_t *points, int count) {
    for (int i = 0; i < count; i++) bytes[i] = (uint8_t)points[i];
}

static void store_top_bits(uint8_t *bytes, const uint16_t *points, int count, int width) {
    uint8_t tops[64];
    for (int i = 0; i < count; i++) tops[i] = (uint8_t)(points[i] >> 8);
    store_fields(bytes, tops, count, 0, width, 1);
}

static void pack_iq2_xxs(const grid_block *choice, uint8_t *block) {
    store_half(block, choice->stored_unit);
    for (int group = 0; group < 8; group++) {
        store_low_bytes(block + 2 + 8 * group, choice->points + 4 * group, 4);
        store_u32(block + 6 + 8 * group, scale_and_signs(choice, group));
    }
}

static void pack_iq2_xs(const grid_block *choice, uint8_t *block) {
    store_half(block, choice->stored_unit);
    for (int i = 0; i < 32; i++)
        store_u16(block + 2 + 2 * i, (uint16_t)(choice->points[i] | choice->signs[i] << 9));
    store_fields(block + 66, choice->scales, 16, 0, 4, 1);
}

static void pack_iq2_s(const grid_block *choice, uint8_t *block) {
    store_half(block, choice->stored_unit);
    store_low_bytes(block + 2, choice->points, 32);
    memcpy(block + 34, choice->signs, 32);
    store_top_bits(block + 66, choice->points, 32, 2);
    store_fields(block + 74, choice->scales, 16, 0, 4, 1);
}

static void pack_iq3_xxs(const grid_block *choice, uint8_t *block) {
    store_half(block, choice->stored_unit);
    store_low_bytes(block + 2, choice->points, 64);
    for (int group = 0; group < 8; group++)
        store_u32(block + 66 + 4 * group, scale_and_signs(choice, group));
}

static void pack_iq3_s(const grid_block *choice, uint8_t *block) {
    store_half(block, choice->stored_unit);
    store_low_bytes(block + 2, choice->points, 64);
    store_top_bits(block + 66, choice->points, 64, 1);
    memcpy(block + 74, choice->signs, 32);
    store_fields(block + 106, choice->scales, 8, 0, 4, 1);
}

static void pack_iq1_s(const grid_block *choice, uint8_t *block) {
    store_half(block, choice->stored_unit);
    store_low_bytes(block + 2, choice->points, 32);
    for (int group = 0; group < 8; group++) {
        const uint16_t *points = choice->points + 4 * group;
        int word = (points[0] >> 11) << 15 | choice->scales[group] << 12;
        for (int i = 0; i < 4; i++) word |= (points[i] >> 8 & 7) << 3 * i;
        store_u16(block + 34 + 2 * group, (uint16_t)word);
    }
}

static void pack_iq1_m(const grid_block *choice, uint8_t *block) {
    uint16_t unit = half_from_float(choice->stored_unit);
    store_low_bytes(block, choice->points, 32);
    store_top_bits(block + 32, choice->points, 32, 4);
    for (int n = 0; n < 4; n++) {
        int word = (unit >> 4 * n & 15) << 12;
        for (int i = 0; i < 4; i++) word |= choice->scales[4 * n + i] << 3 * i;
        store_u16(block + 48 + 2 * n, (uint16_t)word);
    }
}

static const grid_format formats[INGOT_TYPE_LIMIT] = {
    [INGOT_IQ1_S] = {8, 4096, 2, 32, 8, GRID_NO_SIGNS, 8, 9, iq1_points, pack_iq1_s},
    [INGOT_IQ1_M] = {8, 4096, 1, 16, 8, GRID_NO_SIGNS, 8, 9, iq1_points, pack_iq1_m},
    [INGOT_IQ2_XXS] = {8, 256, 1, 32, 16, GRID_EVEN_SIGNS, 8, 43, iq2_xxs_points, pack_iq2_xxs},
    [INGOT_IQ2_XS] = {8, 512, 1, 16, 16, GRID_EVEN_SIGNS, 8, 43, iq2_xs_points, pack_iq2_xs},
    [INGOT_IQ2_S] = {8, 1024, 1, 16, 16, GRID_FREE_SIGNS, 8, 43, iq2_s_points, pack_iq2_s},
    [INGOT_IQ3_XXS] = {4, 256, 1, 32, 16, GRID_EVEN_SIGNS, 4, 62, iq3_xxs_points, pack_iq3_xxs},
    [INGOT_IQ3_S] = {4, 512, 1, 32, 16, GRID_FREE_SIGNS, 1, 15, iq3_s_points, pack_iq3_s},
};

const grid_format *quant_grid_format_of(ingot_type type) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_points);
    return &formats[type];
}
