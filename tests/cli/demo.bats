#!/usr/bin/env bats
# What `make demo` runs once it has built the programs.

load common

demo() { BUILD=$BUILD_DIR "$ROOT/tests/demo"; }

@test "a real model is downloaded, converted, and knows the capital of France" {
    need_hub
    run -0 --separate-stderr demo
    [[ ${#lines[@]} = 2 && ${lines[0]} = *SmolLM2* && ${lines[1]} = *Paris* ]]
}

@test "without the hub, the demo says why and uses the toy model" {
    HF_HUB_OFFLINE=1 run -0 --separate-stderr demo
    # shellcheck disable=SC2154
    [[ $stderr = *offline*'toy model'* && ${lines[0]} = *toy.gguf* && ${lines[1]} = *[a-z]* ]]
}
