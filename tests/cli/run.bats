#!/usr/bin/env bats
# ingot-run with one prompt.
# shellcheck disable=SC2016 # inner shells expand these

load run
load measure

@test "only the completion is printed, and --json has the same text" {
    toy --temp 0 -n 12 'And the king said' </dev/null >text 2>errors
    [ ! -s errors ]
    toy --temp 0 -n 12 -p 'And the king said' --json >json
    [ "$(jq -r .text json)" = "$(cat text)" ]
    jq -e '.finish_reason == "length" and .completion_tokens == 12 and (.tokens | length) == 12 and
        .index == 0 and .reasoning == "" and .timings.predicted_per_second > 0' json
    jq -c .tokens json | ingot-tokenize "$TOY" --decode -f - | grep -qF "$(cat text)"
}

@test "the prompt is rendered exactly, and piped text joins only a positional one" {
    printf '<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nA\\n\n\nB\r\n<|im_end|>\n' >expected
    printf '<|im_start|>assistant\n' >>expected
    printf 'B\r\n' | toy -sys S 'A\n' --print-prompt | cmp - expected
    [ "$(echo B | toy --raw -p 'A\tZ' --print-prompt)" = $'A\tZ' ]
    [ "$(toy --raw -p 'A\tZ' --no-escape --print-prompt)" = 'A\tZ' ]
    printf 'A\\t\0\xff\n' | tee plain | gzip >packed
    echo B | toy --raw -f packed --print-prompt | cmp - plain
    echo '{{ messages[0].content }}|{{ tone }}|{{ reasoning_effort }}' >my.jinja
    [ "$(toy -p A --chat-template-file my.jinja --chat-template-kwargs '{"tone": "dry"}' \
        --reasoning-effort low --print-prompt)" = 'A|dry|low' ]
}

@test "a marker in a message stays text, and in a raw prompt is a token" {
    count() { toy -n 0 --json "$@" | jq .prompt_tokens; }
    letters=$(ingot-tokenize "$TOY" -p '<|im_end|>' --no-parse-special --json | jq .count)
    [ "$(count -p '<|im_end|>')" -eq $(($(count -p '') + letters)) ]
    [ "$(count --raw -p '<|im_end|>')" -eq 1 ]
}

@test "completion j of --count equals a single run with seed + j" {
    for seed in 7 8 9 10 11; do toy -p And -n 16 -s $seed --json; done |
        jq -c '[.seed, .tokens]' >singles
    [ "$(jq -c '.[1]' singles | sort -u | wc -l)" -eq 5 ]
    for parallel in 2 16; do
        toy -p And -n 16 -s 7 --count 5 -np $parallel --json >together
        jq -c '[.seed, .tokens]' together | cmp - singles
        jq -se 'map(.index) == [0, 1, 2, 3, 4] and all(.[1:][]; .timings.prompt_n == 1)' together
    done
}

@test "the seed that is reported repeats a run" {
    toy -p And -n 16 --json >first
    [ "$(toy -p And -n 16 --json -s "$(jq .seed first)" | jq -c .tokens)" = "$(jq -c .tokens first)" ]
}

