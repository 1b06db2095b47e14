#!/usr/bin/env bats
# ingot-run --batch and --lines.

load run

setup() {
    common_setup
    prompts 24 >in
}

# The shards' files, back in the order of the input.
interleave() { paste -d '\n' "$@" | grep .; }

@test "records keep their order and bytes for any -np, threads, batch size and cache" {
    go() { toy --batch in -sys 'Speak as a prophet.' --logprobs 1 "$@"; }
    go -np 1 >expected 2>errors
    [ ! -s errors ]
    [ "$(jq -r .id expected)" = "$(jq -r .id in)" ]
    [ "$(head -n 1 expected | jq -c keys_unsorted)" = \
        '["id","text","reasoning","tokens","prompt_tokens","completion_tokens","finish_reason","seed","index","logprobs"]' ]
    go -np 16 -t 2 | cmp - expected
    go -np 5 -b 7 | cmp - expected
    go -np 4 --draft 4 | cmp - expected
    go --prompt-cache kept | cmp - expected
    go --prompt-cache kept -np 3 | cmp - expected
    [ "$(go -s 1 | jq .text)" != "$(jq .text expected)" ]
}

@test "a record equals a single run with its seed, wherever it stands in the input" {
    toy --batch in -s 9 >all
    tac in | toy --batch - -s 9 | tac | cmp - all
    [ "$(jq .seed all | sort -u | wc -l)" -eq 24 ]
    toy -p "$(tail -n 1 in | jq -r .prompt)" -n "$(tail -n 1 in | jq .max_tokens)" \
        -s "$(tail -n 1 all | jq .seed)" | cmp - <(tail -n 1 all | jq -r .text)
}

@test "a record's options replace the command line's, for that record only" {
    toy --batch - -n 6 --temp 0 -r ' ' --grammar 'root ::= "a b"' >out <<'END'
{"prompt": "A", "stop": [], "metadata": {"row": 1}}
{"prompt": "A", "json_schema": {"const": 12}, "top_k": null, "count": 2, "seed": 40}
{"id": {"any": ["value"]}, "prompt": "A", "n": 1.0, "temperature": 0.5, "logit_bias": {"5": -100}}
{"prompt": "A"}
END
    [ "$(jq -sc 'map([.id, .text, .index])' out)" = \
        '[[1,"a b",0],[2,"12",0],[2,"12",1],[{"any":["value"]},"a",0],[4,"a",0]]' ]
    jq -se '.[0].metadata.row == 1 and .[2].seed == 41' out
}

