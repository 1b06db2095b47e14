/* Strings: lengths, patterns and formats. */
#include "text/grammar/schema.h"

#define LEAP_YEAR "(\\d\\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)"
#define YEAR "([1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define MONTH_AND_DAY \
    "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(" YEAR "-" MONTH_AND_DAY "|" LEAP_YEAR "-02-29)"
#define HOUR_AND_MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME HOUR_AND_MINUTE ":[0-5]\\d(\\.\\d{1,6})?(Z|[-+]" HOUR_AND_MINUTE ")"
#define CLOCK_SPAN "T(\\d{1,9}H(\\d{1,9}M(\\d{1,9}S)?)?|\\d{1,9}M(\\d{1,9}S)?|\\d{1,9}S)"
#define CALENDAR_SPAN "(\\d{1,9}Y(\\d{1,9}M(\\d{1,9}D)?)?|\\d{1,9}M(\\d{1,9}D)?|\\d{1,9}D)"
#define LABEL "[a-zA-Z0-9](-?[a-zA-Z0-9]){0,19}"
#define HOST "(" LABEL "\\.){1,4}[a-zA-Z]{2,20}"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define HEX "[0-9a-fA-F]"
#define URI_TEXT "([-\\w.~!$&'()*+,;=:@/?]|%" HEX "{2})*"
#define URI "[a-z][a-z0-9+.-]{0,15}://" HOST "(:\\d{1,4})?([/?]" URI_TEXT ")?(#" URI_TEXT ")?"

static const struct {
    const char *name, *pattern;
} formats[] = {
    {"date", "^" DATE "$"},
    {"time", "^" TIME "$"},
    {"date-time", "^" DATE "T" TIME "$"},
    {"duration", "^P(" CALENDAR_SPAN "(" CLOCK_SPAN ")?|" CLOCK_SPAN "|\\d{1,9}W)$"},
    {"email", "^\\w([-+.]?\\w){0,30}@" HOST "$"},
    {"hostname", "^" HOST "$"},
    {"ipv4", "^" OCTET "(\\." OCTET "){3}$"},
    {"ipv6", "^(" HEX "{1,4}(:" HEX "{1,4}){7}|(" HEX "{1,4}(:" HEX "{1,4}){0,3})?::(" HEX
             "{1,4}(:" HEX "{1,4}){0,2})?)$"},
    {"uri", "^" URI "$"},
    {"uuid", "^" HEX "{8}(-" HEX "{4}){3}-" HEX "{12}$"},
};

static grammar_id contents(schema_compiler *compiler, const json_t *schema) {
    const int64_t least = schema_count(schema, "minLength", 0);
    const int64_t most = schema_count(schema, "maxLength", GRAMMAR_UNBOUNDED);
    const json_t *pattern = json_object_get(schema, "pattern"),
                 *format = json_object_get(schema, "format");
    if (pattern && format) {
        return grammar_fail(compiler->network, "'pattern' together with 'format' is not supported");
    }
    if (pattern) return schema_pattern(compiler, schema_text(pattern), least, most);
    if (!format) return grammar_repeat(compiler->network, compiler->character, least, most);
    const ingot_text name = schema_text(format);
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (!ingot_text_is(name, formats[i].name)) continue;
        return schema_pattern(compiler, ingot_text_of(formats[i].pattern), least, most);
    }
    return grammar_fail(compiler->network, "the format '%.*s' is not supported", TEXT_ARGS(name));
}

grammar_id schema_string(schema_compiler *compiler, const json_t *schema) {
    grammar_network *network = compiler->network;
    const grammar_id close = grammar_byte(network, '"', '"', GRAMMAR_END);
    return grammar_byte(network, '"', '"',
                        grammar_sequence(network, contents(compiler, schema), close));
}
