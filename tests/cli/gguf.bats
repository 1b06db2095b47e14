# What every program says of a file that is no sound model.
load common
load measure

setup_file() { make_odd_files; }

@test "each kind of wrong file has its own diagnosis" {
    while read -r name message; do
        refuses "$name.gguf: $message" ingot-inspect "$ODD/$name.gguf"
        refuses "$name.gguf: $message" ingot-run "$ODD/$name.gguf" -p a --device cpu
    done <<'FILES'
cut-data is cut off: it has
cut-header is cut off inside its header
empty is empty
html is an HTML page
lfs is a Git LFS pointer
safetensors is a safetensors file
gzip is compressed with gzip
big-endian is a big-endian
v1 is GGUF version 1
two-keys key general.name appears twice
two-tensors tensor a appears twice
overlap tensors a and b overlap
misaligned tensor a is not aligned
part-block tensor a has rows of 8
bad-bool key k holds a bool
absent No such file
FILES
    refuses "is a directory" ingot-inspect .
    refuses "is a pipe" ingot-inspect <(cat "$ODD/sound.gguf")
}

@test "an unknown architecture or tensor type is named" {
    ingot-edit "$TOY" new.gguf --set general.architecture=llama9
    refuses "new.gguf: unknown architecture 'llama9'" ingot-run new.gguf -p a --device cpu
    refuses "tensor a has type 200" ingot-run "$ODD/new-type.gguf" -p a --device cpu
}

@test "a shard that is missing, renamed, foreign or not the first is named" {
    ingot-edit "$TOY" m.gguf --split-max-tensors 7
    refuses "is shard 2 of 3; name the first" ingot-inspect m-00002-of-00003.gguf
    cp m-00001-of-00003.gguf renamed.gguf
    refuses "its name must end in -00001-of-00003.gguf" ingot-inspect renamed.gguf
    mv m-0000{2,3}-of-00003.gguf
    refuses "shard 2 of 3 is missing" ingot-run m-00001-of-00003.gguf -p a --device cpu
    cp m-0000{1,2}-of-00003.gguf
    refuses "is not shard 2 of 3 of this model" ingot-inspect m-00001-of-00003.gguf
}

@test "nested arrays and an alignment of 24 are read and kept, as the specification allows" {
    ingot-edit "$ODD/nested.gguf" nested.gguf
    cmp "$ODD/nested.gguf" nested.gguf
    [ "$(ingot-inspect nested.gguf --get deep)" = '[[[[[[[[1,2]]]]]]]]' ]
    [[ $(ingot-inspect nested.gguf --check) == *"key deep is valid, but llama.cpp refuses"* ]]
    ingot-edit "$ODD/aligned-24.gguf" aligned.gguf --unset general.alignment
    cmp -n "$(stat -c %s "$ODD/aligned-32.gguf")" "$ODD/aligned-32.gguf" aligned.gguf
}

# A second of processor time, which a busy machine does not shorten, but a sanitizer needs more.
limited() (
    is_sanitized "$1" || ulimit -t 1
    within_a_gigabyte "$@"
)

@test "a file past a limit is refused quickly, in little memory" {
    for name in array count depth header inner keys name shards string tensor; do
        refuses limit limited ingot-inspect "$ODD/huge-$name.gguf"
    done
}

@test "the most keys and tensors allowed are split in linear time" {
    "$PYTHON" - <<'PYTHON'
import struct
keys, tensors = 16000, 100000
with open("many.gguf", "wb") as file:
    file.write(b"GGUF" + struct.pack("<IQQ", 3, tensors, keys))
    file.writelines(struct.pack("<Q200sIB", 200, b"%0200d" % i, 0, 0) for i in range(keys))
    file.writelines(struct.pack("<Q6sIQIQ", 6, b"%06d" % i, 1, 8, 0, 32 * i) for i in range(tensors))
    file.truncate(file.tell() + 32 * tensors + 32)
PYTHON
    [[ $(limited ingot-edit many.gguf out.gguf --split-max-size 6M --dry-run) == "2 shards"* ]]
}

# cut_during SIZE COMMAND...: the command maps cut.gguf and then opens the pipe, which cuts the file.
cut_during() {
    cp "$TOY" cut.gguf
    [ -p pipe ] || mkfifo pipe
    (exec 4>pipe && truncate -s "$1" cut.gguf && echo '{"context": "a", "continuation": "b"}' >&4) 3>&- &
    refuses "cut short" "${@:2}"
}

@test "a file cut short while it is mapped gives a message" {
    cut_during 0 ingot-tokenize cut.gguf -f pipe
    for size in 0 1900000; do cut_during $size ingot-edit cut.gguf out.gguf --set-file key=pipe; done
    [ ! -e out.gguf ]
    cp "$TOY" cut.gguf
    ingot-bench -m cut.gguf --device cpu -t 2 -p 2 -n 0 -r 10000 --no-warmup --progress 2>&1 |
        { read -r && truncate -s 0 cut.gguf && tail -n 1; } >last
    grep -q '^ingot-bench: a mapped model file was cut short' last
}
