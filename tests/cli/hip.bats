#!/usr/bin/env bats
# The HIP backend, the shared GPU layer and the portable kernels, on the stand-in runtime of
# tests/hip. Unless MOCK_HIP says otherwise, hip:0 has waves of 32 and hip:1 waves of 64.

load common

has_hip() { ingot-run --version | grep -qw hip; }

setup() {
    common_setup
    has_hip || skip "this build has no HIP backend"
    need_python numpy
}

setup_file() {
    has_hip && "$PYTHON" -c 'import numpy' || return 0
    export MODELS=$BATS_FILE_TMPDIR LD_LIBRARY_PATH=$BUILD_DIR/mock-hip
    export ROUTED=$MODELS/qwen35moe.gguf
    local families=("$ROOT"/tests/data/families/*)
    families=("${families[@]##*/}")
    "$PYTHON" "$ROOT/tests/tools/make_models.py" "$BUILD_DIR" "$MODELS" "${families[@]/%/.gguf}" \
        mixtral-q4.gguf
    PYTHONPATH=$ROOT/tests/tools "$PYTHON" -c 'import make_family; print(make_family.tokens())' \
        >"$MODELS/ids"
}

SMALL=(-t 1 -c 256 -b 32 -ctk f32 -ctv f32)

# Every file of logits here, named FAMILY.ANYTHING, is what transformers gave.
all_match() { "$PYTHON" "$ROOT/tests/tools/compare_family.py" ./*.*; }

# runs_on DEVICES OPTION...: the options put the routed model there, and its logits stay right.
runs_on() {
    local options=("${@:2}" "${SMALL[@]}") used
    used=$(ingot-inspect "$ROUTED" --plan --json "${options[@]}" |
        jq -r '[.plan.devices[] | select(.ops > 0) | .name] | join(",")')
    [ "$used" = "$1" ] || { echo "it runs on $used" && false; }
    logits "$ROUTED" "$MODELS/ids" qwen35moe.placed "${options[@]}" 2>warnings
    all_match
}

@test "every op matches ref at wave widths 32 and 64" {
    INGOT_TEST_DEVICES=hip "$BUILD_DIR/tests/ops_test" >results || { grep -v ^ok results && false; }
    grep -q '^ok .* hip:0: ' results
    grep -q '^ok .* hip:1: ' results
}

@test "every family matches transformers at both wave widths" {
    for family in "$ROOT"/tests/data/families/*; do
        family=${family##*/}
        for device in hip:0 hip:1; do
            logits "$MODELS/$family.gguf" "$MODELS/ids" "$family.$device" --device $device "${SMALL[@]}"
        done
    done
    all_match
}

@test "ragged steps, forks, restores and reruns match ref" {
    compare_devices hip:0 "$MODELS"/{mixtral-q4,gpt-oss}.gguf
    compare_devices hip:1 "$MODELS"/{jamba,qwen35}.gguf
}

@test "partial offload and several devices give the logits of full offload" {
    runs_on hip:0 --device hip
    runs_on cpu,hip:0 --device hip -ngl 2
    runs_on cpu --device hip -ngl 0
    runs_on cpu,hip:1 --device hip:1 --cpu-moe
    runs_on hip:0,hip:1 --device hip:0,hip:1
    runs_on cpu,hip:0,hip:1 --device hip:0,hip:1 -ngl 4 -ts 1,2
    runs_on hip:1 --device hip:0,hip:1 -sm none -mg 1
    [ ! -s warnings ]
}

@test "a model is fitted to free memory, or to the host's where a device reports none" {
    MOCK_HIP=gfx1100:3000:8000 runs_on cpu,hip:0 --device hip
    grep 'hip:0 would need .* MiB and has 2.2 MiB to give, so the CPU runs' warnings
    MOCK_HIP=gfx1100:0:8000 runs_on hip:0 --device hip
    [ ! -s warnings ]
}

