#!/usr/bin/env bats
# ingot-imatrix, and ingot-quantize with --calibrate, --size and --bpw.
# shellcheck disable=SC2154

load common

TEXT=$ROOT/tests/data/toy.txt
SAMPLE=(-t 1 -c 64 --chunks 12)
export OPENBLAS_NUM_THREADS=1

# Prints a Python expression of r, the JSON object on standard input.
field() { "$PYTHON" -c "import json, sys; r = json.load(sys.stdin); print($1)"; }

# Converts a seeded model of a family to NAME.gguf.
family() {
    need_python numpy
    "$PYTHON" "$ROOT/tests/tools/make_family.py" "$1" "$1"
    ingot-convert -q "$1" "$1.gguf" --outtype f32
}

# The KL divergence of a file from a base, on the end of the text, which no calibration here sees.
divergence() {
    tail -c 1500 "$TEXT" | ingot-perplexity -t 1 -c 64 --json -f - "$1" --base "${2:-$TOY}" |
        field "r['kld']['mean']"
}

holds() { awk "BEGIN { exit !($1) }"; }

# Expects an exit code, words in the message and no output file.
refuses() {
    run "-$1" --separate-stderr "${@:3}"
    [[ $stderr == *"$2"* && -z $output && ! -e out ]]
}

@test "importance helps, calibration helps more, and fitting the same size more again" {
    ingot-imatrix "${SAMPLE[@]}" "$TOY" -f "$TEXT"
    ingot-quantize "$TOY" plain Q3_K_S
    ingot-quantize --imatrix imatrix.gguf "$TOY" weighed Q3_K_S
    ingot-quantize "${SAMPLE[@]}" --calibrate "$TEXT" "$TOY" calibrated Q3_K_S
    size=$(stat -c %s weighed)
    run -0 --separate-stderr ingot-quantize "${SAMPLE[@]}" --calibrate "$TEXT" --size "$size" "$TOY" fitted
    [[ -z $stderr && ${lines[-1]} == "calibrated on 12 of "*" on 256 held-out tokens" ]]
    holds "$(stat -c %s fitted) <= $size && $(stat -c %s fitted) >= 0.99 * $size"
    grep -qaF -- "--calibrate toy.txt --chunks 12 -c 64 --size $size" fitted
    for name in plain weighed calibrated fitted; do declare "$name=$(divergence $name)"; done
    echo "$plain $weighed $calibrated $fitted"
    holds "$weighed < $plain && $calibrated < 0.8 * $weighed && $fitted < $calibrated"
}

@test "invented text makes up for a narrow sample, and is the same each time" {
    yes 'the king' | head -n 200 >narrow
    options=(-c 72 --chunks 3 --json --calibrate narrow "$TOY")
    ingot-quantize -t 1 "${options[@]}" alone Q4_0 --invent 0
    ingot-quantize -t 1 "${options[@]}" helped Q4_0 --invent 17 >report
    [ "$(field "r['calibration']['invented_chunks']" <report)" = 17 ]
    grep -qaF -- "--chunks 3 -c 72 --invent 17" helped
    holds "$(divergence helped) < 0.7 * $(divergence alone)"
    ingot-quantize -t 1 "${options[@]}" again Q4_0 --invent 17
    cmp helped again
}

@test "a tied embedding is not moved to make up for the other matrices" {
    options=(--json --pure --token-embedding-type q8_0 "$TOY" out Q2_K)
    error="[t['error'] for t in r['tensors'] if t['name'] == 'token_embd.weight'][0]"
    plain=$(ingot-quantize "${options[@]}" | field "$error")
    calibrated=$(ingot-quantize "${SAMPLE[@]}" --calibrate "$TEXT" "${options[@]}" | field "$error")
    holds "$calibrated < 1.5 * $plain"
}

@test "the divergence printed is ingot-perplexity's on the text held out" {
    ingot-tokenize "$TOY" --ids -f "$TEXT" >ids
    field 'r[:256]' <ids >first
    field 'r[192:256]' <ids >last
    printed=$(ingot-quantize -t 1 -c 64 --json --calibrate-tokens first "$TOY" out Q4_0 |
        field "r['calibration']['kld']")
    measured=$(ingot-perplexity -t 1 -c 64 --stride 63 --json --tokens last out --base "$TOY" |
        field "r['kld']['mean']")
    holds "$printed > 0.9 * $measured && $printed < 1.1 * $measured"
}

@test "experts, heads, merged tensors, shared caches and recurrent layers all calibrate" {
    for name in gemma4-shared deepseek2-v3 phi3 jamba; do
        family $name
        ingot-quantize -q $name.gguf plain Q4_0 --pure
        ingot-quantize -q "${SAMPLE[@]}" --calibrate "$TEXT" $name.gguf out Q4_0 --pure
        echo $name
        holds "$(divergence out $name.gguf) < 0.9 * $(divergence plain $name.gguf)"
    done
}

