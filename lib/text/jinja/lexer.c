/* Template source to tokens, with transformers' settings: trim_blocks and lstrip_blocks. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "text/jinja/syntax.h"

typedef struct {
    jinja_state *state;
    jinja_value source;
    size_t at;
    size_t counted; /* state->line is the line of this offset */
    jinja_buffer tokens;
} lexer;

/* -1 past the end. */
static int32_t peek(const lexer *lex, size_t ahead) {
    return lex->at + ahead < lex->source.count ? (int32_t)lex->source.chars[lex->at + ahead] : -1;
}

static bool is_one_of(int32_t code, const char *choices) {
    return code > 0 && code < 0x80 && strchr(choices, code);
}

static bool is_digit(int32_t code) { return code >= '0' && code <= '9'; }

static bool take(lexer *lex, const char *ascii) {
    size_t i = 0;
    while (ascii[i] && peek(lex, i) == ascii[i]) i++;
    if (!ascii[i]) lex->at += i;
    return !ascii[i];
}

static void skip_spaces(lexer *lex) {
    while (peek(lex, 0) >= 0 && jinja_is_space(peek(lex, 0))) lex->at++;
}

static void count_lines(lexer *lex) {
    for (; lex->counted < lex->at; lex->counted++) {
        lex->state->line += lex->source.chars[lex->counted] == '\n';
    }
}

static void emit(lexer *lex, jinja_token_kind kind, jinja_value value) {
    count_lines(lex);
    jinja_token *token = jinja_extend(lex->state, &lex->tokens, 1, sizeof *token);
    *token = (jinja_token){kind, lex->state->line, value};
}

static void emit_since(lexer *lex, jinja_token_kind kind, size_t start) {
    emit(lex, kind, jinja_part(lex->source, start, lex->at));
}

/* Takes a closing delimiter with its modifier, and the white space that goes with it. */
static bool take_close(lexer *lex, const char *delimiter) {
    const size_t start = lex->at;
    const bool is_print = delimiter[0] == '}';
    const bool strips = take(lex, "-"), keeps = is_print || (!strips && take(lex, "+"));
    if (!take(lex, delimiter)) {
        lex->at = start;
        return false;
    }
    if (strips) skip_spaces(lex);
    if (!keeps) take(lex, "\n");
    return true;
}

/* Emits the text from `start` to the opening delimiter at `open`, less what that strips. */
static void emit_text(lexer *lex, size_t start, size_t open) {
    const jinja_char *chars = lex->source.chars;
    const jinja_char modifier = open + 2 < lex->source.count ? chars[open + 2] : 0;
    size_t end = open;
    if (modifier == '-') {
        while (end > start && jinja_is_space(chars[end - 1])) end--;
    } else if (open < lex->source.count && modifier != '+' && chars[open + 1] != '{') {
        while (end > start && chars[end - 1] != '\n' && jinja_is_space(chars[end - 1])) end--;
        if (end && chars[end - 1] != '\n') end = open;
    }
    if (end > start) emit(lex, TOKEN_TEXT, jinja_part(lex->source, start, end));
}

static jinja_char take_code(lexer *lex, int base, int most_digits, bool needs_all) {
    char digits[9] = "";
    int count = 0;
    while (count < most_digits &&
           is_one_of(peek(lex, 0), base == 8 ? "01234567" : "0123456789abcdefABCDEF")) {
        digits[count++] = (char)lex->source.chars[lex->at++];
    }
    const unsigned long code = strtoul(digits, NULL, base);
    if ((needs_all && count < most_digits) || code > 0x10FFFF) {
        jinja_fail(lex->state, "a string has a bad escape");
    }
    return code;
}

/* What follows a backslash. One that starts no escape stays, as in Python. */
static jinja_char take_escape(lexer *lex) {
    static const char letters[] = "\\'\"abfnrtv";
    if (is_one_of(peek(lex, 0), letters)) {
        return "\\'\"\a\b\f\n\r\t\v"[strchr(letters, (int)lex->source.chars[lex->at++]) - letters];
    }
    if (is_one_of(peek(lex, 0), "01234567")) return take_code(lex, 8, 3, false);
    if (take(lex, "x")) return take_code(lex, 16, 2, true);
    if (take(lex, "u")) return take_code(lex, 16, 4, true);
    if (take(lex, "U")) return take_code(lex, 16, 8, true);
    if (take(lex, "N")) jinja_fail(lex->state, "\\N escapes are not supported");
    return '\\';
}

static void read_string(lexer *lex) {
    const int32_t quote = (int32_t)lex->source.chars[lex->at++];
    jinja_buffer text = {0};
    while (peek(lex, 0) != quote) {
        if (peek(lex, 0) < 0) jinja_fail(lex->state, "a string is not closed");
        if (take(lex, "\\\n")) continue;
        const jinja_char c = lex->source.chars[lex->at++];
        jinja_put(lex->state, &text, c == '\\' ? take_escape(lex) : c);
    }
    lex->at++;
    emit(lex, TOKEN_CONSTANT, jinja_string(&text));
}

static void take_digits(lexer *lex, jinja_buffer *text, size_t prefix, const char *digits) {
    for (size_t i = 0; i < prefix || is_one_of(peek(lex, 0), digits); i++) {
        const jinja_char c = lex->source.chars[lex->at++];
        if (c != '_') jinja_put(lex->state, text, c);
    }
}

