/* Patterns are spelled as their models publish them, but with escapes for line ends and for
 * characters outside ASCII. Where several names share patterns, the usual one comes first. */
#include "text/tokenizer/pretokenizers.h"

#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SYMBOLS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s+(?!\\S)|\\s+"
#define BLANKS "\\s*[\\r\\n]+|" SPACES
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"

#define WORDS_AND(digits) CONTRACTION "|" LEAD "\\p{L}+|" digits "|" SYMBOLS "[\\r\\n]*|" BLANKS
#define CASED_WORDS_AND(suffix, digits)                                                        \
    LEAD UPPER "*" LOWER "+" suffix "|" LEAD UPPER "+" LOWER "*" suffix "|" digits "|" SYMBOLS \
               "[\\r\\n/]*|" BLANKS
#define PHRASES(phrase) \
    CONTRACTION "|" LEAD phrase "|\\p{N}|" SYMBOLS "[\\r\\n/]?|\\s*[\\r\\n]|" SPACES

#define GPT2 PRETOKENIZER_BYTE_LEVEL
#define LLAMA3 WORDS_AND("\\p{N}{1,3}")
#define QWEN2 WORDS_AND("\\p{N}")
#define QWEN35 \
    CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" BLANKS
#define SEED_CODER CONTRACTION "|" LEAD "\\p{L}+|\\p{N}{1}| ?[^\\s\\p{L}\\p{N}\\r\\n]+|" BLANKS
#define GPT4O CASED_WORDS_AND(CONTRACTION "?", "\\p{N}{1,3}")
#define TEKKEN CASED_WORDS_AND("", "\\p{N}")
#define EXAONE_MOE PHRASES("(?:\\p{L}\\p{M}*(?: \\p{L}\\p{M}*)*)+")
#define TRAILING_SPACE "\\s+$"
#define THREE_DIGITS "[0-9][0-9][0-9]"

#define DEEPSEEK_LETTERS                                                                           \
    "\\s?[A-Za-z\\x{B5}\\x{C0}-\\x{D6}\\x{D8}-\\x{F6}\\x{F8}-\\x{1BA}\\x{1BC}-\\x{1BF}"            \
    "\\x{1C4}-\\x{293}\\x{295}-\\x{2AF}\\x{370}-\\x{373}\\x{376}\\x{377}\\x{37B}-\\x{37D}"         \
    "\\x{37F}\\x{386}\\x{388}-\\x{38A}\\x{38C}\\x{38E}-\\x{3A1}\\x{3A3}-\\x{3F5}\\x{3F7}-\\x{481}" \
    "\\x{48A}-\\x{52F}\\x{531}-\\x{556}\\x{10A0}-\\x{10C5}\\x{13A0}-\\x{13F5}\\x{13F8}-\\x{13FD}"  \
    "\\x{1C90}-\\x{1CBA}\\x{1CBD}-\\x{1CBF}\\x{1D00}-\\x{1D2B}\\x{1D6B}-\\x{1D77}\\x{1D79}-"       \
    "\\x{1D9A}\\x{1E00}-\\x{1F15}\\x{1F18}-\\x{1F1D}\\x{1F20}-\\x{1F45}\\x{1F48}-\\x{1F4D}"        \
    "\\x{1F50}-\\x{1F57}\\x{1F59}\\x{1F5B}\\x{1F5D}\\x{1F5F}-\\x{1F7D}\\x{1F80}-\\x{1FB4}"         \
    "\\x{1FB6}-\\x{1FBC}\\x{1FBE}\\x{1FC2}-\\x{1FC4}\\x{1FC6}-\\x{1FCC}\\x{1FD0}-\\x{1FD3}"        \
    "\\x{1FD6}-\\x{1FDB}\\x{1FE0}-\\x{1FEC}\\x{1FF2}-\\x{1FF4}\\x{1FF6}-\\x{1FFC}\\x{2102}"        \
    "\\x{2107}\\x{210A}-\\x{2113}\\x{2115}\\x{2119}-\\x{211D}\\x{2124}\\x{2126}\\x{2128}"          \
    "\\x{212A}-\\x{212D}\\x{212F}-\\x{2134}\\x{2139}\\x{213C}-\\x{213F}\\x{2145}-\\x{2149}"        \
    "\\x{214E}\\x{2183}\\x{2184}\\x{2C00}-\\x{2C7B}\\x{2C7E}-\\x{2CE4}\\x{2CEB}-\\x{2CEE}"         \
    "\\x{2CF2}\\x{2CF3}\\x{A640}-\\x{A66D}\\x{A680}-\\x{A69B}\\x{A722}-\\x{A76F}\\x{A771}-"        \
    "\\x{A787}\\x{A78B}-\\x{A78E}\\x{AB70}-\\x{ABBF}\\x{FB00}-\\x{FB06}\\x{FB13}-\\x{FB17}"        \
    "\\x{FF21}-\\x{FF3A}\\x{FF41}-\\x{FF5A}\\x{10400}-\\x{1044F}\\x{104B0}-\\x{104D3}"             \
    "\\x{104D8}-\\x{104FB}\\x{10C80}-\\x{10CB2}\\x{10CC0}-\\x{10CF2}\\x{118A0}-\\x{118DF}"         \
    "\\x{1E900}-\\x{1E943}]+"
