load common
load measure

setup_file() { make_odd_files; }

# damage_tensor NAME TENSOR EXPRESSION: a copy of the toy with other bytes for `old`, that tensor's.
damage_tensor() {
    ingot-inspect "$TOY" --tensors --json | "$PYTHON" -c 'import json, sys
tensor, = (t for t in json.load(sys.stdin)["tensors"] if t["name"] == sys.argv[3])
data, place = bytearray(open(sys.argv[1], "rb").read()), slice(tensor["offset"], tensor["offset"] + tensor["bytes"])
old = data[place]
data[place] = eval(sys.argv[4])
open(sys.argv[2], "wb").write(data)' "$TOY" "$@"
}

# check_finds MESSAGE ARGUMENT...
check_finds() {
    run -3 ingot-inspect --check -t 1 "${@:2}"
    [[ $output == *"$1"* ]]
}

@test "the summary counts what the file holds, and the cache that a context takes" {
    ingot-inspect "$ODD/llama.gguf" --json --tensors >out
    holds out 'row["parameters"] == 8 * 1024 + 96 and row["architecture"] == "llama" and row["layers"] == 1
        and math.isclose(row["bits_per_weight"], (8 * 1024 * 4.5 + 96 * 32) / row["parameters"])
        and [(t["type"], t["tensors"]) for t in row["types"]] == [("Q4_0", 8), ("F32", 3)]
        and row["tensors"][3]["shape"] == [32, 32] and row["metadata"]["llama.block_count"] == 1'
    for flags in '-c 256' '-c 512' '-c 512 -ctk f32 -ctv f32'; do
        read -ra words <<<"$flags"
        ingot-inspect "$TOY" --json -b 8 "${words[@]}"
    done >out
    # 2 layers, keys and values, 2 heads of 64.
    holds out '[r["memory"]["total"] - rows[0]["memory"]["total"] for r in rows] == [n * 2 * 2 * 128 * 2 for n in (0, 256, 768)]'
    ingot-inspect "$TOY" | grep -q '^precision *16.02 bits per weight, labelled F16$'
}

@test "--get prints bare values" {
    [ "$(for key in i8 u64 f32; do ingot-inspect "$ODD/sound.gguf" --get $key; done | xargs)" = "-2 18446744073709551615 0.1" ]
    ingot-inspect "$ODD/sound.gguf" --get general.name | cmp - <(printf 'a\033[2J\377\n')
    ingot-inspect "$TOY" --get tokenizer.ggml.tokens >out
    holds out 'len(row) == 768 and row[2] == "<|im_end|>"'
    refuses "has no key absent" ingot-inspect "$TOY" --get absent
}

@test "keys print even when a tensor's type is unknown" {
    run -0 ingot-inspect "$ODD/new-type.gguf"
    [[ $output == *"tensor a has type 200"*general.name* ]]
    [[ $(ingot-inspect "$ODD/new-type.gguf" --tensors) == *type-200* ]]
    refuses "unknown type 200" ingot-inspect "$ODD/new-type.gguf" --hash
    check_finds "unknown type 200" "$ODD/new-type.gguf"
}

@test "control codes never reach a terminal, and any name leaves the JSON whole" {
    name=$'it\'s "é",1\033[2J.gguf'
    cp "$ODD/sound.gguf" "$name"
    reports=(--tensors --hash --check --diff "$TOY")
    {
        on_terminal ingot-inspect "$name"
        on_terminal ingot-inspect "$name" --json
        on_terminal ingot-inspect "$name" --get general.name
        on_terminal ingot-inspect "$name" "${reports[@]}"
    } >shown
    [ "$(grep -c 'a\\x1b\[2J\\xff' shown)" = 4 ]
    run -1 grep -c $'\033' shown
    run -3 ingot-inspect "$name" --json "${reports[@]}"
    echo "$output" >out
    holds out 'row["file"] == "it\x27s \"é\",1\x1b[2J.gguf" and row["name"] == "a\x1b[2J\ufffd" and not row["ok"]'
}

@test "hashes are llama-gguf-hash's, whatever the shards" {
    [ "$(ingot-inspect "$ODD/sound.gguf" --hash | head -n 1)" = "xxh64     a627e270d7209670  $ODD/sound.gguf:a" ]
    ingot-edit "$TOY" toy.gguf --split-max-tensors 8
    ingot-inspect toy-00001-of-00003.gguf --hash --json >out
    holds out 'row["xxh64"] == "6f5eb5279721ff3c" and len(row["hashes"]) == 20'
    [ "$(ingot-inspect toy-00003-of-00003.gguf --one-shard --tensors | wc -l)" = 4 ]
}

