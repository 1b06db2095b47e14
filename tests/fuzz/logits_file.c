/* A logits file that is accepted must give finite divergences. */
#include <math.h>
#include <stdlib.h>

#include "ingot.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ingot_error error;
    ingot_logits_header header;
    if (!ingot_logits_header_read((ingot_text){(const char *)data, size}, size, &header, &error))
        return 0;
    float *logits = calloc(2 * (size_t)header.vocabulary, sizeof *logits);
    if (!logits) return 0;
    ingot_distribution uniform =
                           ingot_distribution_of(logits + header.vocabulary, header.vocabulary),
                       base;
    for (uint64_t row = 0; row < ingot_logits_row_count(&header); row++) {
        const uint8_t *bytes = data + ingot_logits_row_offset(&header, row);
        if (!ingot_logits_row_read(bytes, header.vocabulary, logits, &base, &error)) continue;
        if (!isfinite(ingot_divergence(&base, &uniform))) abort();
    }
    free(logits);
    return 0;
}
