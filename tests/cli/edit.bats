load common
load measure

weights() { ingot-inspect "$1" --hash --json | grep -o '"hashes".*'; }

@test "a copy is the same file, and so is one split and merged again" {
    ingot-edit "$TOY" - | cmp - "$TOY"
    ingot-edit "$TOY" part.gguf --split-max-size 700K
    shards=(part-0000?-of-0000?.gguf)
    [[ ${#shards[@]} -gt 2 && -z $(find . -size +700000c) ]]
    [ "$(ingot-edit "$TOY" none.gguf --split-max-size 700K --dry-run)" = "${#shards[@]} shards, $(cat "${shards[@]}" | wc -c) bytes" ]
    ingot-edit "${shards[0]}" whole.gguf --merge
    cmp whole.gguf "$TOY"
    run -0 ingot-edit "${shards[0]}" again.gguf
    [[ $output == *"keeps the input's ${#shards[@]} shards"* ]]
    cat again-* | cmp - <(cat "${shards[@]}")
    [ -z "$(find . -name 'none*')" ]
}

@test "a shard may be exactly the size allowed" {
    ingot-edit "$TOY" a.gguf --split-max-tensors 15
    size=$(stat -c %s a-00001-of-00002.gguf)
    ingot-edit "$TOY" b.gguf --split-max-size "$size"
    cmp {a,b}-00001-of-00002.gguf
    ingot-edit "$TOY" c.gguf --split-max-size $((size - 1))
    [ "$(ingot-inspect c-00001-of-00002.gguf --one-shard --tensors | wc -l)" = 14 ]
    refuses "token_embd.weight needs a shard of" ingot-edit "$TOY" d.gguf --split-max-size 300K
}

@test "a first shard may hold only keys" {
    ingot-edit "$TOY" m.gguf --no-tensor-first-split
    [ -z "$(ingot-inspect m-00001-of-00002.gguf --one-shard --tensors)" ]
    [ "$(weights m-00001-of-00002.gguf)" = "$(weights "$TOY")" ]
}

@test "keys keep or take their kinds, and tensors their bytes" {
    ingot-edit "$TOY" out.gguf --set llama.rope.freq_base=5 --set general.name=12 --unset general.description \
        --set a=true --set b=-3 --set c=0.5 --set d=007 --set e:u8=255 --set 'f:string[]=["x=y","é"]' \
        --set general.alignment=64
    ingot-inspect out.gguf | tr -s ' ' >keys
    for line in 'llama.rope.freq_base f32 5' 'general.name string "12"' 'a bool true' 'b i32 -3' 'c f32 0.5' \
        'd string "007"' 'e u8 255' 'f string[2] ["x=y", "é"]'; do
        grep -qxF "$line" keys
    done
    run -1 grep general.description keys
    [ "$(weights out.gguf)" = "$(weights "$TOY")" ]
}

@test "a new key that is standard takes the specification's kind" {
    run -0 ingot-edit "$TOY" out.gguf --set 'general.tags=["a"]' --set llama.rope.scaling.factor=4 \
        --set general.sampling.temp=1 --set general.sampling.top_k=5 --set general.version=2 \
        --set general.base_model.count=1 --set general.languages=en --set 'mine=[1]'
    [ "$output" = 'ingot-edit: warning: mine is set as text; mine:KIND[]= makes an array' ]
    ingot-inspect out.gguf | tr -s ' ' >keys
    for line in 'general.tags string[1] ["a"]' 'llama.rope.scaling.factor f32 4' 'general.sampling.temp f32 1' \
        'general.sampling.top_k i32 5' 'general.version string "2"' 'general.base_model.count u32 1' \
        'general.languages string[1] ["en"]'; do
        grep -qxF "$line" keys
    done
}

@test "other sampling keys keep their value's kind, and a tag may start with a bracket" {
    run -0 ingot-edit "$TOY" out.gguf --set general.sampling.seed=123456789 \
        --set general.sampling.do_sample=true --set 'general.tags=[WIP] x'
    [[ $output = *'general.tags: not a JSON array, so it is set as one item' ]]
    [ "$(ingot-inspect out.gguf --get general.sampling.seed)" = 123456789 ]
    [ "$(ingot-inspect out.gguf --get general.sampling.do_sample --json)" = true ]
    [ "$(ingot-inspect out.gguf --get general.tags)" = '["[WIP] x"]' ]
}

@test "what --get prints, --set-file reads back" {
    printf '{{ messages[0].content }}\r\n\t"é"\n' >template
    { printf '\357\273\277' && cat template; } | gzip >saved.gz
    ingot-edit "$TOY" out.gguf --set-file tokenizer.chat_template=saved.gz
    ingot-inspect out.gguf --get tokenizer.chat_template | cmp - template
    for key in tokenizer.ggml.{tokens,token_type} llama.attention.layer_norm_rms_epsilon; do
        ingot-inspect "$TOY" --get "$key" | ingot-edit "$TOY" - --set-file "$key=-" | cmp - "$TOY"
    done
}

@test "a value that does not fit is refused" {
    for assignment in a:u8=256 a:u32=-1 a:f32=1e39 a:int=1 llama.block_count=two a=int:1 'a:u8[]=[1,[2]]' $'a=\377' =1 a; do
        run -2 ingot-edit "$TOY" out.gguf --set "$assignment"
    done
    refuses "follows from the shards" ingot-edit "$TOY" out.gguf --set split.count=2
    refuses "general.alignment must be" ingot-edit "$TOY" out.gguf --set general.alignment=12
    refuses "has no key absent" ingot-edit "$TOY" out.gguf --unset absent
    run -2 ingot-edit "$TOY" out.gguf --merge --split
    [ ! -e out.gguf ]
}

@test "an input is never overwritten, and a failed write leaves the older file" {
    cp "$TOY" in.gguf && ln in.gguf hard.gguf && ln -s in.gguf soft.gguf && echo older >out.gguf
    for name in ./in.gguf hard.gguf soft.gguf; do
        refuses "never overwritten" ingot-edit in.gguf "$name" --set a=1
    done
    refuses "never overwritten" ingot-edit in.gguf out.gguf --set-file a=out.gguf
    refuses "File too large" bash -c 'ulimit -f 100 && ingot-edit in.gguf out.gguf'
    cmp in.gguf "$TOY"
    [ "$(<out.gguf)" = older ]
    [ "$(find . -name '*gguf*' -o -name '.ingot*' | wc -l)" = 4 ]
}
