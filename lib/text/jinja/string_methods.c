/* The methods of Python's str. */
#include <string.h>
#include <utf8proc.h>

#include "text/jinja/builtin.h"

static bool is_stripped(jinja_state *state, jinja_value string, size_t at, jinja_value set) {
    jinja_spend(state, 1);
    if (!jinja_is_given(set)) return jinja_is_space(string.chars[at]);
    return jinja_find(state, jinja_need_string(state, set), jinja_part(string, at, at + 1), 0) >= 0;
}

jinja_value jinja_strip(jinja_state *state, const jinja_call *call) {
    const jinja_value string = jinja_to_string(state, call->self), set = call->arguments[0];
    size_t start = 0, end = string.count;
    if (call->variant & JINJA_LEFT) {
        while (start < end && is_stripped(state, string, start, set)) start++;
    }
    if (call->variant & JINJA_RIGHT) {
        while (start < end && is_stripped(state, string, end - 1, set)) end--;
    }
    return jinja_part(string, start, end);
}

jinja_value jinja_replace(jinja_state *state, const jinja_call *call) {
    const jinja_value string = jinja_flavored(jinja_to_string(state, call->self), JINJA_PLAIN);
    const jinja_value old = jinja_to_string(state, call->arguments[0]);
    const jinja_value new = jinja_to_string(state, call->arguments[1]);
    jinja_buffer text = {0};
    size_t copied = 0, from = 0;
    for (uint64_t left = jinja_integer_or(state, call->arguments[2], -1); left; left--) {
        const int64_t at = jinja_find(state, string, old, from);
        if (at < 0) break;
        jinja_put_string(state, &text, jinja_part(string, copied, at));
        jinja_put_string(state, &text, new);
        copied = at + old.count;
        from = copied + !old.count;
    }
    if (!from) return string;
    jinja_put_string(state, &text, jinja_part(string, copied, string.count));
    return jinja_string(&text);
}

static bool is_cased(jinja_char c) {
    const utf8proc_category_t category = utf8proc_category(jinja_code(c));
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static void put_lower(jinja_state *state, jinja_buffer *text, jinja_value string, size_t at) {
    enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2 };
    const jinja_char mark = string.chars[at] & JINJA_LITERAL;
    const int32_t code = jinja_code(string.chars[at]);
    const bool is_final_sigma = code == SIGMA && at && is_cased(string.chars[at - 1]) &&
                                (at + 1 == string.count || !is_cased(string.chars[at + 1]));
    jinja_put(state, text, (is_final_sigma ? FINAL_SIGMA : utf8proc_tolower(code)) | mark);
    if (code == DOTTED_I) jinja_put(state, text, DOT_ABOVE | mark);
}

/* A small letter that folds to several, such as sharp s, has as many capitals. */
static void put_upper(jinja_state *state, jinja_buffer *text, jinja_char c, bool is_title) {
    int32_t letters[4] = {jinja_code(c)};
    utf8proc_ssize_t count = 1;
    if (letters[0] >= 0x80 && utf8proc_category(letters[0]) == UTF8PROC_CATEGORY_LL) {
        count = utf8proc_decompose_char(letters[0], letters, COUNT_OF(letters), UTF8PROC_CASEFOLD,
                                        NULL);
    }
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        const int32_t letter = !is_title ? utf8proc_toupper(letters[i])
                               : i       ? letters[i]
                                         : utf8proc_totitle(letters[i]);
        jinja_put(state, text, letter | (c & JINJA_LITERAL));
    }
}

static bool takes_capital(int variant, jinja_value string, size_t at) {
    if (variant == JINJA_LOWER) return false;
    if (variant == JINJA_UPPER || !at) return true;
    const int32_t before = jinja_code(string.chars[at - 1]);
    if (variant == JINJA_TITLE) return !is_cased(before);
    return variant == JINJA_TITLE_FILTER &&
           (jinja_is_space(before) || (before && before < 0x80 && strchr("-({[<", before)));
}

