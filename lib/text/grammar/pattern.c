/* Regular expressions, as grammars for the inside of a JSON string. Validators differ on what \d,
 * \w, \s and . hold beyond ASCII, so only characters that suit them all are produced. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "text/grammar/schema.h"

/* Text before an unanchored match is bounded, since a model cannot close the string until the
 * match is there, and might never write it. */
enum { LONGEST_LEAD_IN = 64 };

typedef struct {
    grammar_id id;
    int64_t shortest, longest; /* in characters */
} piece;

static const piece empty_piece = {GRAMMAR_END, 0, 0};

static piece read_choices(grammar_reader *reader);

static int64_t saturate(double length) {
    return length >= 0x1p53 ? GRAMMAR_UNBOUNDED : (int64_t)length;
}

static piece join(grammar_network *network, piece first, piece second) {
    return (piece){grammar_sequence(network, first.id, second.id),
                   saturate((double)first.shortest + (double)second.shortest),
                   saturate((double)first.longest + (double)second.longest)};
}

static piece repeat(grammar_network *network, piece body, int64_t least, int64_t most) {
    return (piece){grammar_repeat(network, body.id, least, most),
                   saturate((double)body.shortest * (double)least),
                   saturate((double)body.longest * (double)most)};
}

/* Adds \d, \W or the like: what it surely holds or, if `is_wide`, all that it might. */
static void add_shorthand(grammar_network *network, grammar_set *set, int letter, bool is_wide) {
    static const grammar_range other_spaces[] = {
        {0x1C, 0x1F},     {0x85, 0x85},     {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
        {0x2028, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    const int name = tolower(letter);
    grammar_set own = {0};
    for (const char *ends = name == 'd'   ? "09"
                            : name == 'w' ? "09AZ__az"
                                          : "\t\r  ";
         *ends; ends += 2) {
        grammar_set_add(network, &own, ends[0], ends[1]);
    }
    if (is_wide == (name == letter)) {
        if (name != 's') grammar_set_add(network, &own, 0x80, GRAMMAR_LAST_CHARACTER);
        for (size_t i = 0; name == 's' && i < COUNT_OF(other_spaces); i++) {
            grammar_set_add(network, &own, other_spaces[i].low, other_spaces[i].high);
        }
    }
    if (name != letter) grammar_set_invert(network, &own, GRAMMAR_LAST_CHARACTER);
    for (size_t i = 0; i < own.count; i++)
        grammar_set_add(network, set, own.ranges[i].low, own.ranges[i].high);
    free(own.ranges);
}

/* Returns a character, or -1 after adding a shorthand to `set`. */
static int32_t read_member(grammar_reader *reader, grammar_set *set, bool is_wide) {
    static const char controls[] = "nrtfv";
    if (!grammar_take(reader, "\\")) return grammar_take_character(reader);
    const int32_t letter = grammar_take_character(reader);
    if (letter >= 0x80 || !isalnum(letter)) return letter;
    if (letter == 'x' || letter == 'u') return grammar_take_hex(reader, letter == 'x' ? 2 : 4);
    if (strchr(controls, letter)) return "\n\r\t\f\v"[strchr(controls, letter) - controls];
    if (!strchr("dDwWsS", letter)) grammar_fail(reader->network, "\\%c is not supported", letter);
    add_shorthand(reader->network, set, letter, is_wide);
    return -1;
}

static void read_class(grammar_reader *reader, grammar_set *set) {
    const bool is_negated = grammar_take(reader, "^");
    if (grammar_sees(reader, "]")) grammar_fail(reader->network, "a class may not start with ]");
    while (grammar_peek(reader) >= 0 && !grammar_sees(reader, "]")) {
        const int32_t low = read_member(reader, set, is_negated);
        if (low < 0) continue;
        int32_t high = low;
        if (grammar_take(reader, "-]")) {
            reader->at -= 2;
        } else if (grammar_take(reader, "-")) {
            high = read_member(reader, set, is_negated);
        }
        if (low > high) grammar_fail(reader->network, "a range of characters is not valid");
        grammar_set_add(reader->network, set, low, high);
    }
    grammar_expect(reader, "]");
    if (is_negated) grammar_set_invert(reader->network, set, GRAMMAR_LAST_CHARACTER);
}

static piece read_atom(grammar_reader *reader) {
    grammar_network *network = reader->network;
    if (grammar_take(reader, "(?:") || grammar_take(reader, "(")) {
        if (grammar_sees(reader, "?")) grammar_fail(network, "only ( and (?: groups are supported");
        const piece group =
            grammar_descend(network, &reader->depth) ? read_choices(reader) : empty_piece;
        reader->depth--;
        grammar_expect(reader, ")");
        return group;
    }
    grammar_set set = {0};
    if (grammar_sees(reader, "^$*+?{")) {
        grammar_fail(network, "%c is not supported in this place", grammar_peek(reader));
    } else if (grammar_take(reader, "[")) {
        read_class(reader, &set);
    } else if (grammar_take(reader, ".")) {
        grammar_set_add(network, &set, '\n', '\n');
        grammar_set_add(network, &set, '\r', '\r');
        grammar_set_add(network, &set, 0x2028, 0x2029);
        grammar_set_invert(network, &set, GRAMMAR_LAST_CHARACTER);
    } else {
        const int32_t code = read_member(reader, &set, false);
        if (code >= 0) grammar_set_add(network, &set, code, code);
    }
    return (piece){grammar_json_character(network, &set), 1, 1};
}

/* Pieces in a row. The widest repetition of one character is kept apart, so that its counts can
 * be narrowed to meet minLength and maxLength. */
typedef struct {
    piece before, unit, after;
    int64_t least, most;
} row;

static piece join_row(grammar_network *network, const row *parts) {
    const piece middle = repeat(network, parts->unit, parts->least, parts->most);
    return join(network, parts->before, join(network, middle, parts->after));
}

static void extend_row(grammar_network *network, row *parts, piece atom, int64_t least,
                       int64_t most) {
    if (atom.shortest == 1 && atom.longest == 1 && most - least > parts->most - parts->least) {
        *parts = (row){join_row(network, parts), atom, empty_piece, least, most};
    } else {
        parts->after = join(network, parts->after, repeat(network, atom, least, most));
    }
}

static row read_row(grammar_reader *reader) {
    row parts = {empty_piece, empty_piece, empty_piece, 0, 0};
    while (grammar_peek(reader) >= 0 && !grammar_sees(reader, reader->depth ? "|)" : "|)$")) {
        const piece atom = read_atom(reader);
        const size_t start = reader->at;
        int64_t least = 1, most = 1;
        if (grammar_take_repetition(reader, &least, &most)) grammar_take(reader, "?");
        if (memchr(reader->text.data + start, ' ', reader->at - start)) {
            grammar_fail(reader->network, "a count may not hold spaces");
        }
        extend_row(reader->network, &parts, atom, least, most);
    }
    return parts;
}

static piece read_choices(grammar_reader *reader) {
    piece result = {GRAMMAR_NOTHING, GRAMMAR_UNBOUNDED, 0};
    do {
        const row parts = read_row(reader);
        const piece choice = join_row(reader->network, &parts);
        result = (piece){grammar_choice(reader->network, result.id, choice.id),
                         MIN_OF(result.shortest, choice.shortest),
                         MAX_OF(result.longest, choice.longest)};
    } while (grammar_take(reader, "|"));
    return result;
}

/* One of the pattern's outermost alternatives. Any text may stand where it has no anchor. */
static grammar_id read_branch(grammar_reader *reader, piece any, int64_t least, int64_t most) {
    grammar_network *network = reader->network;
    const bool is_open_before = !grammar_take(reader, "^");
    row parts = read_row(reader);
    const bool is_open_after = !grammar_take(reader, "$");
    const piece padding = repeat(network, any, 0, LONGEST_LEAD_IN);
    if (most == GRAMMAR_UNBOUNDED && is_open_before)
        parts.before = join(network, padding, parts.before);
    if (is_open_after && (most == GRAMMAR_UNBOUNDED || parts.least == parts.most)) {
        extend_row(network, &parts, any, 0, GRAMMAR_UNBOUNDED);
    }
    const piece rest = join(network, parts.before, parts.after);
    parts.least = MAX_OF(parts.least, least - rest.shortest);
    if (most != GRAMMAR_UNBOUNDED) parts.most = MIN_OF(parts.most, most - rest.longest);
    if (parts.least > parts.most) {
        return grammar_fail(network, "it is not supported with this minLength or maxLength");
    }
    return join_row(network, &parts).id;
}

grammar_id schema_pattern(schema_compiler *compiler, ingot_text pattern, int64_t least,
                          int64_t most) {
    grammar_network *network = compiler->network;
    if (!schema_spend(compiler, pattern.size / 16)) return GRAMMAR_NOTHING;
    grammar_reader reader = {.network = network, .text = pattern};
    grammar_id result = GRAMMAR_NOTHING;
    do {
        result = grammar_choice(
            network, result, read_branch(&reader, (piece){compiler->character, 1, 1}, least, most));
    } while (grammar_take(&reader, "|"));
    if (reader.at < pattern.size) grammar_fail(network, "a ) or a $ is out of place");
    if (network->has_failed) error_prefix(network->error, "the pattern '%.*s'", TEXT_ARGS(pattern));
    return result;
}