#define DEEPSEEK_PUNCTUATION \
    "\\s?[!-/:-~\\x{FF01}-\\x{FF0F}\\x{FF1A}-\\x{FF5E}\\x{2018}-\\x{201F}\\x{3000}-\\x{3002}]+"
#define DEEPSEEK_ASIAN "[\\x{4E00}-\\x{9FA5}\\x{800}-\\x{4E00}\\x{AC00}-\\x{D7FF}]+"
#define DEEPSEEK3_ASIAN "[\\x{4E00}-\\x{9FA5}\\x{3040}-\\x{309F}\\x{30A0}-\\x{30FF}]+"
#define DEEPSEEK3_WORDS                                      \
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|" \
    "[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\\r\\n]*|" BLANKS

enum { WHOLE = PRETOKENIZER_WHOLE_WORDS, BOS = PRETOKENIZER_ADDS_BOS };

static const pretokenizer pretokenizers[] = {
    {"gpt-2", 0, {GPT2}},
    {"phi-2", 0, {GPT2}},
    {"mpt", 0, {GPT2}},
    {"olmo", 0, {GPT2}},
    {"exaone4", 0, {GPT2}},
    {"a.x-4.0", 0, {GPT2}},
    {"gigachat", 0, {GPT2}},
    {"mellum", 0, {GPT2}},
    {"trillion", 0, {GPT2}},
    {"smollm", 0, {PRETOKENIZER_EACH_DIGIT, GPT2}},
    {"starcoder", 0, {PRETOKENIZER_EACH_DIGIT, GPT2}},
    {"refact", 0, {PRETOKENIZER_EACH_DIGIT, GPT2}},
    {"command-r", 0, {PRETOKENIZER_EACH_DIGIT, GPT2}},
    {"exaone", 0, {PRETOKENIZER_EACH_DIGIT, GPT2}},
    {"minerva-7b", 0, {PRETOKENIZER_EACH_DIGIT, GPT2}},
    {"falcon", 0, {"[\\p{P}$+<=>^~|`]+", GPT2, THREE_DIGITS}},
    {"default", 0, {"[\\p{P}$+<=>^~|]+", GPT2, PRETOKENIZER_DIGITS, THREE_DIGITS}},
    {"llama-bpe", WHOLE | BOS, {LLAMA3}},
    {"llama3", WHOLE | BOS, {LLAMA3}},
    {"llama-v3", WHOLE | BOS, {LLAMA3}},
    {"falcon3", WHOLE | BOS, {LLAMA3}},
    {"midm-2.0", WHOLE | BOS, {LLAMA3}},
    {"glm4", WHOLE, {LLAMA3}},
    {"dbrx", 0, {LLAMA3}},
    {"smaug-bpe", 0, {LLAMA3}},
    {"qwen2", 0, {QWEN2}},
    {"deepseek-r1-qwen", 0, {QWEN2}},
    {"stablelm2", 0, {QWEN2}},
    {"megrez", 0, {QWEN2}},
    {"f2llmv2", 0, {QWEN2}},
    {"kormo", 0, {QWEN2}},
    {"minicpm5", WHOLE, {"\\p{N}{1,3}", WORDS_AND("\\p{N}+")}},
    {"seed-coder", 0, {SEED_CODER}},
    {"qwen35", 0, {QWEN35}},
    {"gpt-4o", 0, {GPT4O}},
    {"llama4", 0, {GPT4O}},
    {"kanana2", 0, {GPT4O}},
    {"tekken", WHOLE | BOS, {TEKKEN}},
    {"pixtral", WHOLE | BOS, {TEKKEN}},
    {"exaone-moe", 0, {EXAONE_MOE}},
    {"deepseek-llm",
     0,
     {"[\\r\\n]", DEEPSEEK_LETTERS, DEEPSEEK_PUNCTUATION, TRAILING_SPACE, DEEPSEEK_ASIAN,
      PRETOKENIZER_DIGITS}},
    {"deepseek-coder",
     0,
     {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", DEEPSEEK_ASIAN, PRETOKENIZER_EACH_DIGIT}},
    {"deepseek-v3", 0, {"\\p{N}{1,3}", DEEPSEEK3_ASIAN, DEEPSEEK3_WORDS}},
    {"joyai-llm", 0, {"\\p{N}{1,3}", DEEPSEEK3_ASIAN, DEEPSEEK3_WORDS}},
    {"gemma4", PRETOKENIZER_RAW_TEXT | BOS, {"\\n+"}},
};

const pretokenizer *pretokenizer_named(ingot_text name) {
    for (size_t i = 0; i < COUNT_OF(pretokenizers); i++) {
        if (ingot_text_is(name, pretokenizers[i].name)) return &pretokenizers[i];
    }
    return NULL;
}

static bool spells(ingot_text published, const char *pattern) {
    for (size_t at = 0; at < published.size;) {
        int32_t code;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)published.data + at,
                                                 (utf8proc_ssize_t)(published.size - at), &code);
        if (size < 0 || !code) return false;
        at += (size_t)size;

        char spelling[16] = {(char)code};
        if (code == '\r') strcpy(spelling, "\\r");
        if (code == '\n') strcpy(spelling, "\\n");
        if (code > 0x7F) snprintf(spelling, sizeof spelling, "\\x{%X}", (unsigned)code);
        if (strncmp(pattern, spelling, strlen(spelling))) return false;
        pattern += strlen(spelling);
    }
    return !*pattern;
}