jinja_value jinja_change_case(jinja_state *state, const jinja_call *call) {
    const jinja_value string = jinja_to_string(state, call->self);
    const bool is_title = call->variant == JINJA_CAPITALIZE || call->variant == JINJA_TITLE;
    jinja_buffer text = {0};
    for (size_t i = 0; i < string.count; i++) {
        if (takes_capital(call->variant, string, i)) {
            put_upper(state, &text, string.chars[i], is_title);
        } else {
            put_lower(state, &text, string, i);
        }
    }
    return jinja_flavored(jinja_string(&text), string.flavor);
}

static bool is_in_class(int variant, jinja_char c) {
    const utf8proc_category_t category = utf8proc_category(jinja_code(c));
    const bool is_letter = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
    switch (variant) {
    case JINJA_DIGITS: return category == UTF8PROC_CATEGORY_ND;
    case JINJA_LETTERS: return is_letter;
    case JINJA_ALPHANUMERIC:
        return is_letter || (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO);
    case JINJA_SPACES: return jinja_is_space(c);
    case JINJA_LOWERS: return category == UTF8PROC_CATEGORY_LL;
    default: return category == UTF8PROC_CATEGORY_LU;
    }
}

jinja_value jinja_has_class(jinja_state *state, const jinja_call *call) {
    const jinja_value string = jinja_to_string(state, call->self);
    jinja_spend(state, string.count);
    bool has_any = false;
    for (size_t i = 0; i < string.count; i++) {
        if (call->variant >= JINJA_LOWERS && !is_cased(string.chars[i])) continue;
        if (!is_in_class(call->variant, string.chars[i])) return jinja_boolean(false);
        has_any = true;
    }
    return jinja_boolean(has_any);
}

static jinja_value split_at_spaces(jinja_state *state, jinja_value string, uint64_t splits) {
    jinja_buffer parts = {0};
    jinja_spend(state, string.count);
    for (size_t at = 0;; splits--) {
        while (at < string.count && jinja_is_space(string.chars[at])) at++;
        if (at == string.count) return jinja_list(&parts, JINJA_PLAIN);
        const size_t start = at;
        while (at < string.count && (!splits || !jinja_is_space(string.chars[at]))) at++;
        jinja_push(state, &parts, jinja_part(string, start, at));
    }
}

static jinja_value split_at(jinja_state *state, jinja_value string, jinja_value separator,
                            uint64_t splits) {
    if (!jinja_is_given(separator)) return split_at_spaces(state, string, splits);
    if (!jinja_need_string(state, separator).count) jinja_fail(state, "the separator is empty");
    jinja_buffer parts = {0};
    size_t start = 0;
    for (int64_t at; splits-- && (at = jinja_find(state, string, separator, start)) >= 0;) {
        jinja_push(state, &parts, jinja_part(string, start, at));
        start = at + separator.count;
    }
    jinja_push(state, &parts, jinja_part(string, start, string.count));
    return jinja_list(&parts, JINJA_PLAIN);
}

/* The methods that work from the right mirror their input and their result. */
static jinja_value mirror(jinja_state *state, const jinja_call *call, jinja_value value) {
    if (call->variant != JINJA_RIGHT || !jinja_is_given(value)) return value;
    const jinja_value whole = jinja_of_kind(JINJA_NONE);
    return jinja_slice(state, value, whole, whole, jinja_integer(-1));
}

static jinja_value mirror_each(jinja_state *state, const jinja_call *call, jinja_value list) {
    if (call->variant != JINJA_RIGHT) return list;
    jinja_buffer parts = {0};
    for (size_t i = list.count; i--;) jinja_push(state, &parts, mirror(state, call, list.items[i]));
    return jinja_list(&parts, list.flavor);
}

static jinja_value split(jinja_state *state, const jinja_call *call) {
    const jinja_value string = mirror(state, call, call->self);
    const jinja_value separator = mirror(state, call, call->arguments[0]);
    const int64_t splits = jinja_integer_or(state, call->arguments[1], -1);
    return mirror_each(state, call, split_at(state, string, separator, splits));
}