@test "a bad line gets an error record, and the run goes on to exit code 3" {
    {
        echo '{"id": "cut", "prompt": "A'
        echo '[1]'
        echo '{"id": "typo", "prompt": "A", "temprature": 0}'
        echo '{"id": "range", "prompt": "A", "top_p": 7}'
        echo '{"id": "none"}'
        echo '{"id": "role", "messages": [{"content": "A"}]}'
        echo '{"id": "schema", "prompt": "A", "json_schema": {"not": {}}}'
        echo '{"id": "ids", "prompt": [1, 99999]}'
        jq -Rsc '{id: "long", prompt: .}' "$ROOT/tests/data/toy.txt"
        head -c 17000000 /dev/zero | tr '\0' a
        printf '\n{"id": "bytes", "prompt": "\xff"}\n'
        head -n 1 in
    } >mixed
    run -3 toy --batch mixed -o out --prompt-cache kept
    [[ $output = *'11 of 12 lines failed'* ]]
    mapfile -t lines < <(jq -r '"\(.id) \(.error)"' out)
    expected=('null line 1: not valid JSON' 'null line 2: not a JSON object'
        "typo line 3: *mean 'temperature'" 'range line 4: top_p: 7 is not' 'none line 5: *"prompt"'
        'role line 6: message 1' 'schema line 7: *not' 'ids line 8: token 99999'
        'long line 9: *tokens, but the context holds 512' 'null line 10: the line is too long'
        'null line 11: *0xff' 'v1 null')
    [ ${#lines[@]} -eq 12 ]
    # shellcheck disable=SC2053
    for i in "${!expected[@]}"; do [[ ${lines[i]} = ${expected[i]}* ]]; done
    tail -n 1 out | cmp - <(head -n 1 in | toy --batch -)
    run -3 toy --batch mixed -o out --resume
    exits_saying 1 multipleOf toy --batch in -j '{"multipleOf": 2}'
}

@test "input may have CRLF, blank lines, a mark, no last newline, or gzip" {
    toy --batch in -n 2 >expected
    { printf '\xef\xbb\xbf' && sed 's/$/\r\n \r/' in | head -c -5; } >windows
    toy --batch windows -n 2 | cmp - expected
    { head -n 5 in | gzip && tail -n +6 in | gzip; } | tee packed | toy --batch - -n 2 | cmp - expected
    head -c -20 packed >cut.gz
    exits_saying 1 'cut off' toy --batch cut.gz -o out
    iconv -t UTF-16 in >wide
    exits_saying 1 UTF-16 toy --batch wide
    [ -z "$(toy --batch /dev/null)" ]
}

@test "each line is answered without waiting for the next" {
    mkfifo asked answered
    toy --batch - <asked >answered 3>&- &
    exec 7>asked 8<answered
    for id in 1 2 3; do
        sed -n ${id}p in >&7
        read -r -t 60 answer <&8
        [ "$(jq -r .id <<<"$answer")" = v$id ]
    done
    # With its reader gone it ends, though its input is still open.
    exec 8<&-
    wait $! || [ $? -eq 141 ]
}

@test "--lines gives one line for each line" {
    printf 'Who?\r\n \t\nWhy?' >plain
    toy --lines 'Answer:' --temp 0 -n 8 <plain >out
    for word in Who Why; do toy -p "Answer:\n\n$word?" --temp 0 -n 8; done | sed 1G | cmp - out
    [ "$(toy --lines --batch plain --json -n 1 | jq -sc 'map(.id)')" = '[1,2,3]' ]
    [ "$(echo A | toy --lines --grammar 'root ::= "a\r\n\nb\n"')" = 'a b' ]
    run -3 --separate-stderr toy --lines -n 2 -c 16 --raw < <(head -n 1 "$ROOT/tests/data/toy.txt" && echo And)
    [[ $output = $'\n'?* ]]
    # shellcheck disable=SC2154
    [[ $stderr = *'line 1: the prompt has'* ]]
    run -3 --separate-stderr toy --lines -n 2 <<<$'Who?\rWhy?'
    [[ -z $output && $stderr = *'line 1: the line has a carriage return'* ]]
}

@test "OpenAI's batch lines are answered in their format" {
    run -3 toy --batch - -o out -n 8 <<'END'
{"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": {"model": "m", "messages": [{"role": "user", "content": [{"type": "text", "text": "Who?"}]}], "max_completion_tokens": 5, "n": 2, "seed": 3, "logprobs": true, "top_logprobs": 2}}
{"custom_id": "b", "method": "POST", "url": "/v1/completions", "body": {"prompt": "It was", "temperature": 0, "logprobs": 1}}
{"custom_id": "c", "body": {"messages": [{"role": "user", "content": "A"}], "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": true}}}}}
{"custom_id": "d", "method": "POST", "url": "/v1/embeddings", "body": {"input": "A"}}
{"custom_id": "e", "body": {"messages": [{"role": "user", "content": "A"}], "tools": []}}
END
    jq -se 'map(.custom_id) == ["a", "b", "c", "d", "e"] and
        map(.response.status_code) == [200, 200, 200, null, null] and
        (.[3].error.message | test("url")) and (.[4].error.message | test("tools"))' out
    jq -se --arg chat "$(toy -p 'Who?' -n 5 -s 4)" --arg raw "$(toy --raw -p 'It was' -n 8 --temp 0)" '
        map(.response.body) | .[0].choices[1].message.content == $chat and
        .[0].usage.completion_tokens == 10 and .[0].object == "chat.completion" and
        (.[0].choices[0].logprobs.content[4].top_logprobs | length) == 2 and
        .[1].choices[0].text == $raw and (.[1].choices[0].logprobs.tokens | add) == $raw and
        .[2].choices[0].message.content == "true"' out
}