static bool has_patterns(const pretokenizer *known, const ingot_text *patterns, size_t count) {
    size_t i = 0;
    for (; known->patterns[i]; i++) {
        if (i == count) return false;
        bool is_same = spells(patterns[i], known->patterns[i]);
        /* DeepSeek splits off each digit. None of its merges joins two, so runs do as well. */
        if (!strcmp(known->name, "deepseek-llm") && !known->patterns[i + 1]) {
            is_same |= spells(patterns[i], PRETOKENIZER_EACH_DIGIT);
        }
        if (!is_same) return false;
    }
    return i == count;
}

const char *pretokenizer_identify(const ingot_text *patterns, size_t count, bool ignore_merges) {
    for (size_t i = 0; i < COUNT_OF(pretokenizers); i++) {
        const pretokenizer *known = &pretokenizers[i];
        if (known->flags & PRETOKENIZER_RAW_TEXT) continue;
        if (!has_patterns(known, patterns, count)) continue;
        /* Its models are published with both settings, and GGUF has one name for them. */
        bool either_way = !strcmp(known->name, "gpt-4o");
        if (either_way || ignore_merges == !!(known->flags & WHOLE)) return known->name;
    }
    return NULL;
}

const char *pretokenizer_linear_form(const char *pattern) {
    if (!strcmp(pattern, TRAILING_SPACE)) return "\\s++(*SKIP)$";
    if (!strcmp(pattern, EXAONE_MOE)) return PHRASES("\\p{L}(?:[\\p{L}\\p{M}]++| (?=\\p{L}))*+");
    return pattern;
}
