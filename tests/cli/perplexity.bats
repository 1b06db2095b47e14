load common
load measure

TEXT=$ROOT/tests/data/toy.txt

perplexity() { ingot-perplexity --device cpu -t 1 "$@"; }
short() { perplexity -c 16 --chunks 3 "$@"; }
toy_with_other_weights() { altered_toy "$1" 'data[:-40000] + bytes(30000) + data[-10000:]'; }

@test "the default method gives llama-perplexity's figure" {
    perplexity "$TOY" -f "$TEXT" -c 64 --chunks 4 --json >out
    holds out 'math.isclose(row["perplexity"], 29.5173, rel_tol=1e-3) and row["tokens_scored"] == 124'
    holds out 'math.isclose(row["error"], 7.12881, rel_tol=2e-3)'
    [[ $(short "$TOY" -f "$TEXT" | tail -n 1) =~ ^Final\ estimate:\ PPL\ =\ [0-9.]+\ \+/-\ [0-9.]+$ ]]
}

@test "batch size, gzip and token ids change nothing" {
    short "$TOY" -f "$TEXT" >expected
    gzip <"$TEXT" | short "$TOY" -f - -b 1 | cmp - expected
    ingot-tokenize "$TOY" -f "$TEXT" --ids >ids
    short "$TOY" --tokens ids -b 21 | cmp - expected
    toy_without_tokenizer bare.gguf
    short bare.gguf --tokens ids --json >out
    holds out 'row["bits_per_byte"] is None and row["tokens_scored"] == 21'
}

@test "a stride scores each token once, and the figures follow from the tokens" {
    head -c 100 "$TEXT" >text
    perplexity "$TOY" -f text -c 16 --stride 7 --per-token --json >out
    count=$(ingot-tokenize "$TOY" -f text | wc -l)
    holds out "[r['position'] for r in rows[:-1]] == list(range(1, $count))"
    holds out 'math.isclose(-sum(r["logprob"] for r in rows[:-1]) / math.log(2),
        row["bits_per_byte"] * sum(len(r["text"].encode()) for r in rows[:-1]))'
}

@test "a model differs from itself by exactly 0, and --max-kld catches one that differs" {
    toy_with_other_weights other.gguf
    run -3 --separate-stderr short "$TOY" other.gguf --base "$TOY" -f "$TEXT" --max-kld 0 --json
    echo "$output" >out
    holds out 'rows[0]["kld"]["max"] == rows[0]["kld"]["mean"] == 0 and rows[0]["ratio"] == rows[0]["kld"]["same_top"] == 1'
    holds out '0 < row["kld"]["median"] <= row["kld"]["p99"] <= row["kld"]["max"]'
    holds out 'row["base_perplexity"] == rows[0]["perplexity"]'
    short "$TOY" -f "$TEXT" --chunks 1 --base-device ref --max-kld 1e-3
}

@test "a logits file stands in for the base, and is not replaced unasked" {
    toy_with_other_weights other.gguf
    cp "$TEXT" text
    short "$TOY" -f text --kl-divergence-base logits
    short other.gguf -f text --base "$TOY" --json >out
    perplexity other.gguf --kl-divergence-base logits --kl-divergence --json >>out
    holds out 'math.isclose(row["kld"]["mean"], rows[0]["kld"]["mean"], rel_tol=0.01, abs_tol=1e-4)'

    run -1 short "$TOY" -f text --kl-divergence-base logits
    [[ $output == *--force* ]]
    run -1 short "$TOY" -f text --kl-divergence-base ./text --force
    cmp text "$TEXT"
    run -1 short "$TOY" -f <(tail -c 900 text) --kl-divergence-base logits --kl-divergence
    [[ $output == *"another text"* ]]
    truncate -s -1 logits
    run -1 short "$TOY" --kl-divergence-base logits --kl-divergence
    [[ $output == *"cut off"* ]]
}

