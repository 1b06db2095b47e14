/* What a tensor does in its model, as far as a mix needs to know. It is read from the name. */
#ifndef INGOT_QUANT_ROLES_H
#define INGOT_QUANT_ROLES_H

#include "ingot/gguf.h"

typedef enum {
    ROLE_OTHER,
    ROLE_OUTPUT, /* also the embedding, where there is no other output matrix */
    ROLE_EMBEDDING,
    ROLE_QUERY,
    ROLE_KEY,
    ROLE_VALUE, /* also matrices that make values among other things */
    ROLE_ATTENTION_OUT,
    ROLE_FFN_IN, /* gate and up */
    ROLE_FFN_DOWN,
    ROLE_COUNT
} quant_role;

/* Facts that a mix's rules may ask for. A tensor's place is among those of its role, by layer. */
enum {
    IN_FIRST_TWO = 1 << 0,
    IN_FIRST_FOUR = 1 << 1,
    IN_FIRST_SIXTEENTH = 1 << 2,
    IN_FIRST_EIGHTH = 1 << 3,
    IN_FIRST_EIGHTH_BY_COUNT = 1 << 4, /* counting a layer's shared expert as another layer */
    IN_MIDDLE = 1 << 5,                /* in neither the first eighth nor the last */
    AT_ENDS_OR_THIRD = 1 << 6,         /* in one of those, or every third between */
    IS_EXPERTS = 1 << 7,
    HAS_ODD_ROWS = 1 << 8,     /* not whole blocks of the mix's main type */
    WIDELY_SHARED_KV = 1 << 9, /* four or more heads to each */
    LIKE_LLAMA_70B = 1 << 10,
    FOUR_OR_MORE_EXPERTS = 1 << 11,
    EIGHT_EXPERTS = 1 << 12,
    IS_FALCON = 1 << 13,
    WITH_IMPORTANCE = 1 << 14,
    WITHOUT_IMPORTANCE = 1 << 15
};

typedef struct {
    quant_role role;
    unsigned facts; /* except those that depend on the mix and options */
    bool is_matrix, is_embedding;
} quant_traits;

/* One for each tensor, in the file's order. Release with free(). */
quant_traits *quant_traits_of(const ingot_gguf *file, ingot_error *error);

#endif