@test "--check passes sound files, and names each kind of damage" {
    ingot-inspect "$TOY" --check --json >out
    holds out 'row["ok"] and [c["result"] for c in row["checks"]] == ["ok"] * 5'
    ingot-inspect "$ODD/llama.gguf" --check
    check_finds "tensor a.weight has 2 NaN or infinite" "$ODD/nan.gguf"
    check_finds "ends in 384 B of zeros, from tensor a.weight" "$ODD/zero-tail.gguf"
    ingot-edit "$TOY" toy.gguf --split-max-tensors 8
    truncate -s -5000 toy-00002-of-00003.gguf && truncate -s +5000 toy-00002-of-00003.gguf
    check_finds "toy-00002-of-00003.gguf ends in" toy-00001-of-00003.gguf
    damage_tensor hole.gguf token_embd.weight 'bytes(1 << 18) + old[1 << 18:]'
    [[ $(ingot-inspect hole.gguf --check) == *"warning  tensor token_embd.weight holds a long run"* ]]
    while IFS='|' read -r assignment message; do
        ingot-edit "$TOY" edited.gguf --set "$assignment"
        check_finds "$message" edited.gguf
    done <<'EDITS'
llama.block_count=3|blk.2
tokenizer.ggml.pre=new|unknown pre-tokenizer 'new'
tokenizer.chat_template={% if %}|failed   tokenizer.chat_template:
tokenizer.chat_template.tools={{|failed   tokenizer.chat_template.tools:
tokenizer.chat_template=Hello|leaves out the user's message
EDITS
}

@test "--check --device passes the CPU, and names the op that a planted fault reaches first" {
    ingot-quantize -q -t 1 "$TOY" small.gguf Q4_0 >table
    for model in "$TOY" small.gguf "$ODD/llama.gguf"; do
        run -0 ingot-inspect "$model" --check --device cpu -t 1 -b 20
        [[ $output == *"ops agree with ref"*"the whole model on cpu"* ]]
    done
    # Two rows of 256 change places.
    damage_tensor rows.gguf blk.1.attn_k.weight 'old[512:1024] + old[:512] + old[1024:]'
    check_finds "(MATMUL blk.1.attn_q.weight, layer 1) on cpu is the first" rows.gguf --device cpu --base "$TOY"
    ingot-edit "$TOY" rope.gguf --set llama.rope.freq_base=10100
    check_finds "(ROPE_STORE, layer 0) on cpu is the first" rope.gguf --device cpu --base "$TOY"
    damage_tensor nan.gguf blk.0.ffn_down.weight 'b"\xff\xff" + old[2:]'
    check_finds "(MATMUL blk.0.ffn_down.weight, layer 0) on cpu is the first" nan.gguf --device cpu --base "$TOY"
    refuses "not a model of the same shape" ingot-inspect "$ODD/llama.gguf" --check --json --device cpu --base "$TOY"
}

@test "--diff gives keys, shapes and errors" {
    ingot-inspect "$ODD/threes.gguf" --diff "$ODD/fours.gguf" --json >out
    holds out '[(t["relative_error"], t["rms_error"], t["max_error"]) for t in row["diff"]["tensors"]] == [(0.25, 1, 1)]'
    run -0 ingot-inspect "$ODD/threes.gguf" --diff "$ODD/nan.gguf"
    [ "$output" = $'- a.weight F32 128\n+ a.weight F32 3\ndiffering keys: 0, tensors: 1' ]
    ingot-edit "$TOY" edited.gguf --set general.name=new --unset general.file_type --set extra=-1
    ingot-inspect "$TOY" --diff edited.gguf --json >out
    holds out '[list(k.values()) for k in row["diff"]["keys"]] == [
        ["general.name", "toy", "new"], ["general.file_type", 1, None], ["extra", None, -1]]'
}

@test "--plan places every op" {
    ingot-inspect "$TOY" --plan --device ref --json >out
    holds out '{op["device"] for op in row["plan"]["ops"]} == {"ref"} and row["plan"]["devices"][0]["ops"] == len(row["plan"]["ops"])'
    ingot-inspect "$TOY" --plan --device cpu | grep -qx '  MATMUL  *0-1 output'
}

@test "options that would do nothing are refused" {
    for flags in '--device cpu' '--check -ngl 1' '--check --base x' '--get a --hash' '--one-shard --check' second.gguf; do
        read -ra words <<<"$flags"
        run -2 ingot-inspect "$TOY" "${words[@]}"
    done
}