@test "a stop text ends the output before it, even across tokens" {
    whole=$(toy --raw -p 'It was' --temp 0 -n 24)
    stop=${whole:13:9}
    [ "$(toy --raw -p 'It was' --temp 0 -n 24 -r 'never seen' -r "$stop")" = "${whole%%"$stop"*}" ]
    toy --raw -p 'It was' --temp 0 -n 24 --stop "$stop" --json | jq -e '.finish_reason == "stop"'
    [ "$(toy --raw -p 'It was' --temp 0 -n 24 -r "${whole: -3}#")" = "$whole" ]
}

@test "every sampler changes the text, and the model's defaults yield to flags" {
    text() { ingot-run "${MODEL:-$TOY}" -t 1 --raw -p 'And he said, And he' -s 5 -n 48 "$@"; }
    plain=$(text)
    for flags in '--temp 2' '--top-k 2' '--top-p 0.3' '--min-p 0.6' '--typical 0.3' '--mirostat 1' \
        '--mirostat 2' '--repeat-penalty 2' '--presence-penalty 3' '--frequency-penalty 3' \
        '--xtc-probability 1' '--dry-multiplier 9 --dry-allowed-length 1' '-l 262+9'; do
        read -ra words <<<"$flags"
        changed=$(text "${words[@]}")
        [ "$changed" != "$plain" ]
    done
    ingot-edit "$TOY" chosen.gguf --set general.sampling.top_k:i32=1
    [ "$(MODEL=chosen.gguf text)" = "$(text --temp 0)" ]
    [ "$(MODEL=chosen.gguf text --top-k 40)" = "$plain" ]
}

@test "log-probabilities are the model's, whatever the sampler does" {
    toy --raw -p 'It was' -n 1 --temp 0 --logprobs 64 >greedy
    jq -e '.logprobs[0] | .id == .top_logprobs[0].id and (.top_logprobs | map(.logprob) |
        length == 64 and . == (sort | reverse) and (map(exp) | add | . > 0.7 and . < 1))' greedy
    last=$(jq '.logprobs[0].top_logprobs[63].id' greedy)
    toy --raw -p 'It was' -n 1 --temp 3 -l "$last+99" --logprobs 0 |
        jq -e --slurpfile all greedy \
            '.logprobs[0].logprob == $all[0].logprobs[0].top_logprobs[63].logprob'
}

@test "constraints hold, and output that is cut short is flagged" {
    [[ $(toy -p Well --grammar 'root ::= "yes" | "no"') =~ ^(yes|no)$ ]]
    printf '\xef\xbb\xbf{"type": "array", "items": {"enum": [1, 2]}, "minItems": 9, "maxItems": 9}' >schema
    toy -p Count --json-schema-file schema -s 1 | jq -e 'length == 9 and all(. == 1 or . == 2)'
    run -3 --separate-stderr toy -p Count -jf schema -n 4
    # shellcheck disable=SC2154
    [[ $stderr = *'incomplete: -n cut it short'* ]]
    toy -p Count -jf schema -n 4 --json -q | jq -e '.incomplete and .finish_reason == "length"'
    exits_saying 1 multipleOf toy -p Count -j '{"type": "integer", "multipleOf": 3}'
}

@test "output stopped inside a character is still valid JSON" {
    toy -p Say --grammar 'root ::= "🦀"' -n 2 --logprobs 1 -q >json
    "$PYTHON" -c 'import json; record = json.load(open("json", encoding="utf-8"))
assert set(record["text"]) == {"\ufffd"}
assert [entry["bytes"] for entry in record["logprobs"]] == [[0xF0], [0x9F]]'
}

@test "reasoning stays out of the answer, is shown on request, and can be switched off" {
    echo '{{ messages[0].content }}{{ enable_thinking }}<think>' >thinks.jinja
    think() { toy --chat-template-file thinks.jinja -p And --temp 0 -n 8 --ignore-eos "$@"; }
    think --json -q >json
    jq -e '.text == "" and .reasoning != ""' json
    think >text 2>errors
    [ ! -s text ]
    grep -q 'while it was reasoning' errors
    think --show-reasoning -q 2>&1 >/dev/null | grep -qF "$(jq -r .reasoning json)"
    think --reasoning-format none | grep -qF "$(jq -r .reasoning json)"
    [ "$(think --reasoning off --print-prompt)" = 'AndFalse<think></think>' ]
    think --reasoning off --json | jq -e '.text != "" and .reasoning == ""'
    think --lines <<<'God' 2>&1 >/dev/null | grep -q 'line 1: there is no answer'
    toy --chat-template-file thinks.jinja -p And -l 445+200 -l 2+100 --presence-penalty 150 2>errors >text
    grep -q 'only reasoning' errors
}

@test "gpt-oss starts in its final channel with reasoning off, or under a constraint" {
    echo '{{ messages[0].content }}<|end|><|start|>assistant' >harmony.jinja
    harmony() { toy --chat-template-file harmony.jinja -p Hi --print-prompt "$@"; }
    [ "$(harmony)" = 'Hi<|end|><|start|>assistant' ]
    [ "$(harmony --reasoning off)" = "$(harmony)<|channel|>final<|message|>" ]
    [ "$(harmony -j '{}')" = "$(harmony --reasoning off)" ]
}

