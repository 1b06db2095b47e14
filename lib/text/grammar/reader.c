/* The pieces of syntax that GBNF and patterns have in common. */
#include <string.h>
#include <utf8proc.h>

#include "text/grammar/network.h"

int grammar_peek(const grammar_reader *reader) {
    if (reader->at == reader->text.size || reader->network->has_failed) return -1;
    return (uint8_t)reader->text.data[reader->at];
}

bool grammar_sees(const grammar_reader *reader, const char *choices) {
    return grammar_peek(reader) > 0 && strchr(choices, grammar_peek(reader));
}

bool grammar_take(grammar_reader *reader, const char *word) {
    const size_t size = strlen(word);
    if (grammar_peek(reader) < 0 || size > reader->text.size - reader->at ||
        memcmp(reader->text.data + reader->at, word, size)) {
        return false;
    }
    reader->at += size;
    return true;
}

void grammar_expect(grammar_reader *reader, const char *word) {
    if (!grammar_take(reader, word)) grammar_fail(reader->network, "expected %s", word);
}

int32_t grammar_take_character(grammar_reader *reader) {
    int32_t code = 0;
    const size_t left = reader->text.size - reader->at;
    const utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)reader->text.data + reader->at, MIN_OF(left, 4), &code);
    if (size <= 0) {
        grammar_fail(reader->network, left ? "the text is not UTF-8" : "the text ends too soon");
        return 0;
    }
    reader->at += size;
    return code;
}

int32_t grammar_take_hex(grammar_reader *reader, int digits) {
    uint32_t code = 0;
    for (; digits && grammar_sees(reader, "0123456789abcdefABCDEF"); digits--) {
        const char digit = reader->text.data[reader->at++];
        code = code * 16 + (digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    if (!digits && code <= GRAMMAR_LAST_CHARACTER) return (int32_t)code;
    grammar_fail(reader->network, "an escape does not give a character in hexadecimal");
    return 0;
}

int64_t grammar_take_number(grammar_reader *reader) {
    int64_t number = -1;
    while (grammar_sees(reader, "0123456789")) {
        number = MAX_OF(number, 0) * 10 + reader->text.data[reader->at++] - '0';
        if (number > INT32_MAX) grammar_fail(reader->network, "a number is over %d", INT32_MAX);
    }
    return number;
}

static int64_t take_count(grammar_reader *reader) {
    while (grammar_take(reader, " ")) continue;
    const int64_t count = grammar_take_number(reader);
    while (grammar_take(reader, " ")) continue;
    return count;
}

bool grammar_take_repetition(grammar_reader *reader, int64_t *least, int64_t *most) {
    if (!grammar_sees(reader, "*+?{")) return false;
    const char sign = reader->text.data[reader->at++];
    *least = sign == '+';
    *most = sign == '?' ? 1 : GRAMMAR_UNBOUNDED;
    if (sign != '{') return true;
    const int64_t low = take_count(reader),
                  high = grammar_take(reader, ",") ? take_count(reader) : low;
    grammar_expect(reader, "}");
    *least = MAX_OF(low, 0);
    if (high >= 0) *most = high;
    if (*least > *most || (low < 0 && high < 0)) {
        grammar_fail(reader->network, "a repetition needs {m}, {m,} or {m,n} with m <= n");
    }
    return !reader->network->has_failed;
}

bool grammar_descend(grammar_network *network, int *depth) {
    if (++*depth > GRAMMAR_MAX_DEPTH)
        grammar_fail(network, "it nests over %d deep", GRAMMAR_MAX_DEPTH);
    return !network->has_failed;
}
