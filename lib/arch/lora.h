/* LoRA adapters in GGUF. */
#ifndef INGOT_ARCH_LORA_H
#define INGOT_ARCH_LORA_H

#include "arch/builder.h"
#include "ingot/model.h"

/* Adds the adapter's low-rank products to a finished graph. The model's weights stay as they are,
 * so a quantized model loses nothing more. A failure is left in the graph. */
void lora_apply(builder *b, const ingot_adapter *adapter);

#endif
