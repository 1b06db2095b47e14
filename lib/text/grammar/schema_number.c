/* Numbers between bounds, spelled digit by digit. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "text/grammar/schema.h"

/* An integer fits 64 bits, and the whole part of a number is exact as a double. */
enum { INTEGER_DIGITS = 18, WHOLE_DIGITS = 15, FRACTION_DIGITS = 20 };

/* Magnitudes padded with zeros to one width, with no point. */
typedef struct {
    char low[WHOLE_DIGITS + FRACTION_DIGITS + 1], high[WHOLE_DIGITS + FRACTION_DIGITS + 1];
    int whole_digits;
} digit_range;

/* What is known of the digits so far. */
enum { AT_LOW = 1, AT_HIGH = 2, ALL_ZEROS = 4, SITUATIONS = 8 };

/* The digit at `at` and all that follows, given the grammar for each situation after it. */
static grammar_id digit_choices(grammar_network *network, const digit_range *range, int at,
                                int situation, const grammar_id *after) {
    const int low = situation & AT_LOW ? range->low[at] : '0';
    const int high = situation & AT_HIGH ? range->high[at] : '9';
    grammar_id result = GRAMMAR_NOTHING;
    for (int digit = low, last; digit <= high; digit = last + 1) {
        last = digit == low ? digit : MAX_OF(digit, high - 1);
        const bool is_padding =
            situation & ALL_ZEROS && digit == '0' && at + 1 < range->whole_digits;
        const grammar_id next =
            after[(digit == low ? situation & AT_LOW : 0) |
                  (digit == high ? situation & AT_HIGH : 0) | (is_padding ? ALL_ZEROS : 0)];
        result = grammar_choice(network, result,
                                is_padding ? next : grammar_byte(network, digit, last, next));
    }
    return result;
}

static grammar_id spell_range(grammar_network *network, const digit_range *range) {
    if (strcmp(range->low, range->high) > 0) return GRAMMAR_NOTHING;
    grammar_id after[SITUATIONS] = {GRAMMAR_END}, here[SITUATIONS];
    for (int at = (int)strlen(range->low); at--;) {
        const bool is_low_reached = !range->low[at + strspn(range->low + at, "0")];
        for (int situation = 0; situation < SITUATIONS; situation++) {
            grammar_id rest = digit_choices(network, range, at, situation, after);
            if (at == range->whole_digits) rest = grammar_byte(network, '.', '.', rest);
            const bool may_stop =
                at >= range->whole_digits && (is_low_reached || !(situation & AT_LOW));
            here[situation] = may_stop ? grammar_optional(network, rest) : rest;
        }
        memcpy(after, here, sizeof after);
    }
    return after[AT_LOW | AT_HIGH | ALL_ZEROS];
}

static grammar_id integers_between(grammar_network *network, long double low, long double high) {
    high = fminl(high, 1e18L - 1);
    if (low > high) return GRAMMAR_NOTHING;
    digit_range range = {.whole_digits = INTEGER_DIGITS};
    snprintf(range.low, sizeof range.low, "%0*" PRId64, INTEGER_DIGITS, (int64_t)low);
    snprintf(range.high, sizeof range.high, "%0*" PRId64, INTEGER_DIGITS, (int64_t)high);
    return spell_range(network, &range);
}

/* Digits that read back as `bound`, or as just inside it: `inward` is 1 for a lower bound and -1
 * for an upper one. They are the shortest such, so that a bound of 0.1 allows "0.1". */
static void write_bound(char *digits, double bound, int inward) {
    char text[64];
    int decimals = 0;
    do {
        decimals++;
        snprintf(text, sizeof text, "%0*.*f", WHOLE_DIGITS + 1 + decimals, decimals, bound);
    } while (decimals < FRACTION_DIGITS && strtod(text, NULL) != bound);
    memset(digits, '0', WHOLE_DIGITS + FRACTION_DIGITS);
    memcpy(digits, text, WHOLE_DIGITS);
    memcpy(digits + WHOLE_DIGITS, text + WHOLE_DIGITS + 1, decimals);
    if ((strtod(text, NULL) - bound) * inward >= 0) return;
    char *digit = digits + WHOLE_DIGITS + FRACTION_DIGITS - 1;
    for (; *digit == (inward > 0 ? '9' : '0'); digit--) *digit = inward > 0 ? '0' : '9';
    *digit = (char)(*digit + inward);
}

static grammar_id decimals_between(grammar_network *network, long double low, long double high) {
    high = fminl(high, 1e15 - 1);
    if (low > high) return GRAMMAR_NOTHING;
    digit_range range = {.whole_digits = WHOLE_DIGITS};
    write_bound(range.low, fabs((double)low), 1);
    write_bound(range.high, fabs((double)high), -1);
    return spell_range(network, &range);
}

long double schema_exact(const json_t *number) {
    return json_is_integer(number) ? (long double)json_integer_value(number)
                                   : json_real_value(number);
}

/* The least value allowed or, with a `sign` of -1, the greatest one negated. */
static long double inclusive_bound(const json_t *schema, int sign, bool is_integer) {
    const json_t *closed = json_object_get(schema, sign > 0 ? "minimum" : "maximum");
    const json_t *open =
        json_object_get(schema, sign > 0 ? "exclusiveMinimum" : "exclusiveMaximum");
    long double bound = closed ? sign * schema_exact(closed) : -INFINITY;
    if (open) {
        const long double edge = sign * schema_exact(open);
        bound = fmaxl(bound, is_integer ? floorl(edge) + 1 : nextafter((double)edge, INFINITY));
    }
    if (ingot_text_is(schema_text(json_object_get(schema, "format")), "int32")) {
        bound = fmaxl(bound, sign > 0 ? INT32_MIN : -INT32_MAX);
    }
    return is_integer ? ceill(bound) : bound;
}

bool schema_number_fits(const json_t *schema, const json_t *number) {
    const bool is_integer = schema_type_of(number) == SCHEMA_INTEGER;
    return schema_exact(number) >= inclusive_bound(schema, 1, is_integer) &&
           -schema_exact(number) >= inclusive_bound(schema, -1, is_integer);
}

grammar_id schema_number(schema_compiler *compiler, const json_t *schema, bool is_integer) {
    const long double low = inclusive_bound(schema, 1, is_integer);
    const long double high = -inclusive_bound(schema, -1, is_integer);
    if (isinf(low) && isinf(high)) {
        const char *pattern = is_integer
                                  ? "^(0|-?[1-9]\\d{0,17})$"
                                  : "^-?(0|[1-9]\\d{0,17})(\\.\\d{1,20})?([eE][-+]?\\d\\d?)?$";
        return schema_pattern(compiler, ingot_text_of(pattern), 0, GRAMMAR_UNBOUNDED);
    }
    grammar_network *network = compiler->network;
    grammar_id (*between)(grammar_network *, long double, long double) =
        is_integer ? integers_between : decimals_between;
    const grammar_id negative = between(network, fmaxl(-high, is_integer ? 1 : 1e-20), -low);
    const grammar_id positive = between(network, fmaxl(low, 0), high);
    return grammar_choice(network, positive, grammar_byte(network, '-', '-', negative));
}