@test "--bpw keeps pinned types, and a dry run gives the same plan" {
    family qwen3moe
    options=(-t 1 -c 32 --chunks 4 --json --calibrate "$TEXT" --bpw 6 --tensor-type attn_q=q8_0)
    ingot-quantize "${options[@]}" qwen3moe.gguf out >real
    ingot-quantize "${options[@]}" qwen3moe.gguf --dry-run >dry
    [ "$(field "5.92 < r['bits_per_weight'] <= 6, r['mix'], r['bytes']" <dry)" = "True fitted $(stat -c %s out)" ]
    [ "$(field "{t['type'] for t in r['tensors'] if 'attn_q.' in t['name']}" <real)" = "{'Q8_0'}" ]
}

@test "a budget out of reach is refused or warned of" {
    family llama
    options=(-t 1 -c 32 --chunks 2 --calibrate "$TEXT" llama.gguf out)
    refuses 1 "the smallest types take" ingot-quantize "${options[@]}" --size 10K
    run -0 --separate-stderr ingot-quantize "${options[@]}" --size 1G
    [[ $stderr == *"no choice of types comes within 1%"* ]]
}

@test "experts never used are reported and spoil nothing" {
    family qwen3moe
    echo '[5, 5, 5, 5, 5, 5]' >ids
    run -0 --separate-stderr ingot-imatrix -c 2 qwen3moe.gguf --tokens ids --json
    [[ $stderr == *"never used"* ]]
    counts="[t['counts'] for t in r['tensors'] if t['name'] == 'blk.0.ffn_down_exps.weight'][0]"
    [ "$(field "len($counts), sum($counts), min($counts)" <<<"$output")" = "8 18 0" ]
    ingot-quantize qwen3moe.gguf plain IQ4_NL
    ingot-quantize --imatrix imatrix.gguf qwen3moe.gguf weighed IQ4_NL
    ingot-quantize -c 2 --calibrate-tokens ids qwen3moe.gguf calibrated IQ4_NL
    limit="1.5 * $(divergence plain qwen3moe.gguf)"
    holds "$(divergence weighed qwen3moe.gguf) < $limit && $(divergence calibrated qwen3moe.gguf) < $limit"
}

@test "gzip, standard input, the batch and the threads do not change an importance matrix" {
    ingot-imatrix -c 64 --chunks 2 -t 1 "$TOY" -f - -o one <"$TEXT"
    gzip <"$TEXT" | ingot-imatrix -c 64 --chunks 2 -t 3 -b 24 -m "$TOY" -f - -o - >two
    cmp one two
}

@test "bad text, bad weights and bad outputs are refused before the work" {
    echo short >short
    cp "$TEXT" text && cp "$TOY" toy && ln -s text link
    refuses 1 "too little text" ingot-imatrix toy -f short -o out
    refuses 1 "too little text" ingot-quantize --calibrate short toy out Q4_0
    refuses 1 "replace the calibration text" ingot-imatrix toy -f text -o link
    refuses 1 "replace the calibration text" ingot-quantize --calibrate text toy link Q4_0
    refuses 1 "replace the model" ingot-imatrix toy -f text -o ./toy
    refuses 1 "No such file" ingot-quantize --calibrate text toy missing/out Q4_0
    echo '[1, 2, 3, 99999, 5, 6]' >ids
    refuses 1 "outside the model's vocabulary" ingot-quantize -c 2 --calibrate-tokens ids toy out Q4_0
    cmp text "$TEXT" && cmp toy "$TOY"
    head -c 64 /dev/zero | tr '\0' '\377' | dd of=toy bs=1 seek=1000000 conv=notrunc status=none
    refuses 1 ".weight holds NaN" ingot-quantize --calibrate text toy out Q4_0
    refuses 1 "NaN" ingot-imatrix toy -c 32 -f text -o out
}

@test "options that make no sense together are refused" {
    refuses 2 "--size needs --calibrate" ingot-quantize --size 1M "$TOY" out
    refuses 2 "--invent needs --calibrate" ingot-quantize --invent 1 "$TOY" out Q4_0
    refuses 2 "name no mix" ingot-quantize --calibrate "$TEXT" --bpw 4 "$TOY" out Q4_0
    refuses 2 "does not go with --bpw" ingot-quantize --calibrate "$TEXT" --size 1M --bpw 4 "$TOY" out
    refuses 2 "does not go with --imatrix" ingot-quantize --calibrate "$TEXT" --imatrix x "$TOY" out Q4_0
    refuses 2 "no text given" ingot-imatrix "$TOY" -o out
}
