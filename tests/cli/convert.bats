#!/usr/bin/env bats
# ingot-convert's options, tokenizers and errors. families.bats checks the tensors.

load common

make_family() { "$PYTHON" "$ROOT/tests/tools/make_family.py" "$@"; }

setup_file() {
    need_python numpy
    make_family mixtral "$BATS_FILE_TMPDIR/model"
}

setup() {
    common_setup
    cp -r "$BATS_FILE_TMPDIR/model" model
}

# Conversion fails with one line that holds the text, and writes nothing.
refused() {
    run -1 ingot-convert model out.gguf
    [[ $output == *"$1"* && ${#lines[@]} -eq 1 && ! -e out.gguf ]]
}

# The same, with a sed command applied to one file for the while.
refused_after() {
    LC_ALL=C sed -i "$2" "model/$1"
    refused "$3"
    cp "$BATS_FILE_TMPDIR/model/$1" model/
}

key() { ingot-inspect out.gguf --get "$1"; }

@test "matrices take the chosen type, and routers stay F32" {
    for type in F32 F16 BF16 Q8_0; do
        run -0 ingot-convert model out.gguf --outtype "${type,,}"
        [ -z "$output" ]
        ingot-inspect out.gguf --tensors >tensors
        grep 'blk.1.ffn_up_exps.weight' tensors | grep -qw "$type"
        grep 'blk.1.ffn_gate_inp.weight' tensors | grep -qw F32
    done
    run -2 ingot-convert model out.gguf --outtype q4_k
    run -2 ingot-convert model
}

@test "shards and a config with a UTF-8 mark give the same file" {
    ingot-convert model whole.gguf
    make_family --shards 3 mixtral sharded
    sed -i '1s/^/\xef\xbb\xbf/' sharded/config.json
    ingot-convert sharded -o out.gguf --model-name model
    cmp whole.gguf out.gguf
    rm -r model out.gguf sharded/model-00002-of-00003.safetensors
    mv sharded model
    refused 'model-00002-of-00003.safetensors is missing'
    sed -i 's|"model-00001|"../model-00001|' model/model.safetensors.index.json
    refused 'not in a file beside it'
}

@test "both spellings of EXAONE MoE give the same file" {
    make_family exaone-moe exaone
    ingot-convert exaone first.gguf
    sed -i 's/ExaoneMoeFor/ExaoneMoEFor/' exaone/config.json
    ingot-convert exaone second.gguf
    cmp first.gguf second.gguf
}

@test "a config that GGUF cannot express is refused by name" {
    refused_after config.json 's/MixtralFor/NovelFor/' 'architecture NovelForCausalLM'
    refused_after config.json 's/"default"/"dynamic"/' 'rope type dynamic'
    refused_after config.json 's/"silu"/"relu"/' 'hidden_act is relu'
    refused_after config.json 's/^{/{"quantization_config": {"quant_method": "awq"},/' '(awq)'
    refused_after config.json 's/_layers": 2/_layers": 3/' '2 of its 3 layers'
    refused_after config.json 's/_layers": 2/_layers": 1/' 'past the 1 layers'
    refused_after config.json 's/local_experts": 4/local_experts": 5/' 'not numbered 0 to 4'
    refused_after config.json 's/value_heads": 2/value_heads": 4/' 'k_proj.weight has shape [64, 128]'
    refused_after config.json 's/}$//' 'config.json: bad JSON'
}

@test "damaged weights are refused by name" {
    refused_after model.safetensors 's/o_proj/x_proj/' 'x_proj.weight is unknown'
    refused_after model.safetensors 's/"F32"/"I32"/' 'has type I32'
    truncate -s -4 model/model.safetensors
    refused 'is cut off'
    printf '\x00\x00\xc0\x7f' >>model/model.safetensors
    refused 'holds NaN'
    cp "$BATS_FILE_TMPDIR/model/model.safetensors" model
    printf '\x00\x00\x80\x4f' |
        dd of=model/model.safetensors bs=4 seek=10000 conv=notrunc status=none
    echo older >kept.gguf
    run -1 ingot-convert model kept.gguf
    [[ $output == *'too large for F16'* && $(cat kept.gguf) == older ]]
    echo 'version https://git-lfs.github.com/spec/v1' >model/model.safetensors
    refused 'Git LFS pointer'
    mv model/model.safetensors model/pytorch_model.bin
    refused 'PyTorch checkpoint'
}

@test "a null setting takes its family's default" {
    jq 'del(.rope_parameters) | .rope_theta = null' "$BATS_FILE_TMPDIR/model/config.json" >model/config.json
    ingot-convert model out.gguf
    [ "$(key llama.rope.freq_base)" = 1000000 ]
}

@test "no input is overwritten" {
    for name in model.safetensors config.json tokenizer.json; do
        run -1 ingot-convert model "./model/$name"
        cmp "model/$name" "$BATS_FILE_TMPDIR/model/$name"
    done
}

@test "the pre-tokenizer is named from its patterns" {
    ingot-convert model out.gguf
    [ "$(key tokenizer.ggml.pre)" = gpt-2 ]
    rm out.gguf
    steps() {
        printf 's/"pre_tokenizer": \\({[^}]*}\\)/"pre_tokenizer": {"pretokenizers": [%s, \\1]}/' "$1"
    }
    refused_after tokenizer.json \
        "$(steps '{"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "x+"}}')" \
        'unknown pre-tokenizer, first pattern x+'
    refused_after tokenizer.json 's/^{/{"normalizer": {"type": "Lowercase"},/' Lowercase
    sed -i "$(steps '{"type": "Digits", "individual_digits": true}')" model/tokenizer.json
    ingot-convert model out.gguf
    [ "$(key tokenizer.ggml.pre)" = smollm ]
}

@test "BOS, stop tokens and the template come from the tokenizer's files" {
    ingot-convert model out.gguf
    [ "$(key tokenizer.ggml.add_bos_token)" = false ]
    sed -i 's/^{/{"add_bos_token": true, "model_max_length": 1000000000000000019884624838656,/' \
        model/tokenizer_config.json
    echo '{"eos_token_id": [2, 7], "top_k": 20}' >model/generation_config.json
    printf '\xef\xbb\xbfown template' >model/chat_template.jinja
    mkdir model/additional_chat_templates
    printf 'with tools' | tee model/additional_chat_templates/{tool_use.jinja,notes.txt}
    ingot-convert model out.gguf
    [ "$(key tokenizer.ggml.add_bos_token)" = true ]
    [ "$(key tokenizer.ggml.eot_token_id)" = 7 ]
    [ "$(key general.sampling.top_k)" = 20 ]
    [ "$(key tokenizer.chat_template)" = 'own template' ]
    [ "$(key tokenizer.chat_template.tool_use)" = 'with tools' ]
    run -1 key tokenizer.chat_template.notes
}

@test "an added token takes the spaces that its settings say, as in the tokenizers package" {
    sed -i -e 's/\(im_start|>", [^}]*"lstrip": \)false/\1true/' \
        -e 's/\(im_end|>", [^}]*"rstrip": \)false/\1true/' model/tokenizer.json
    ingot-convert model out.gguf
    run -0 ingot-tokenize out.gguf --ids -p 'a \n<|im_start|> b <|im_end|>\t c <|endoftext|> '
    [ "$output" = '[67, 1, 282, 223, 2, 69, 223, 0, 223]' ]
    ingot-edit out.gguf bad.gguf --set 'ingot.tokenizer.lstrip_token_ids=[288]'
    exits_saying 1 "item 0 is not a token's id" ingot-tokenize bad.gguf -p a
}

@test "a SentencePiece tokenizer gives that package's ids from either of its files" {
    data=$ROOT/tests/data/sentencepiece
    mkdir larger
    cp "$ROOT"/tests/data/families/gpt2/{config.json,tensors.txt} larger
    sed -i 's/ 288x/ 416x/' larger/tensors.txt
    make_family ./larger model
    head -c 1000 "$ROOT/tests/data/toy.txt" >text
    for file in tokenizer.model tokenizer.json; do
        rm model/tokenizer*
        cp "$data/$file" model
        ingot-convert model out.gguf
        ingot-tokenize out.gguf -f text --ids | cmp - "$data/ids.txt"
    done
}