static jinja_value partition(jinja_state *state, const jinja_call *call) {
    const jinja_value string = mirror(state, call, call->self);
    const jinja_value separator = mirror(state, call, jinja_need_string(state, call->arguments[0]));
    const int64_t at = jinja_find(state, string, separator, 0);
    const size_t cuts[] = {0, at < 0 ? string.count : at,
                           at < 0 ? string.count : at + separator.count, string.count};
    jinja_buffer parts = {0};
    for (size_t i = 0; i < 3; i++)
        jinja_push(state, &parts, jinja_part(string, cuts[i], cuts[i + 1]));
    return mirror_each(state, call, jinja_list(&parts, JINJA_TUPLE));
}

static bool ends_line(int32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

jinja_value jinja_split_lines(jinja_state *state, jinja_value string, bool keeps_ends) {
    jinja_buffer lines = {0};
    jinja_spend_scan(state, string.count);
    for (size_t start = 0, next = 0; start < string.count; start = next) {
        size_t end = start;
        while (end < string.count && !ends_line(jinja_code(string.chars[end]))) end++;
        next = MIN_OF(end + 1, string.count);
        next += next < string.count && jinja_code(string.chars[end]) == '\r' &&
                jinja_code(string.chars[next]) == '\n';
        jinja_push(state, &lines, jinja_part(string, start, keeps_ends ? next : end));
    }
    return jinja_list(&lines, JINJA_PLAIN);
}

static jinja_value split_lines(jinja_state *state, const jinja_call *call) {
    return jinja_split_lines(state, call->self, jinja_truth(call->arguments[0]));
}

/* The part of `self` between the second and third arguments. */
static jinja_value searched_part(jinja_state *state, const jinja_call *call) {
    return jinja_slice(state, call->self, call->arguments[1], call->arguments[2], jinja_integer(1));
}

static bool has_at_side(jinja_state *state, jinja_value string, jinja_value affix, int side) {
    return jinja_need_string(state, affix).count <= string.count &&
           jinja_matches_at(state, string, side == JINJA_LEFT ? 0 : string.count - affix.count,
                            affix);
}

static jinja_value has_affix(jinja_state *state, const jinja_call *call) {
    const jinja_value string = searched_part(state, call), *affixes = call->arguments;
    size_t count = 1;
    if (affixes->flavor == JINJA_TUPLE) {
        count = affixes->count;
        affixes = affixes->items;
    }
    jinja_spend(state, count);
    for (size_t i = 0; i < count; i++) {
        if (has_at_side(state, string, affixes[i], call->variant)) return jinja_boolean(true);
    }
    return jinja_boolean(false);
}

static jinja_value remove_affix(jinja_state *state, const jinja_call *call) {
    const jinja_value string = call->self, affix = call->arguments[0];
    if (!has_at_side(state, string, affix, call->variant)) return string;
    return call->variant == JINJA_LEFT ? jinja_part(string, affix.count, string.count)
                                       : jinja_part(string, 0, string.count - affix.count);
}

static jinja_value find(jinja_state *state, const jinja_call *call) {
    const jinja_value string = searched_part(state, call);
    const jinja_value part = jinja_need_string(state, call->arguments[0]);
    int64_t at = jinja_find(state, mirror(state, call, string), mirror(state, call, part), 0);
    if (at < 0) return jinja_integer(-1);
    if (call->variant == JINJA_RIGHT) at = string.count - part.count - at;
    return jinja_integer(at + (string.chars - call->self.chars));
}

static jinja_value find_or_fail(jinja_state *state, const jinja_call *call) {
    const jinja_value at = find(state, call);
    if (at.integer < 0) jinja_fail(state, "index: the substring is not found");
    return at;
}

static jinja_value count_parts(jinja_state *state, const jinja_call *call) {
    const jinja_value string = searched_part(state, call);
    const jinja_value part = jinja_need_string(state, call->arguments[0]);
    int64_t count = 0;
    for (int64_t at = 0; (at = jinja_find(state, string, part, at)) >= 0; count++) {
        at += MAX_OF(part.count, 1);
    }
    return jinja_integer(count);
}

jinja_value jinja_join(jinja_state *state, jinja_value separator, jinja_value items) {
    jinja_buffer text = {0};
    for (size_t i = 0; i < items.count; i++) {
        if (i) jinja_print(state, &text, separator);
        jinja_spend(state, 1);
        jinja_print(state, &text, items.items[i]);
    }
    return jinja_string(&text);
}

static jinja_value join(jinja_state *state, const jinja_call *call) {
    const jinja_value items = jinja_iterate(state, call->arguments[0]);
    for (size_t i = 0; i < items.count; i++) jinja_need_string(state, items.items[i]);
    return jinja_join(state, call->self, items);
}

/* ljust() and rjust(); the variant is the side that the text keeps. */
static jinja_value justify(jinja_state *state, const jinja_call *call) {
    const int64_t width = jinja_need_integer(state, call->arguments[0]);
    const jinja_value fill = call->arguments[1];
    if (jinja_is_given(fill) && jinja_need_string(state, fill).count != 1) {
        jinja_fail_type(state, fill, "one character");
    }
    jinja_buffer text = {0};
    if (call->variant == JINJA_LEFT) jinja_put_string(state, &text, call->self);
    for (int64_t i = call->self.count; i < width; i++) {
        jinja_put(state, &text, jinja_is_given(fill) ? fill.chars[0] : ' ');
    }
    if (call->variant == JINJA_RIGHT) jinja_put_string(state, &text, call->self);
    return jinja_string(&text);
}

const jinja_builtin jinja_string_methods[] = {
    {"strip", jinja_strip, "chars", JINJA_LEFT | JINJA_RIGHT},
    {"lstrip", jinja_strip, "chars", JINJA_LEFT},
    {"rstrip", jinja_strip, "chars", JINJA_RIGHT},
    {"split", split, "sep maxsplit", JINJA_LEFT},
    {"rsplit", split, "sep maxsplit", JINJA_RIGHT},
    {"splitlines", split_lines, "keepends", 0},
    {"partition", partition, "sep", JINJA_LEFT},
    {"rpartition", partition, "sep", JINJA_RIGHT},
    {"startswith", has_affix, "prefix start end", JINJA_LEFT},
    {"endswith", has_affix, "suffix start end", JINJA_RIGHT},
    {"removeprefix", remove_affix, "prefix", JINJA_LEFT},
    {"removesuffix", remove_affix, "suffix", JINJA_RIGHT},
    {"find", find, "sub start end", JINJA_LEFT},
    {"rfind", find, "sub start end", JINJA_RIGHT},
    {"index", find_or_fail, "sub start end", JINJA_LEFT},
    {"rindex", find_or_fail, "sub start end", JINJA_RIGHT},
    {"count", count_parts, "sub start end", 0},
    {"replace", jinja_replace, "old new count", 0},
    {"join", join, "iterable", 0},
    {"format", jinja_brace_format, NULL, 0},
    {"ljust", justify, "width fillchar", JINJA_LEFT},
    {"rjust", justify, "width fillchar", JINJA_RIGHT},
    {"lower", jinja_change_case, "", JINJA_LOWER},
    {"upper", jinja_change_case, "", JINJA_UPPER},
    {"capitalize", jinja_change_case, "", JINJA_CAPITALIZE},
    {"title", jinja_change_case, "", JINJA_TITLE},
    {"isdigit", jinja_has_class, "", JINJA_DIGITS},
    {"isalpha", jinja_has_class, "", JINJA_LETTERS},
    {"isalnum", jinja_has_class, "", JINJA_ALPHANUMERIC},
    {"isspace", jinja_has_class, "", JINJA_SPACES},
    {"islower", jinja_has_class, "", JINJA_LOWERS},
    {"isupper", jinja_has_class, "", JINJA_UPPERS},
    {0},
};