@test "merged shards equal one run, over several models and texts" {
    toy_with_other_weights other.gguf
    tail -c 200 "$TEXT" >end
    flags=("$TOY" other.gguf --base "$TOY" -f "$TEXT" -f end -c 8)
    short "${flags[@]}" --json >whole
    holds whole 'len(rows) == 6 and row["file"] is None and row["tokens_scored"] == 18'
    short "${flags[@]}" --shard 0/2 >first
    OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 short "${flags[@]}" --shard auto >second
    ingot-perplexity --merge second first --json | cmp - whole

    run -1 ingot-perplexity --merge first
    [[ $output == *"1/2 is missing"* ]]
    run -1 ingot-perplexity --merge first first second
    [[ $output == *twice* ]]
    sed -i 's/"context":8/"context":9/' second
    run -1 ingot-perplexity --merge first second
    [[ $output == *"another run"* ]]
}

@test "--score follows the chain rule, picks among choices and survives bad records" {
    cat >records <<'RECORDS'
{"id": "a", "context": "the children", "continuation": " of"}
{"context": "the children of", "continuation": " Israel"}
{"context": "the children", "continuation": " of Israel"}

{"context": "the children of", "choices": [" zebra", " Israel", " of"]}
{"context": "the children of ", "continuation": "Israel"}
{"id": 7, "context": "the children"}
not JSON
{"context": "", "continuation": "And", "choices": null}
RECORDS
    run -3 --separate-stderr perplexity "$TOY" --score < <(printf '\357\273\277' && sed 's/$/\r/' records)
    echo "$output" >out
    holds out 'rows[0]["id"] == "a" and math.isclose(rows[0]["logprob"] + rows[1]["logprob"], rows[2]["logprob"])'
    holds out 'rows[3]["choice"] == " Israel" and rows[3]["logprobs"][1] == rows[1]["logprob"] == rows[4]["logprob"]'
    holds out 'rows[5]["id"] == 7 and "error" in rows[5] and rows[6]["line"] == 8 and row["logprob"] < 0'
}

@test "too little text, another vocabulary and NaN each have a message" {
    run -1 perplexity "$TOY" -f - <<<'In the beginning'
    [[ $output == *"too little text"* ]]
    altered_toy other.gguf 'data.replace(b"LORD", b"LARD")'
    run -1 short other.gguf --base "$TOY" -f "$TEXT"
    [[ $output == *"vocabulary differs"* ]]
    toy_with_nan nan.gguf
    run -1 short nan.gguf -f "$TEXT"
    [[ $output == "ingot-perplexity: nan.gguf: "* ]]
    run -1 short "$TOY" --base nan.gguf -f "$TEXT"
    run -2 short "$TOY" -f "$TEXT" --max-kld 1
    run -2 short "$TOY" -f "$TEXT" --stride 16
}

@test "--score answers each line without waiting, as it does among others" {
    for text in 'And God' "$(head -c 300 "$TEXT")" 'the children of'; do
        jq -nc --arg text "$text" '{context: $text, choices: [" said", " Israel"]}'
    done >records
    mkfifo asked answered
    perplexity "$TOY" --score <asked >answered 3>&- &
    exec 7>asked 8<answered
    for number in 1 2 3; do
        sed -n ${number}p records >&7
        read -r -t 60 answer <&8
        echo "$answer"
    done >one_by_one
    exec 7>&-
    wait $!
    perplexity "$TOY" --score -f records | cmp - one_by_one
}

@test "--score names UTF-16, lone carriage returns and repeated keys" {
    record='{"context": "And", "continuation": " God"}'
    run -1 perplexity "$TOY" --score < <(iconv -t UTF-16 <<<"$record")
    [[ $output == *UTF-16* ]]
    run -3 perplexity "$TOY" --score <<<"$record"$'\r'"$record"
    [[ $output == *'carriage return'* ]]
    run -3 perplexity "$TOY" --score <<<'{"context": "a", "context": "b", "continuation": "c"}'
    [[ $output == *duplicate* ]]
}