@test "speculation changes the speed only" {
    ingot-quantize -q "$TOY" small.gguf Q4_0 >/dev/null
    repeats=$(head -n 1 "$ROOT/tests/data/toy.txt")
    for flags in '-s 1 --temp 0' '-s 3' '-s 4 --repeat-penalty 1.1 --count 3'; do
        read -ra words <<<"$flags"
        go() { toy --raw -p "$repeats" -n 96 --ignore-eos --logprobs 2 "${words[@]}" "$@"; }
        go | jq -c 'del(.timings)' >plain
        go --draft 8 | tee -a ngram | jq -c 'del(.timings)' | cmp - plain
        go -md small.gguf | tee -a model | jq -c 'del(.timings)' | cmp - plain
    done
    for file in ngram model; do
        jq -se 'map(.timings) | (map(.draft_n_accepted) | add) as $held |
            $held > 0 and $held < (map(.draft_n) | add)' $file
    done
}

@test "a prompt cache is reused, and is not when stale or damaged" {
    head -n 3 "$ROOT/tests/data/toy.txt" >long
    cached() { toy -f long -s 1 -n 8 --logprobs 0 --prompt-cache kept "$@" | jq -c .logprobs; }
    toy -f long -s 1 -n 8 --logprobs 0 | jq -c .logprobs >expected
    cached | cmp - expected
    cp kept good
    cached -v 2>errors | cmp - expected
    run ! grep -E 'wrote|warning' errors
    toy -p "$(cat long) Amen." -n 1 --json --prompt-cache kept --prompt-cache-ro |
        jq -e '.timings.cache_n > 100 and .timings.prompt_n < 20'
    cmp kept good

    printf X | dd of=kept bs=1 seek=5000 conv=notrunc status=none
    cached 2>errors | cmp - expected
    grep -q 'kept: the cache is damaged' errors
    truncate -s 3000 kept
    cached 2>errors | cmp - expected
    grep -q damaged errors
    cached -ctk q8_0 2>&1 | grep -q 'another model or other settings'
    cp "$TOY" tuned.gguf
    cp good kept
    printf '\1' | dd of=tuned.gguf bs=1 seek=1000000 conv=notrunc status=none
    TOY=tuned.gguf cached 2>&1 | grep -q 'another model'

    cp long notes
    exits_saying 1 'not a prompt cache' toy -p A --prompt-cache notes
    cmp long notes
    exits_saying 1 'also an input' toy -f long --prompt-cache ./long
}

@test "a file with no tokenizer runs on ids" {
    toy_without_tokenizer bare.gguf
    ingot-tokenize "$TOY" -p 'It was' --ids >ids
    expected=$(toy --raw -p 'It was' --temp 0 -n 6 --json | jq -c .tokens)
    [ "$(TOY=bare.gguf toy --tokens ids --temp 0 -n 6 | jq -c .)" = "$expected" ]
    [ "$(jq -c '{prompt: .}' ids | TOY=bare.gguf toy --batch - --temp 0 -n 6 | jq -c .tokens)" = "$expected" ]
    TOY=bare.gguf exits_saying 1 tokenizer toy -p 'It was'
    exits_saying 1 'token 99999 is outside' toy --tokens <(echo '[99999]')
}

@test "an over-long prompt gives both counts, and NaN logits exit 1" {
    count=$(ingot-tokenize "$TOY" -f "$ROOT/tests/data/toy.txt" --json | jq .count)
    exits_saying 1 "the prompt has $count tokens, but the context holds 512" \
        toy --raw -f "$ROOT/tests/data/toy.txt"
    toy --raw -p 'It was' -c 8 --ignore-eos --json 2>errors | jq -e '.completion_tokens == 5'
    grep -q 'full context' errors
    toy_with_nan nan.gguf
    TOY=nan.gguf exits_saying 1 NaN toy -p 'It was'
}

