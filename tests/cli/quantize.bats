#!/usr/bin/env bats
# shellcheck disable=SC2154

load common

model() { "$PYTHON" "$ROOT/tests/tools/quant_model.py" "$@"; }

# Prints a Python expression of r, the JSON report on standard input, and t, its tensors by name.
report() {
    "$PYTHON" -c "import json, sys
r = json.load(sys.stdin)
t = {t['name'].removesuffix('.weight'): t for t in r['tensors']}
print($1)"
}

# Expects an exit code, words in the message and no output file.
refuses() {
    run "-$1" --separate-stderr ingot-quantize "${@:3}"
    [[ $stderr == *"$2"* && -z $output && ! -e out ]]
}

@test "every mix chooses the types that llama.cpp does" {
    run -0 "$PYTHON" "$ROOT/tests/tools/check_quant_mixes.py"
    [ "$output" = "203 checked" ]
}

@test "a dry run writes nothing and gives the exact size" {
    size=$(ingot-quantize -q --json --dry-run "$TOY" out Q4_K_M | report "r['bytes']")
    [ ! -e out ]
    run -0 ingot-quantize -q "$TOY" out q4_k
    [ "$(stat -c %s out)" = "$size" ]
    [[ ${lines[-1]} == "Q4_K_M: $size bytes, "*" bits per weight" ]]
}

@test "the bytes do not depend on the threads, or on going to standard output" {
    ingot-quantize -q "$TOY" one Q3_K_M 1
    ingot-quantize -q -t 5 "$TOY" - Q3_K_M >five
    cmp one five
}

@test "the error reported is that of uniform rounding" {
    model in
    ingot-quantize --json in out Q8_0 >json
    [ "$(report "0.9 < t['output']['error'] * 254 < 1.1, t['blk.0.attn_norm']['error']" <json)" = "True 0.0" ]
}

@test "both formats of importance matrix give the same weights, with an expert never used" {
    model in --experts 4
    ingot-quantize --json --imatrix in.imatrix in out IQ3_XXS >new
    ingot-quantize --json --imatrix in.legacy in out IQ3_XXS >old
    cmp new old
    [ "$(report "t['blk.1.ffn_up_exps']['importance'], t['blk.1.ffn_up_exps']['error'] < 0.3" <new)" = "True True" ]
}

@test "an importance matrix that is damaged or from another model is refused" {
    model in && model wider --width 512 && model deeper --layers 3
    refuses 1 "another model: it has 512 columns" --imatrix wider.imatrix in out Q4_0
    refuses 1 "another model: this one has no blk.2." --imatrix deeper.legacy in out Q4_0
    refuses 1 "not an importance matrix" --imatrix in in out Q4_0
    head -c 2000 in.legacy >short
    refuses 1 "short: cut short" --imatrix short in out Q4_0
}

@test "missing importance is named, and stops the types that need it" {
    model in && model shallow --layers 1
    refuses 1 "pass --imatrix" in out IQ2_XS
    refuses 1 "blk.1.attn_q.weight needs" --imatrix shallow.imatrix in out IQ2_XS
    run -0 --separate-stderr ingot-quantize --imatrix shallow.imatrix in out Q4_0
    [[ $stderr == *"blk.1.ffn_down.weight is missing"* ]]
}

@test "options set types, the first rule wins, and the file keeps the recipe" {
    model in
    ingot-quantize --json --pure --output-tensor-type f16 --token-embedding-type q5_1 \
        --tensor-type '0\.attn_[kv]=q8_0' --tensor-type attn_v=iq4_xs in out Q4_K_M >json
    names="'output token_embd blk.0.attn_v blk.1.attn_v blk.1.ffn_down'.split()"
    [ "$(report "*(t[name]['type'] for name in $names)" <json)" = "F16 Q5_1 Q8_0 IQ4_XS Q4_K" ]
    grep -qaF 'Q4_K_M --pure --output-tensor-type F16 --token-embedding-type Q5_1 --tensor-type 0\.attn_[kv]=Q8_0' out
}

