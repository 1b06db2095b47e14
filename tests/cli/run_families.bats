#!/usr/bin/env bats
# ingot-run on models whose state cannot simply be rewound.

load run

setup() {
    common_setup
    need_python numpy
}

make_model() {
    "$PYTHON" "$ROOT/tests/tools/make_family.py" "$1" "$1"
    ingot-convert -q "$1" "$1.gguf" --outtype f32
    TOY=$1.gguf
}

# Shared prefixes, forks, guesses and a cache must give what each prompt gives alone.
check_reuse() {
    make_model "$1"
    shared=$(head -c 70 "$ROOT/tests/data/toy.txt")
    jq -nc --arg text "$shared" '(["a b a b a b", "x", "a b c", ""][] | {prompt: ($text + .)}),
        {prompt: "other"}, {prompt: $text[:40]} | .seed = 1' >in
    go() { toy --raw -c 160 -n 24 --ignore-eos --logprobs 0 --top-k 2 -q "$@"; }
    while read -r line; do go --batch - <<<"$line"; done <in | jq -c .logprobs >alone
    [ "$(jq length alone | uniq)" = 24 ]
    for flags in '-np 1' '-np 3 -b 16' '--draft 6' '--prompt-cache kept' '--prompt-cache kept -np 2'; do
        read -ra words <<<"$flags"
        go --batch in "${words[@]}" | jq -c .logprobs | cmp - alone
    done
    go -p "${shared}x" -s 0 --count 3 >counted
    sed -n 2p counted | jq -c .logprobs | cmp - <(sed -n 2p alone)
    tail -n 1 counted | jq -e '.timings.prompt_n == 1'
}

@test "a state-space model reuses prefixes exactly" { check_reuse jamba; }
@test "a delta-rule model reuses prefixes exactly" { check_reuse qwen35; }
@test "a sliding-window model reuses prefixes exactly" { check_reuse gemma2; }

@test "a shared prefix is computed once, though answers run far past a window or a state" {
    for name in gemma2 qwen35 llama; do
        make_model $name
        jq -nc 'range(6) | {prompt: [range(3; 83), 100 + ., 7]}' >in
        for parallel in 1 2; do
            toy --batch in -np $parallel -c 256 -n 150 --ignore-eos -v 2>log >"np$parallel"
            grep '400 of 492 prompt tokens were reused' log
        done
        cmp np1 np2
    done
}

@test "llama.cpp's command line works unchanged on deepseek2" {
    make_model deepseek2-lite
    ingot-run -m "$TOY" -ngl 99 -sm none -mg 0 -p "User: what is your name?\n\nAssistant:" -n 30 \
        -no-cnv >text
    ingot-run -m "$TOY" -ngl 99 -sm none -mg 0 -p "User: what is your name?\n\nAssistant:" -n 30 \
        -no-cnv --temp 0 --ignore-eos >text
    [ "$(wc -c <text)" -ge 30 ]
    printf 'User: what is your name?\n\nAssistant:' |
        ingot-run "$TOY" --raw -n 30 --temp 0 --ignore-eos | cmp - text
}
