#!/usr/bin/env bats
# The Vulkan driver on lavapipe, through the loader of tests/vulkan/faulty_loader.c.
# tests/vulkan/check runs every case of every op, and the architectures.

load common
load ../vulkan/lavapipe

OUT_OF_HOST_MEMORY=-1 OUT_OF_DEVICE_MEMORY=-2 DEVICE_LOST=-4

setup() {
    common_setup
    ingot-run --version | grep -qw vulkan || skip "this build has no Vulkan backend"
    [ -f "$VK_DRIVER_FILES" ] || skip "lavapipe is not installed"
    has_validation || skip "the validation layers are not installed"
    export LD_LIBRARY_PATH=$BUILD_DIR/faulty-vulkan MESA_SHADER_CACHE_DIR=$BATS_FILE_TMPDIR
}

# A prompt of one token needs no kernels of its own, which take most of the time to compile.
generate() {
    echo 40 >prompt
    ingot-run -q -m "$TOY" --tokens prompt -n 6 --temp 0 -c 64 -t 1 --device vulkan "$@"
}

# The cases must pass, and the layers must say nothing.
passes() {
    "$BUILD_DIR/tests/ops_test" "$@" | tee ops.log
    [ "$(grep -vc '^ok' ops.log)" = 1 ] && grep -q '^# 0 of' ops.log
}

calls() { grep -c "^$1 " log; }

@test "without a driver, or without a loader that works, there is no such device" {
    VK_DRIVER_FILES=$PWD/none.json exits_saying 1 'device vulkan: not found' generate
    : >libvulkan.so.1
    LD_LIBRARY_PATH=$PWD exits_saying 1 'device vulkan: not found' generate
}

@test "the layers would report a missing barrier" {
    VULKAN_DISCRETE=1 VULKAN_HAZARD=1 \
        run "$BUILD_DIR/tests/ops_test" 'map silu width=300000 steps=8'
    [[ $output = *SYNC-HAZARD-WRITE-AFTER-WRITE* ]]
}

@test "a lost device is an error, with the driver's details" {
    VULKAN_FAIL="WaitSemaphores 1 $DEVICE_LOST" exits_saying 1 \
        'vulkan:0: the device was lost; INGOT_VULKAN=serial names the op' generate
    VK_INSTANCE_LAYERS='' VULKAN_FAULTS=1 VULKAN_FAIL="QueueSubmit 1 $DEVICE_LOST" exits_saying 1 \
        'lost; page fault; invalid write at 0xbad000; engine hung (code 0x2a)' generate
}

@test "the serial switch names the op that was running" {
    INGOT_VULKAN=serial VULKAN_FAIL="WaitSemaphores 2 $DEVICE_LOST" exits_saying 1 \
        'in MATMUL of layer 0, with blk.0.attn_q.weight: vulkan:0: the device was lost' generate
    INGOT_VULKAN=serial,fast exits_saying 1 "INGOT_VULKAN: 'fast' is not" generate
}

@test "running out of device memory is an error that says what to lower" {
    VULKAN_FAIL="AllocateMemory 1 $OUT_OF_DEVICE_MEMORY" exits_saying 1 \
        'vulkan:0: out of memory for another 16 MiB; lower -ngl, -c or -b' generate
}

@test "whichever call fails, the error is reported and every object is freed" {
    local case='map silu steps=1' name number
    export VULKAN_DISCRETE=1
    VULKAN_LOG=log passes "$case"
    for name in CreateDevice AllocateMemory MapMemory CreateBuffer AllocateCommandBuffers \
        BeginCommandBuffer CreateShaderModule QueueSubmit; do
        for number in $(seq "$(calls $name)" | head -n 4); do
            VULKAN_FAIL="$name $number $OUT_OF_HOST_MEMORY" run "$BUILD_DIR/tests/ops_test" "$case"
            echo "$name $number: $output"
            # Memory that cannot be mapped is used unmapped.
            [ "$name $status" = 'MapMemory 0' ] && continue
            [ "$status" = 1 ]
            [ "${#lines[@]}" = 3 ]
            [[ ${lines[1]} = *'vulkan:0: '*': out of memory' ]]
        done
    done
}

@test "a discrete device gets its bytes by transfers, with or without mapped memory of its own" {
    local cases=('matmul type=Q8_0 columns=4096 rows=2100 steps=1' 'map silu width=300000 steps=8')
    VULKAN_DISCRETE=1 passes "${cases[@]}"
    VULKAN_DISCRETE=1 VULKAN_FAIL="AllocateMemory 1 $OUT_OF_DEVICE_MEMORY 1" passes 'map silu'
}

@test "a tensor may be larger than lavapipe's binding of 128 MiB, and a grid than its limit" {
    passes 'matmul type=F32 columns=4096 rows=8200 steps=1'
    INGOT_VULKAN=general VULKAN_GRID=2 passes 'map silu width=5000 steps=7' \
        'matmul heads=3 rows=100 steps=1/40' 'moe silu width=64 hidden=32 experts=4 steps=1/40' \
        'attend heads=6 kv_heads=3 steps=600n/3'
}

@test "a step is recorded once, and replayed as one submission with no copy" {
    VULKAN_LOG=log generate --ignore-eos -n 3 >short
    local recorded submitted
    recorded=$(calls BeginCommandBuffer) submitted=$(calls QueueSubmit)
    rm log
    VULKAN_LOG=log generate --ignore-eos -n 9 >long
    [ "$(calls BeginCommandBuffer)" = "$recorded" ]
    [ "$(calls QueueSubmit)" = $((submitted + 6)) ]
    generate --ignore-eos -n 9 --device ref | cmp - long
}

@test "a step that may be long is cut into submissions, which change nothing" {
    seq 3 35 >ids
    VULKAN_LOG=log logits "$TOY" ids whole --device vulkan -b 64 -c 64 -t 1
    [ "$(calls QueueSubmit)" = 1 ]
    rm log
    VULKAN_LOG=log logits "$TOY" ids cut --device vulkan -b 64 -c 1000000 -t 1
    [ "$(calls QueueSubmit)" -gt 1 ]
    cmp whole cut
}

@test "one op that may be long is cut too" {
    seq 3 130 >ids
    export INGOT_VULKAN=serial
    VULKAN_LOG=log logits "$TOY" ids whole --device vulkan -b 128 -c 128 -t 1
    local ops
    ops=$(calls QueueSubmit)
    rm log
    VULKAN_LOG=log logits "$TOY" ids cut --device vulkan -b 128 -c 1000000 -t 1
    [ "$(calls QueueSubmit)" -gt "$ops" ]
    cmp whole cut
}

@test "pipelines are kept on disk, and a damaged or unwritable cache is passed over" {
    export VULKAN_LOG=log
    local case='map silu steps=1' file
    passes "$case"
    passes "$case"
    file=$(echo "$INGOT_CACHE"/vulkan/*.pipelines)
    printf x >>"$file"
    passes "$case"
    passes "$case"
    [ "$(awk '$1 == "CachedBytes" { printf "%d", ($2 > 0) }' log)" = 0101 ]
    INGOT_CACHE=$file/below-a-file passes "$case"
}

# tests/vulkan/check has general kernels, and wider subgroups.
@test "each op matches ref with specialised kernels, and subgroups of 4" {
    local cases
    mapfile -t cases <"$ROOT/tests/vulkan/quick_cases.txt"
    export LP_NATIVE_VECTOR_WIDTH=128
    ingot-run --list-devices | grep -qw "subgroups of 4" || skip "lavapipe keeps its own size here"
    passes "${cases[@]}"
}