@test "--resume continues from any cut, and then does nothing" {
    toy --batch in --count 2 -o whole
    for size in 0 1 "$(head -n 1 whole | wc -c)" "$(head -n 6 whole | wc -c)" 4000 -1; do
        head -c "$size" whole >out
        cp whole.resume out.resume
        toy --batch in --count 2 -o out --resume -np 3
        cmp out whole
        cmp out.resume whole.resume
    done
    truncate -s -300 out
    truncate -s +300 out
    # shellcheck disable=SC2002
    cat in | toy --batch - --count 2 -o out --resume
    cmp out whole
    touch -d 2001-01-01 out out.resume
    toy --batch in --count 2 -o out --resume
    [ -z "$(find out out.resume -newer in)" ]
}

@test "after kill -9, --resume gives the file of an uninterrupted run" {
    mkfifo slow
    ingot-run "$TOY" --device cpu -t 1 --batch - -o out <slow 3>&- &
    exec 7>slow
    head -n 20 in >&7
    for _ in {1..6000}; do if [ -s out ]; then break; else sleep 0.01; fi; done
    exits_saying 1 'another run is writing' toy --batch in -o out --resume
    kill -9 $!
    wait $! || true
    toy --batch in -o out --resume
    toy --batch in | cmp - out
}

@test "--resume refuses other input, settings or answers, and leaves the file alone" {
    toy --batch in -o out
    truncate -s 2000 out
    cp out before
    exits_saying 1 'other settings' toy --batch in -o out --resume --temp 0.7
    exits_saying 1 'other settings' toy --batch in -o out --resume -sys S
    exits_saying 1 'holds shard 0/1' toy --batch in -o out --resume --shard 1/2
    sed '$s/prompt":"/&A/' in >other
    exits_saying 1 'other input' toy --batch other -o out --resume
    exits_saying 1 'differs at line 2' toy --batch <(sed 2d in) -o out --resume
    exits_saying 1 'more than the answers' toy --batch <(head -n 2 in) -o out --resume
    cmp out before
    sed -i '2s/v2/vX/' out
    exits_saying 1 'line 2 has been changed' toy --batch in -o out --resume
    sed -i '1s/^ingot-resume 1/ingot-resume 2/' out.resume
    exits_saying 1 'has format 2' toy --batch in -o out --resume
    rm out.resume
    exits_saying 1 'has no out.resume' toy --batch in -o out --resume
}

@test "no input is overwritten, and a failed write leaves whole lines" {
    cp in before
    ln -s in link
    exits_saying 1 'also an input' toy --batch in -o link
    exits_saying 1 'also an input' toy --batch - -o link <in
    cmp in before
    exits_saying 1 'No space left' toy --batch in -o /dev/full
    limited() { ulimit -f 2 && toy --batch in -o out; }
    run -1 limited
    [ "$(tail -c 2 out)" = '}' ]
    toy --batch in -o out --resume
    toy --batch in | cmp - out
}

@test "shards under Slurm's variables together equal the whole" {
    for rank in 0 1 2 3 4; do
        SLURM_PROCID=$rank SLURM_NTASKS=5 toy --batch in --shard auto -o out.%K
    done
    interleave out.[0-4] | cmp - <(toy --batch in)
    SLURM_PROCID=1 SLURM_NTASKS=5 exits_saying 1 'holds another shard' toy --batch in --shard auto -o out.0
}

@test "a record cannot give an option two values, or another type for a text" {
    {
        echo '{"prompt": "A", "n": 2, "max_tokens": 3}'
        echo '{"prompt": "A", "n": 1, "temp": 0, "temperature": 1}'
        echo '{"prompt": "A", "n": 1, "system": ["Be brief."]}'
        echo '{"prompt": "A", "max_tokens": 2, "max_completion_tokens": 2, "n": null}'
        echo '{"n": 1, "system": "A", "messages": [{"role": "system", "content": "B"}]}'
        echo '{"n": 1, "messages": [{"role": "User", "content": "B"}]}'
    } >records
    run -3 toy --batch records -o out
    [[ $output = *'line 5: its system message overrides "system"'* ]]
    [[ $output = *"line 6: the template may not know the role 'User'"* ]]
    mapfile -t lines < <(jq -r '.error // .completion_tokens' out)
    [[ ${lines[0]} = *"'n' and 'max_tokens' are one option"*count* && ${lines[1]} = *'two values' ]]
    [[ ${lines[2]} = *'system: expected a string' && ${lines[3]} = 2 ]]
}

@test "a shard that is given no input says so" {
    exits_saying 0 'only to rank 0' toy --lines --shard 1/2 </dev/null
}
