#!/usr/bin/env bats
# Presets, the user's own and those of hub repositories.

load run

teardown() { [ -z "${server:-}" ] || kill "$server"; }

start_hub() {
    mkdir -p hub/me/model
    touch hub/faults
    cp "$TOY" hub/me/model/toy-Q4_K_M.gguf
    "$PYTHON" "$ROOT/tests/tools/mock_hub.py" hub 3>&- &
    server=$!
    for _ in {1..3000}; do if [ -s hub/endpoint ]; then break; else sleep 0.01; fi; done
    HF_ENDPOINT=$(cat hub/endpoint)
    export HF_ENDPOINT no_proxy=127.0.0.1
    unset HF_TOKEN HF_HUB_OFFLINE
}

# Makes a repository whose preset has these lines.
publish() {
    mkdir -p "hub/me/$1"
    printf '%s\n' "${@:2}" >"hub/me/$1/preset.ini"
}

@test "a preset equals its flags, and flags override it" {
    printf '\xef\xbb\xbfversion = 1\r\n; mine\r\n[*]\r\ntemp = 1.5 # hot\r\n  top_k=3\r\n\r\n' >my.ini
    printf '%s\r\n' 'n-predict = 20' 'seed = 4' 'no-cnv = true' 'stop = zz' 'stop = ,' >>my.ini
    flags=(-p And --top-k 3 -n 20 -s 4 --raw)
    [ "$(toy -p And --preset my.ini)" = "$(toy "${flags[@]}" --temp 1.5 -r ,)" ]
    [ "$(toy -p And --temp 0 -r zz --preset my.ini)" = "$(toy "${flags[@]}" --temp 0)" ]
    printf 'json-schema = {"description": "%0500d", "const": 7}\n' 0 >long.ini
    [ "$(toy -p A --preset long.ini)" = 7 ]
    [ "$(toy -p A --preset long.ini --grammar 'root ::= "8"')" = 8 ]
}

@test "a named section overrides the shared one, and may name the model" {
    printf '%s\n' '[short]' 'n = 2' "model = $TOY" '[*]' 'n = 5' 'json = on' '[long]' 'temp = 0' >my.ini
    ingot-run --preset my.ini:short And </dev/null | jq -e '.completion_tokens == 2'
    toy --preset my.ini:long -p And | jq -e '.completion_tokens == 5'
    exits_saying 1 'short, long' toy --preset my.ini -p And
    exits_saying 1 "no section 'tall'" toy --preset my.ini:tall -p And
}

@test "a lone named section applies, however many keys it has" {
    run -0 toy --print-prompt --preset <(printf '[a]\nraw = true\n[*]\nn = 1\n[A]\nprompt = Hi\nseed = 1')
    [ "$output" = Hi ]
}

@test "a text is not cut at a comment, nor given its quotes, without a warning" {
    run -0 toy --raw --print-prompt --preset <(echo 'prompt = See a#1 # or 2')
    [[ $output == *"prompt: '# or 2' is taken as a comment"$'\n''See a#1' ]]
    run -0 toy --raw --print-prompt --preset <(echo 'prompt = "Hi"')
    [[ $output == *'the quotes are taken as part of the text'$'\n''"Hi"' ]]
}

@test "long section names stay apart, and a value may start with a comment's mark" {
    printf '[%060d]\nprompt=#%d\n' 1 1 2 2 >long.ini
    run -0 toy --raw --print-prompt --preset "long.ini:$(printf %060d 2)"
    [ "$output" = '#2' ]
}

@test "a model's mistyped name does not become the prompt of the preset's model" {
    exits_saying 1 'absent.gguf: No such file' ingot-run absent.gguf --preset <(echo "model = $TOY")
}

@test "a bad preset is named with its cause" {
    exits_saying 1 "unknown key 'tmep'; did you mean 'temp'?" toy -p A --preset <(echo 'tmep = 1')
    exits_saying 1 "temp: '0,5' is not a number" toy -p A --preset <(echo 'temp = 0,5')
    exits_saying 1 'line 2 is not' toy -p A --preset <(printf 'n = 1\nwords\n')
    exits_saying 1 UTF-16 toy -p A --preset <(echo 'n = 1' | iconv -t UTF-16)
    exits_saying 1 'cannot be in a preset' toy -p A --preset <(echo 'preset = other.ini')
}

@test "a repository's preset applies by itself, and may point to another repository" {
    start_hub
    publish model 'n-predict = 3' 'temp = 0' 'ctx-size = 64'
    publish pointer '[*]' 'mmap = 1' '[four]' 'hf = me/model' 'n = 4' '[same]' 'hf-repo = me/model:Q4_K_M'
    [ "$(ingot-run hf:me/model -p And)" = "$(ingot-run "$TOY" -p And --temp 0 -n 3)" ]
    count() { ingot-run -t 1 -p And --json "$@" | jq .completion_tokens; }
    [ "$(count -hf me/pointer:same)" = 3 ]
    [ "$(count -hf me/pointer:four)" = 4 ]
    [ "$(count -hf me/pointer:four --preset <(echo 'n = 5'))" = 5 ]
    [ "$(count -hf me/pointer:four --preset <(echo 'n = 5') -n 6)" = 6 ]
    exits_saying 1 'four, same' ingot-run hf:me/pointer -p And
    publish ping 'hf = me/pong'
    publish pong 'hf = me/ping'
    exits_saying 1 'more than 4 repositories' ingot-run hf:me/ping -p And
}

@test "a repository's preset is refused any other key, by name" {
    start_hub
    echo private >mine
    for key in file model lora output prompt-cache grammar-file chat-template-file system-prompt \
        batch preset model-draft chat-template-kwargs device unheard-of; do
        publish "$key" 'hf = me/model' "$key = mine"
        exits_saying 1 "refusing the key '$key'" ingot-run "hf:me/$key" -p And
    done
    publish path 'hf = ../../mine'
    exits_saying 1 'preset.ini' ingot-run hf:me/path -p And
    [ "$(cat mine)" = private ]
}
