/* tokenizer.model: a protocol buffer with SentencePiece's pieces and settings. */
#include <string.h>

#include "convert/tokenizer/vocabulary.h"

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

/* Field numbers, by message. */
enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_TYPE = 3 };
enum { TRAINER_ALGORITHM = 3, TRAINER_BOS = 41, TRAINER_EOS = 42 };
enum { NORMALIZER_MAP = 2, NORMALIZER_ADDS_SPACE = 3, NORMALIZER_TRIMS = 4 };
enum { ALGORITHM_BPE = 2 };

typedef struct {
    uint64_t number, integer;
    ingot_text bytes;
} field;

static bool take_varint(ingot_text *rest, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && rest->size; shift += 7) {
        const uint8_t byte = (uint8_t)*rest->data++;
        rest->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

static bool take_field(ingot_text *rest, field *next) {
    uint64_t tag, size;
    if (!take_varint(rest, &tag)) return false;
    next->number = tag >> 3;
    switch (tag & 7) {
    case WIRE_VARINT: return take_varint(rest, &next->integer);
    case WIRE_FIXED64: size = 8; break;
    case WIRE_FIXED32: size = 4; break;
    case WIRE_BYTES:
        if (!take_varint(rest, &size)) return false;
        break;
    default: return false;
    }
    if (size > rest->size) return false;
    next->bytes = (ingot_text){rest->data, size};
    *rest = (ingot_text){rest->data + size, rest->size - size};
    return true;
}

/* False at the end of the message, or on a failure. */
static bool next_field(converter *c, ingot_text *rest, field *next) {
    *next = (field){0};
    if (!rest->size || c->failed) return false;
    return take_field(rest, next) ||
           convert_fail(c, "tokenizer.model: is cut off, or is not a SentencePiece model");
}

static void read_piece(converter *c, convert_vocabulary *v, size_t id, ingot_text message) {
    if (id >= v->count) {
        convert_fail(c, "tokenizer.model: has more tokens than the model's %zu", v->count);
        return;
    }
    uint64_t type = PIECE_NORMAL;
    for (field f; next_field(c, &message, &f);) {
        if (f.number == PIECE_TEXT) v->texts[id] = f.bytes;
        if (f.number == PIECE_TYPE) type = f.integer;
        if (f.number == PIECE_SCORE && f.bytes.size == sizeof(float)) {
            memcpy(&v->scores[id], f.bytes.data, sizeof(float));
        }
    }
    if (!v->texts[id].size || type < PIECE_NORMAL || type > PIECE_BYTE) {
        convert_fail(c, "tokenizer.model: piece %zu is damaged", id);
    }
    v->types[id] = (int32_t)type;
}

/* Returns whether the algorithm is BPE. */
static bool read_trainer(converter *c, convert_vocabulary *v, ingot_text message) {
    bool is_bpe = false;
    for (field f; next_field(c, &message, &f);) {
        if (f.number == TRAINER_ALGORITHM) is_bpe = f.integer == ALGORITHM_BPE;
        if (f.number == TRAINER_BOS) v->bos = (int32_t)f.integer;
        if (f.number == TRAINER_EOS) v->eos = (int32_t)f.integer;
    }
    return is_bpe;
}

static void read_normalizer(converter *c, convert_vocabulary *v, ingot_text message) {
    bool trims = true, maps = false;
    for (field f; next_field(c, &message, &f);) {
        if (f.number == NORMALIZER_MAP) maps = f.bytes.size;
        if (f.number == NORMALIZER_ADDS_SPACE) v->adds_space = f.integer;
        if (f.number == NORMALIZER_TRIMS) trims = f.integer;
    }
    if (maps || trims) {
        convert_warn(c, "tokenizer.model: it %s, and the output will not",
                     maps ? "normalizes characters" : "drops repeated spaces");
    }
}

bool convert_read_sentencepiece(converter *c, convert_vocabulary *v) {
    if (!convert_map_file(c, "tokenizer.model", &v->protobuf)) return false;
    ingot_text message = file_text(v->protobuf);
    v->bos = 1;
    v->eos = 2;
    v->adds_space = true;
    size_t count = 0;
    bool is_bpe = false;
    for (field f; next_field(c, &message, &f);) {
        if (f.number == MODEL_PIECE) read_piece(c, v, count++, f.bytes);
        if (f.number == MODEL_TRAINER) is_bpe = read_trainer(c, v, f.bytes);
        if (f.number == MODEL_NORMALIZER) read_normalizer(c, v, f.bytes);
    }
    if (!count || !is_bpe) convert_fail(c, "tokenizer.model: is not a SentencePiece BPE model");
    ingot_gguf_set_string(c->writer, "tokenizer.ggml.model", ingot_text_of("llama"));
    ingot_gguf_set_string(c->writer, "tokenizer.ggml.pre", ingot_text_of("default"));
    return !c->failed;
}
