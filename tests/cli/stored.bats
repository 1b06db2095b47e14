#!/usr/bin/env bats
# Files that release 0.1.0 wrote, which every later build must open whole. Never write them again.

load run

STORED=$ROOT/tests/data/stored

# The caches are named MODEL.KERNELS.KEYS.VALUES.cache.gz, and hold the first six of these ids.
# A session's state is the bulk of each. A wrong layout would move the log-probabilities.
check_caches() {
    local file model kernels keys values command tolerance
    echo '[1, 2, 3, 4, 5, 6, 7]' >ids
    cp "$TOY" toy.gguf
    for file; do
        IFS=. read -r model kernels keys values _ <<<"${file##*/}"
        export INGOT_CPU=${kernels/ref/generic}
        ingot-run --list-devices | grep -qE "^(cpu +)?$kernels " || continue
        [ -e "$model.gguf" ] || zcat "$STORED/$model.gguf.gz" >"$model.gguf"
        zcat "$file" >stored
        command=(ingot-run "$model.gguf" -t 1 -c 64 -ctk "$keys" -ctv "$values" --tokens ids -n 1
            --temp 0 --logprobs 3 --device "$([ "$kernels" = ref ] && echo ref || echo cpu)")
        tolerance=$([ "$values" = q4_0 ] && echo 0.1 || echo 0.01)
        echo "$file"
        { "${command[@]}" --prompt-cache stored --prompt-cache-ro && "${command[@]}"; } |
            jq -se --argjson most "$tolerance" '.[0].timings.cache_n == 6 and
                (map([.logprobs[0].top_logprobs[].logprob]) | transpose | all(.[0] - .[1] | fabs < $most))'
    done
}

@test "a prompt cache of each type and kernel set is used" { check_caches "$STORED"/toy.*.cache.gz; }

@test "so is one of a recurrent, a windowed or a latent model" {
    check_caches "$STORED"/{qwen35moe,jamba,gemma4-shared,deepseek2-v3}.*.cache.gz
}

check_inherited_cache() {
    INGOT_CPU=$1 ingot-run --list-devices | grep -qE "^cpu +$1 " || skip "no $1"
    cp "$STORED/toy.$2.f16.f16.cache.gz" "toy.$1.f16.f16.cache.gz"
    check_caches "toy.$1.f16.f16.cache.gz"
}

@test "amx uses the caches of avx512vnni" { check_inherited_cache amx avx512vnni; }

@test "zen5 uses the caches of zen4" { check_inherited_cache zen5 zen4; }

@test "a batch resumes from its journal" {
    cp "$STORED"/answers.jsonl{,.resume} .
    chmod u+w answers.jsonl*
    run -3 toy --batch "$STORED/prompts.jsonl" -n 4 -s 7 -r zz -o answers.jsonl --resume -v
    [[ $output == *"4 lines, 4 tokens"* && $output == *"1 of 4 lines failed"* ]]
    head -n 3 answers.jsonl | cmp - "$STORED/answers.jsonl"
    jq -se 'map(.id) == [1, 2, 3, 4]' answers.jsonl
}

@test "perplexity shards merge into the result of their whole run" {
    ingot-perplexity --merge "$STORED"/shard.{1,0} | cmp - "$STORED/shards.txt"
}

@test "a quantized file gives its recipe, and runs" {
    zcat "$STORED/recipe.gguf.gz" >model.gguf
    [ "$(ingot-inspect model.gguf --get ingot.quantize.version)" = 1 ]
    [ "$(ingot-inspect model.gguf --get ingot.quantize.recipe)" = 'Q8_0 --tensor-type attn_k=F32' ]
    echo '[1, 2]' | ingot-run model.gguf -t 1 --tokens - -n 2 --json | jq -e '.completion_tokens == 2'
}
