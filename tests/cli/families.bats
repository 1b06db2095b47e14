#!/usr/bin/env bats
# Each family, from a seeded Hugging Face folder to logits that match those of transformers.

load common

setup() {
    common_setup
    need_python numpy
}

# Converts each named family, and compares its logits on each of $DEVICES.
check() {
    local name device
    for name in "$@"; do
        "$PYTHON" "$ROOT/tests/tools/make_family.py" "$name" "$name"
        ingot-convert -q "$name" "$name.gguf" --outtype f32
        for device in ${DEVICES:-ref cpu}; do
            logits "$name.gguf" "$name/tokens.txt" "$name/$device.f32" \
                --device "$device" -t 1 -ctk f32 -ctv f32
        done
        "$PYTHON" "$ROOT/tests/tools/compare_family.py" "$name" "$name"/*.f32
    done
}

@test "Llama, Mistral and Mixtral match transformers" { check llama mistral mixtral; }
@test "GPT-2 matches transformers" { check gpt2; }
@test "Phi-3 matches transformers" { check phi3 phi3-window; }
@test "Qwen 2 and 3 match transformers" { check qwen2 qwen3 qwen3moe; }
@test "Qwen 3.5 matches transformers" { check qwen35 qwen35moe; }
@test "DeepSeek matches transformers" { check deepseek2-lite deepseek2-v2 deepseek2-v3; }
@test "Mamba and Jamba match transformers" { check mamba jamba; }
@test "EXAONE matches transformers" { check exaone4 exaone4-window exaone-moe; }
@test "Gemma 2 and 3 match transformers" { check gemma2 gemma3; }
@test "Gemma 4 matches transformers" { check gemma4 gemma4-shared gemma4-moe; }
@test "gpt-oss matches transformers" { check gpt-oss; }

# The CPU rounds activations before it multiplies them with quantized weights.
@test "gpt-oss in MXFP4 matches transformers" { DEVICES=ref check gpt-oss-mxfp4; }
