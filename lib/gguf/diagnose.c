/* Recognising the files that people mistake for a GGUF model. */
#include <ctype.h>

#include "base/memory.h"
#include "base/text.h"
#include "gguf/parse.h"

#define OLD_FORMAT "is in a GGML format from before GGUF; get a GGUF file of this model"

static const struct {
    const char *start, *diagnosis;
} signatures[] = {
    {"version https://git-lfs", "is a Git LFS pointer, not the model; run `git lfs pull`"},
    {"\x1f\x8b", "is compressed with gzip; run gunzip on it first"},
    {"\x28\xb5\x2f\xfd", "is compressed with zstd; run unzstd on it first"},
    {"\xfd"
     "7zXZ",
     "is compressed with xz; run unxz on it first"},
    {"PK\x03\x04", "is a zip archive or a PyTorch checkpoint, not a GGUF file"},
    {"lmgg", OLD_FORMAT},
    {"fmgg", OLD_FORMAT},
    {"tjgg", OLD_FORMAT},
};

/* The first byte of a text file after any UTF-8 mark and blank space. */
static int first_character(file_mapping file) {
    const ingot_text text = text_without_mark(file_text(file));
    const size_t end = MIN_OF(text.size, 4096);
    size_t at = 0;
    while (at < end && isspace((uint8_t)text.data[at])) at++;
    return at < end ? text.data[at] : 0;
}

const char *gguf_diagnose(file_mapping file) {
    if (!file.size) return "is empty; download or copy it again";
    /* safetensors: a 64-bit length, far below 2^32, and then a JSON object. */
    if (file.size > 8 && !memcmp(file.data + 4, "\0\0\0\0{", 5)) {
        return "is a safetensors file, not GGUF; run ingot-convert on its folder";
    }
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (text_starts_with(file_text(file), signatures[i].start)) return signatures[i].diagnosis;
    }
    if (file.size >= 8 && !memcmp(file.data, "\0\0\0\0\0\0\0\0", 8)) {
        return "starts with zeros, as an unfinished download does; download it again";
    }
    switch (first_character(file)) {
    case '<': return "is an HTML page, not a model; download the file itself, or use an hf: name";
    case '{': return "is JSON text, not a GGUF file; it may be a server's error message";
    default: return "is not a GGUF file";
    }
}
