# shellcheck shell=bash
# Chooses lavapipe and nothing else, with the validation layers. They write to standard output.

lavapipe=("${LAVAPIPE:-/usr/share/vulkan/icd.d}"/lvp_icd*.json)
export VK_DRIVER_FILES=${lavapipe[0]} INGOT_TEST_DEVICES=vulkan
export VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
export VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
# Compiling takes far longer than running, and more threads only wait for each other.
export GALLIVM_PERF=nopt LP_NUM_THREADS=1

# The loader goes on in silence without a layer that it cannot find.
has_validation() {
    grep -q "Insert instance layer \"\?$VK_INSTANCE_LAYERS" \
        <<<"$(VK_LOADER_DEBUG=layer ingot-run --list-devices 2>&1)"
}