@test "running out of memory names what was needed and what would fit" {
    export MOCK_HIP=gfx1100:3000:8000
    exits_saying 1 'MiB and has 2.2 MiB to give; -ngl ' logits "$ROUTED" "$MODELS/ids" out \
        --device hip -ngl 99 "${SMALL[@]}"
    local fits
    fits=$(sed -E 's/.*-ngl ([0-9]+) would fit.*/\1/' refused.err)
    exits_saying 1 "-ngl $fits would fit" logits "$ROUTED" "$MODELS/ids" out --device hip \
        -ngl $((fits + 1)) "${SMALL[@]}"
    rm refused.*
    runs_on cpu,hip:0 --device hip -ngl "$fits"
}

@test "a device with less memory than it reports fails clearly at every stage" {
    local stage
    for stage in '100 tensor' '3850 a cache for' '5200 working memory'; do
        MOCK_HIP=gfx1100:99000:${stage%% *} exits_saying 1 "${stage#* }" logits "$ROUTED" \
            "$MODELS/ids" out --device hip "${SMALL[@]}"
        grep 'hip:0: out of memory: .* MiB needed' refused.err
    done
}

@test "devices are listed, and one that is absent or has no kernels is refused" {
    ingot-run --list-devices | grep -x 'hip:1 *mock gfx90a (4096 MiB, 4096 MiB free)'
    MOCK_HIP='' exits_saying 1 'device hip: not found' ingot-run "$TOY" -p a --device hip
    MOCK_HIP=gfx803:99000 exits_saying 1 'in HIP_TARGETS' ingot-run "$TOY" -p a --device hip
    MOCK_HIP='' ingot-run "$TOY" -p a -n 1 -t 1
}

@test "only a GPU with no kernels is listed as unusable" {
    MOCK_HIP=gfx803:99000,gfx1100:99000 ingot-run --list-devices >devices
    [ "$(grep -F '[unusable]' devices | cut -d ' ' -f 1)" = hip:0 ]
}

@test "by default a GPU with no kernels is passed over, for another or for the CPU" {
    placed_among() {
        CUDA_VISIBLE_DEVICES='' VK_DRIVER_FILES=none MOCK_HIP=$1 \
            LD_PRELOAD=$BUILD_DIR/mock-hip/libamdhip64.so.7 ingot-inspect "$TOY" --plan --json |
            jq -r '[.plan.devices[] | select(.ops > 0) | .name] | join(",")'
    }
    [ "$(placed_among gfx803:999000,gfx1100:99000)" = hip:1 ]
    [ "$(placed_among gfx803:999000)" = cpu ]
}

@test "the toy model writes the CPU's text and has its perplexity" {
    head -c 1500 "$ROOT/tests/data/toy.txt" >text
    for device in cpu hip; do
        ingot-run "$TOY" -p The -n 12 --seed 1 -t 1 --device $device >$device.text
        ingot-perplexity "$TOY" -f text -c 64 --chunks 2 -t 1 --json --device $device >$device.json
    done
    [ -s cpu.text ]
    cmp cpu.text hip.text
    jq -es '.[0].perplexity / .[1].perplexity - 1 | fabs < 0.003' cpu.json hip.json
}

@test "ingot-inspect checks the device, and names the op that a planted fault reaches first" {
    run -0 ingot-inspect "$ROUTED" --check --device hip:1 -b 20
    [[ $output == *"ops agree with ref"*"the whole model on hip:1"* ]]
    ingot-edit "$TOY" rope.gguf --set llama.rope.freq_base=10100
    run -3 ingot-inspect rope.gguf --check --device hip --base "$TOY" -b 20
    [[ $output == *"(ROPE_STORE, layer 0) on hip:0 is the first"* ]]
}

@test "NaN in a routed model is reported, and leads no kernel out of its memory" {
    PYTHONPATH=$ROOT/tests/tools "$PYTHON" - "$ROUTED" <<'END'
import sys
from pathlib import Path
import gguf_model, numpy
model = gguf_model.read(Path(sys.argv[1]))
model.tensors["blk.0.attn_norm.weight"] = model.tensors["blk.0.attn_norm.weight"] * numpy.nan
model.write(Path("nan.gguf"))
END
    exits_saying 1 'NaN or infinite' logits nan.gguf "$MODELS/ids" out --device hip "${SMALL[@]}"
}

@test "ingot-bench measures the device's bandwidth" {
    MOCK_HIP=gfx1100:24000 ingot-bench "$TOY" -p 0 -n 2 -r 1 --device hip --json | jq -e '.bandwidth > 0'
}