@test "rules that do nothing, and wrong usage, are refused" {
    model in
    refuses 1 "'attn_z' matches no matrix" --tensor-type attn_z=q8_0 in out Q4_0
    refuses 1 "'attn_v' matches only" --tensor-type attn=q8_0 --tensor-type attn_v=f16 in out Q4_0
    refuses 1 "missing closing parenthesis" --tensor-type '(=q8_0' in out Q4_0
    refuses 2 "it is a mix" --tensor-type attn=q4_k_m in out Q4_0
    refuses 2 "cannot be quantized to nvfp4" --output-tensor-type nvfp4 in out Q4_0
    refuses 2 "'Q9' is not a mix" in out Q9
    refuses 2 "name an output" in Q4_0
}

@test "each substitution for a row width is listed" {
    model in --width 96
    run -0 --separate-stderr ingot-quantize --pure in out Q4_K_M
    [[ $stderr == *"Q5_0 replaces Q4_K in 16 tensors"* ]]
    [ "$(grep -c 'rows of 96 do not fit Q4_K' <<<"$output")" = 16 ]
}

@test "a bad weight names its tensor, and the older file stays" {
    model in --spoil blk.1.ffn_up.weight nan
    refuses 1 "blk.1.ffn_up.weight holds NaN, at row 0, column 5" in out Q4_K_M
    model in --spoil blk.0.attn_norm.weight inf
    refuses 1 "blk.0.attn_norm.weight holds an infinity" in out Q4_K_M
    model in --spoil output.weight 1e6
    echo older >kept
    refuses 1 "too large for F16" in kept F16
    [ "$(cat kept)" = older ]
}

@test "no input is replaced, and a failed write leaves nothing" {
    model in && cp in copy && ln in link
    refuses 1 "link" in link Q4_0
    refuses 1 "importance matrix" --imatrix in.imatrix in ./in.imatrix Q4_0
    cmp in copy
    run -1 bash -c 'trap "" XFSZ; ulimit -f 2; ingot-quantize in out Q4_0'
    [ ! -e out ]
}

@test "a run that is killed while it writes leaves no file at all" {
    mkdir result
    run bash -c 'ulimit -c 0 -f 100; exec ingot-quantize -q "$0" result/out Q4_0' "$TOY"
    [[ $status != 0 && -z $(ls -A result) ]]
}

@test "the plot is that of the manual's tables" {
    "$PYTHON" "$ROOT/tests/tools/plot_quantization.py" "$ROOT/man/ingot-performance.7" |
        cmp - "$ROOT/man/quantization.svg"
}

@test "requantizing needs its option" {
    model in
    ingot-quantize in small Q8_0
    refuses 1 "--allow-requantize" small out F32
    [ "$(ingot-quantize --json --allow-requantize small out F32 | report "t['output']['error']")" = 0.0 ]
}

@test "--keep-split keeps the shards, and without it they are merged" {
    model in
    ingot-edit in part.gguf --split-max-size 20K
    parts=(part-*)
    ingot-quantize --keep-split "${parts[0]}" out.gguf Q4_0
    outs=(out-*)
    [[ ${#parts[@]} -gt 1 && ${#outs[@]} = "${#parts[@]}" ]]
    ingot-quantize "${parts[0]}" merged Q4_0
    ingot-quantize in whole Q4_0
    cmp merged whole
}

@test "a folder gives the file that converting it first does, and is left alone" {
    need_python numpy
    "$PYTHON" "$ROOT/tests/tools/make_family.py" llama folder
    ingot-convert folder converted --outtype f16
    ingot-quantize -q converted expected Q4_0
    mkdir result
    ingot-quantize -q folder result/model Q4_0
    cmp expected result/model
    [ "$(ls -A result)" = model ]
    refuses 1 "a file of the input folder" folder folder/config.json Q4_0
}

@test "whole NVFP4 and F8_E4M3 files run and expand, with every scale that a converter adds" {
    need_python numpy
    for name in llama phi3 qwen35moe gemma4-shared deepseek2-lite; do
        "$PYTHON" "$ROOT/tests/tools/make_family.py" --wide $name $name
        ingot-convert -q $name $name.gguf --outtype f32
    done
    "$PYTHON" "$ROOT/tests/tools/check_scaled.py" ./*.gguf
}
