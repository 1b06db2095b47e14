#!/usr/bin/env bats
# Each family, from a seeded Hugging Face folder: logits, sessions, placement and loading.

load common

setup_file() {
    need_python numpy
    export MODELS=$BATS_FILE_TMPDIR
    "$PYTHON" "$ROOT/tests/tools/make_models.py" "$BUILD_DIR" "$MODELS"
}

# Compares the named families' logits with those recorded from transformers, on each of $DEVICES.
check() {
    local name device
    PYTHONPATH=$ROOT/tests/tools "$PYTHON" -c 'import make_family; print(make_family.tokens())' >ids
    for name in "$@"; do
        for device in ${DEVICES:-ref cpu}; do
            logits "$MODELS/$name.gguf" ids "$name.$device" --device "$device" -t 1 -ctk f32 -ctv f32
        done
    done
    "$PYTHON" "$ROOT/tests/tools/compare_family.py" ./*.*
}

check_models() {
    local check=$1 name paths=()
    for name in "${@:2}"; do paths+=("$MODELS/$name.gguf"); done
    "$PYTHON" "$ROOT/tests/tools/check_models.py" "$check" "${paths[@]}"
}

# Lists the paths, but under a sanitizer not the models of 27 and 64 layers, which take minutes
# there. Shallower models have the same architectures.
affordable() {
    local path
    for path in "$@"; do
        [[ $path =~ /(deepseek2-lite|exaone4-window) ]] && is_sanitized ingot-run || echo "$path"
    done
}

@test "Llama, Mistral and Mixtral match transformers" { check llama mistral ministral mixtral; }
@test "GPT-2 matches transformers, also with ALiBi" { check gpt2 gpt2-alibi; }
@test "Phi-3 matches transformers" { check phi3 phi3-window; }
@test "Qwen 2, 3 and 3.5 match transformers" { check qwen2 qwen3 qwen3moe qwen35 qwen35moe; }
@test "DeepSeek matches transformers" { check deepseek2-lite deepseek2-v2 deepseek2-v3; }
@test "Mamba and Jamba match transformers" { check mamba jamba; }
@test "EXAONE matches transformers" { check exaone4 exaone4-window exaone-moe; }
@test "Gemma matches transformers" { check gemma2 gemma3 gemma4 gemma4-shared gemma4-moe; }
@test "gpt-oss matches transformers" { check gpt-oss; }

# The CPU rounds activations before it multiplies them with quantized weights.
@test "gpt-oss in MXFP4 matches transformers" { DEVICES=ref check gpt-oss-mxfp4; }

@test "in Q4_K_M, each family on the CPU matches ref" {
    mapfile -t paths < <(affordable "$MODELS"/*-q4.gguf)
    compare_devices cpu "${paths[@]}"
}

@test "logits do not depend on batches, threads, neighbours, forks or fusion" {
    mapfile -t paths < <(affordable "$MODELS"/*.gguf)
    check_sessions 135 "${paths[@]}"
    check_sessions 512 "$TOY" "$MODELS"/{gpt-oss,qwen35moe,deepseek2-v3}-q4.gguf
}

@test "models are placed on mock GPUs as the options and their memory say" {
    check_placement "$MODELS"/{qwen35moe,deepseek2-v3,gemma4-shared,gpt2,gpt-oss,jamba}.gguf
}

@test "merged projections give the same logits" {
    check_models merged qwen2 qwen35moe gemma4-moe
}

@test "DeepSeek's joint kv_b gives the same logits" { check_models joint deepseek2-v2; }
@test "a layer that predicts further tokens is ignored" { check_models prediction deepseek2-v3; }
@test "quantized caches stay close to F32" { check_models caches llama; }

@test "adapters equal their sum with the weights" {
    check_models adapters llama gpt2 phi3 qwen35moe deepseek2-v3 jamba
}

@test "an adapter that does not fit is refused" { check_models bad_adapters llama; }
@test "a missing or misshapen tensor is named" { check_models damage qwen35moe gpt2 phi3; }
@test "a dense layer among clamped experts is refused" { check_models clamped_dense gpt-oss; }
@test "an unused tensor, a bad setting and NaN are named" { check_models strangers llama; }

@test "llama.cpp's command line runs a DeepSeek file" {
    run -0 --separate-stderr ingot-run -m "$MODELS/deepseek2-lite-q4.gguf" -ngl 99 -sm none -mg 0 \
        -p "User: what is your name?\n\nAssistant:" -n 30 -no-cnv --seed 1
    [ -n "$output" ]
}
