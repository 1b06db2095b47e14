load common

@test "ids are llama-tokenize's, from -p, -f, gzip or a pipe" {
    expected='[43, 80, 261, 298, 73, 268, 80, 295, 201, 1, 130, 105]'
    printf 'In the beginning\n<|im_start|>é' >text
    gzip -k text
    [ "$(ingot-tokenize "$TOY" --ids -p 'In the beginning\n<|im_start|>é')" = "$expected" ]
    [ "$(ingot-tokenize -m "$TOY" --ids -f text.gz)" = "$expected" ]
    [ "$(ingot-tokenize "$TOY" --ids <text)" = "$expected" ]
    [ "$(ingot-tokenize "$TOY" --ids --no-parse-special <text)" != "$expected" ]
}

@test "any bytes decode to themselves, and are shown safely" {
    printf 'a\0\033[31m\377\342\226 <|im_end|>\r\n\n' >text
    ingot-tokenize "$TOY" --ids <text | ingot-tokenize "$TOY" --decode >decoded
    cmp decoded text
    ingot-tokenize "$TOY" --show-count <text >listing
    run -1 grep -c $'\033' listing
    count=$(ingot-tokenize "$TOY" --json <text | "$PYTHON" -c 'import json; print(json.loads(input())["count"])')
    [ "$(tail -n 1 listing)" = "Total number of tokens: $count" ]
    command -v script >/dev/null || skip "no script command"
    ingot-tokenize "$TOY" --ids <text >ids
    script -qec "ingot-tokenize ${TOY@Q} --decode -f ids" /dev/null | grep -qF '\x1b[31m'
}

@test "wrong ids and wrong usage are refused" {
    run -1 ingot-tokenize "$TOY" --decode -p '[1, 99999]'
    [[ $output == *"token 99999 is outside"* ]]
    run -2 ingot-tokenize "$TOY" -p a -f b
    run -2 ingot-tokenize "$TOY" stray
}

@test "llama.cpp's vectors match" {
    need_shared
    for name in deepseek-llm gpt-2 llama-spm phi-3; do
        stem=$SHARED/data/vocab/$name
        zcat "$stem.gguf.gz" >vocabulary.gguf
        "$PYTHON" "$ROOT/tests/tools/vocabulary_vectors.py" ingot-tokenize vocabulary.gguf "$stem.inp" "$stem.out"
    done
}

@test "text is composed where the file asks for NFC, as Python's unicodedata composes it" {
    ingot-edit "$TOY" nfc.gguf --set tokenizer.ggml.normalizer.nfc:bool=true
    "$PYTHON" - <<'SCRIPT'
import random, unicodedata
parts = [*"ae A\n\0=\u0301\u0323\u0307\u0338\u212b\u0958\u1100\u1161\u11a8\uac00\u0b47\u0b3e中é\udcff"]
text = "".join(random.Random(1).choices([*parts, " the", "<|im_end|>"], k=5000))
for name, form in ("mixed", text), ("composed", unicodedata.normalize("NFC", text)):
    open(name, "wb").write(form.encode(errors="surrogateescape"))
open("marks", "w").write("a" + "\u0301\u0323" * 250000)
SCRIPT
    ingot-tokenize "$TOY" --ids --no-parse-special -f composed >expected
    ingot-tokenize nfc.gguf --ids --no-parse-special -f mixed | cmp - expected
    ingot-tokenize "$TOY" --ids -f mixed | ingot-tokenize "$TOY" --decode | cmp - mixed
    ingot-tokenize nfc.gguf --ids -f marks >/dev/null
}