static void read_number(lexer *lex) {
    static const char decimal[] = "0123456789_";
    const bool follows_dot = lex->source.chars[lex->at - 1] == '.'; /* as in pairs.0.1 */
    const int base = take(lex, "0x") ? 16 : take(lex, "0o") ? 8 : take(lex, "0b") ? 2 : 10;
    jinja_buffer text = {0};
    take_digits(lex, &text, 0, base == 16 ? "0123456789_abcdefABCDEF" : decimal);
    const size_t whole_count = text.count;
    if (base == 10 && !follows_dot) {
        if (peek(lex, 0) == '.' && is_digit(peek(lex, 1))) take_digits(lex, &text, 1, decimal);
        const size_t prefix = 1 + is_one_of(peek(lex, 1), "+-");
        if (is_one_of(peek(lex, 0), "eE") && is_digit(peek(lex, prefix))) {
            take_digits(lex, &text, prefix, decimal);
        }
    }
    const char *digits = jinja_utf8(lex->state, jinja_string(&text));
    if (text.count > whole_count) {
        emit(lex, TOKEN_CONSTANT, jinja_float(strtod(digits, NULL)));
        return;
    }
    char *end = NULL;
    errno = 0;
    const int64_t integer = strtoll(digits, &end, base);
    if (errno || *end) jinja_fail(lex->state, "%s is not a 64-bit integer", digits);
    emit(lex, TOKEN_CONSTANT, jinja_integer(integer));
}

static bool is_name_character(int32_t code) {
    return code >= 0x80 ? !jinja_is_space(code) : code == '_' || (code > 0 && isalnum(code));
}

static void read_tag(lexer *lex, const char *delimiter) {
    for (int open_braces = 0;;) {
        skip_spaces(lex);
        const size_t start = lex->at;
        const int32_t code = peek(lex, 0);
        if (code < 0) jinja_fail(lex->state, "'%s' is missing", delimiter);
        count_lines(lex);
        if (open_braces <= 0 && take_close(lex, delimiter)) break;
        if (code == '"' || code == '\'') {
            read_string(lex);
        } else if (is_digit(code)) {
            read_number(lex);
        } else if (is_name_character(code)) {
            while (is_name_character(peek(lex, 0))) lex->at++;
            emit_since(lex, TOKEN_NAME, start);
        } else {
            const bool is_double = (is_one_of(code, "=!<>") && peek(lex, 1) == '=') ||
                                   (is_one_of(code, "*/") && peek(lex, 1) == code);
            open_braces += (code == '{') - (code == '}');
            lex->at += 1 + is_double;
            emit_since(lex, TOKEN_SYMBOL, start);
        }
    }
    emit(lex, TOKEN_CLOSE, jinja_string_of(lex->state, delimiter));
}

/* Takes a whole tag that holds only `name`. */
static bool take_bare_tag(lexer *lex, const char *name) {
    const size_t start = lex->at;
    if (take(lex, "{%-") || take(lex, "{%+") || take(lex, "{%")) {
        skip_spaces(lex);
        const bool has_name = take(lex, name);
        skip_spaces(lex);
        if (has_name && take_close(lex, "%}")) return true;
    }
    lex->at = start;
    return false;
}

static void read_raw(lexer *lex) {
    const jinja_char *chars = lex->source.chars;
    /* trim_blocks does not apply to {% raw %}. */
    if (chars[lex->at - 2] == '}' && chars[lex->at - 4] != '-') lex->at--;
    for (const size_t start = lex->at; lex->at < lex->source.count; lex->at++) {
        const size_t open = lex->at;
        if (!take_bare_tag(lex, "endraw")) continue;
        emit_text(lex, start, open);
        return;
    }
    jinja_fail(lex->state, "'endraw' is missing");
}

static void read_markup(lexer *lex) {
    const size_t start = lex->at;
    const int32_t kind = peek(lex, 1);
    lex->at += 2 + is_one_of(peek(lex, 2), "+-");
    if (kind != '#') {
        emit_since(lex, kind == '{' ? TOKEN_PRINT_OPEN : TOKEN_TAG_OPEN, start);
        read_tag(lex, kind == '{' ? "}}" : "%}");
        return;
    }
    while (!take_close(lex, "#}")) {
        if (lex->at++ == lex->source.count) jinja_fail(lex->state, "a comment is not closed");
    }
}

/* Every line end becomes \n, and the last is dropped. */
static jinja_value decode_source(jinja_state *state, ingot_text source) {
    jinja_buffer text = {0};
    jinja_put_utf8(state, &text, source, 0);
    jinja_char *chars = text.items;
    size_t count = 0;
    for (size_t i = 0; i < text.count; i++) {
        if (chars[i] == '\r' && i + 1 < text.count && chars[i + 1] == '\n') continue;
        chars[count++] = chars[i] == '\r' ? '\n' : chars[i];
    }
    text.count = count - (count && chars[count - 1] == '\n');
    return jinja_string(&text);
}

const jinja_token *jinja_tokenize(jinja_state *state, ingot_text source) {
    lexer lex = {.state = state, .source = decode_source(state, source)};
    state->line = 1;
    while (lex.at < lex.source.count) {
        const size_t start = lex.at;
        while (peek(&lex, 0) >= 0 && (peek(&lex, 0) != '{' || !is_one_of(peek(&lex, 1), "{%#"))) {
            lex.at++;
        }
        emit_text(&lex, start, lex.at);
        if (take_bare_tag(&lex, "raw")) {
            read_raw(&lex);
        } else if (lex.at < lex.source.count) {
            read_markup(&lex);
        }
    }
    emit(&lex, TOKEN_END, jinja_string_of(state, "the end"));
    return lex.tokens.items;
}
