#!/usr/bin/env bats
# Input past a stated limit is refused under a memory cap of 1 GB. gguf.bats has GGUF's own limits.

load common

# refused MESSAGE COMMAND...
refused() {
    local message=$1
    shift
    run -1 --separate-stderr within_a_gigabyte "$@" </dev/null
    [ -z "$output" ]
    # shellcheck disable=SC2154
    [[ $stderr = *"$message"* && $stderr != *$'\n'* ]] || { echo "$stderr" && false; }
}

repeat() { head -c "$2" /dev/zero | tr '\0' "$1"; }

template() {
    refused "$1" ingot-run "$TOY" -t 1 --chat-template-file input --print-prompt -p Hello
}

@test "a template that is too long or too deep" {
    repeat x $((1024 * 1024 + 1)) >input
    template 'limit of 1048576'
    { echo '{{' && repeat '(' 100000 && echo 1 && repeat ')' 100000 && echo '}}'; } >input
    template 'limit on nesting'
    echo '{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}' >input
    template 'limit on nesting'
}

@test "a template that would run or grow for ever" {
    echo '{% set r = range(99999) %}{% for a in r %}{{ -1 in r }}{% endfor %}' >input
    template 'limit on steps'
    echo '{{ "ab" * 4000000000 }}' >input
    template 'limit on'
    echo '{{ range(1000000000)|list }}' >input
    template 'range'
}

@test "a grammar that is too long, too deep or too large once compiled" {
    local command=(ingot-run "$TOY" -t 1 --raw -n 1 -p It --grammar-file input)
    repeat ' ' $((4 * 1024 * 1024 + 1)) >input
    refused 'limit of 4194304' "${command[@]}"
    { echo -n 'root ::= ' && repeat '(' 100000; } >input
    refused 'nests over 256' "${command[@]}"
    { echo -n 'root ::= ' && repeat . 1000000; } >input
    refused 'over 4194304 nodes' "${command[@]}"
}

@test "a schema that is too deep, or whose alternatives multiply" {
    local command=(ingot-run "$TOY" -t 1 --raw -n 1 -p It --json-schema-file input)
    jq -nc 'reduce range(300) as $_ (""; "{\"items\":" + .) + "{}" + "}" * 300' -r >input
    refused 'nests over 256' "${command[@]}"
    jq -nc '{"$defs": ([range(40) | {"d\(.)": {type: "null", anyOf:
        [{"$ref": "#/$defs/d\(. + 1)"}, {"$ref": "#/$defs/d\(. + 1)"}]}}] | add + {d40: {}}),
        "$ref": "#/$defs/d0"}' >input
    refused 'limit on work' "${command[@]}"
}

@test "a checkpoint with too many layers or too much JSON" {
    mkdir model
    echo '{"architectures": ["LlamaForCausalLM"], "num_hidden_layers": 1000000}' >model/config.json
    refused 'more than 1024 layers' ingot-convert model out.gguf
    truncate -s 300M model/config.json
    refused 'more than 256 MiB of JSON' ingot-convert model out.gguf
}

@test "an importance matrix that claims two billion entries" {
    printf '\xff\xff\xff\x7f\xff\xff\xff\x7f' >input
    refused input ingot-quantize --imatrix input "$TOY" out.gguf Q4_0
}