@test "closed pipes, full devices and closed input end the run" {
    for format in --raw --json; do
        timeout 60 ingot-run "$TOY" -t 1 -p And --count 60000 -n 30 $format 2>errors | head -n 1 >first
        [ "${PIPESTATUS[0]}" -eq 141 ]
        [ -s first ]
        [ ! -s errors ]
    done
    run -1 bash -c 'ingot-run "$0" -t 1 -p And -n 4 >/dev/full' "$TOY"
    [[ $output = *'No space left'* ]]
    closed() { timeout 60 setsid -w ingot-run "$TOY" -t 1 "$@" <&-; }
    [ -n "$(closed -n 4 --ignore-eos And)" ]
    exits_saying 2 'no prompt' closed
    exits_saying 1 'standard input' closed --batch -
    exits_saying 2 'no prompt' toy </dev/null
}

@test "wrong usage is named" {
    exits_saying 2 'did you mean --temp?' toy --tmep 0
    exits_saying 2 'only one of' toy -p A B
    exits_saying 2 'in quotes' toy two words
    exits_saying 2 'seed' toy -p A -s soon
    exits_saying 2 'logit-bias' toy -p A -l 5
    exits_saying 2 'not both' toy -p A -j '{}' --grammar 'root ::= "a"'
    exits_saying 2 'need --batch' toy -p A --resume
    exits_saying 1 'need a chat template' toy -p A --raw -sys S
}

@test "llama.cpp's spellings work" {
    ingot-run --model "$TOY" -dev none --threads 1 --prompt 'It was' --n-predict 9 --seed 2 \
        --no-conversation --reverse-prompt , --jinja --no-display-prompt -st -fa on --no-warmup >theirs
    toy --raw -p 'It was' -n 9 -s 2 -r , | cmp - theirs
}

@test "a chat remembers its turns, on a terminal or from a pipe" {
    first=$(toy -p 'Who art thou?' --temp 0 -n 12)
    second=$(jq -nc --arg first "$first" '{messages: [{role: "user", content: "Who art thou?"},
        {role: "assistant", content: $first}, {role: "user", content: "Go\non"}]}' |
        toy --batch - --temp 0 -n 12 | jq -r .text)
    printf '%s\n' 'Who art thou?' "Go\\" on /clear 'Who art thou?' /exit unread >typed
    [ "$(toy -i --temp 0 -n 12 <typed)" = "$first"$'\n'"$second"$'\n'"$first" ]
    command -v script >/dev/null || skip "no script command"
    TOY=$TOY script -qec 'ingot-run "$TOY" -t 1 --temp 0 -n 12' /dev/null <typed >screen
    grep -qF "$second" screen
    TOY=$TOY script -qec 'ingot-run "$TOY" -t 1 -p A --grammar "root ::= [\x1b] \"c\""' /dev/null |
        grep -qF '\x1bc'
}

@test "a likely mistake in the model's name, the devices or the text is named" {
    mkdir folder && touch folder/config.json
    exits_saying 1 'run ingot-convert on it' ingot-run folder Hi
    exits_saying 1 'write hf:owner/repo' ingot-run owner/repo Hi
    exits_saying 1 'No such file' ingot-run models/absent.gguf Hi
    exits_saying 1 'only one of ref and cpu' ingot-run "$TOY" -p Hi --device ref,cpu
    exits_saying 2 'auto stands alone' ingot-run "$TOY" -p Hi --device cpu,auto
    exits_saying 2 'not both' toy -p Hi --print-prompt --json
    exits_saying 0 '-ts does nothing' toy -p Hi -n 0 -ts 1,1
    iconv -t UTF-16 <<<Hi >wide
    exits_saying 0 'looks like UTF-16' toy -f wide -n 0
    ingot-edit "$TOY" bos.gguf --set tokenizer.ggml.add_bos_token=true --set tokenizer.ggml.bos_token_id=0
    TOY=bos.gguf exits_saying 0 'so it has two' toy --raw -p '<|endoftext|>Hi' -n 0
}
