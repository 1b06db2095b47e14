"""Checks ingot-run's promises on a real chat model, and prints a line for each.

    run_checks.py build/bin hf:HuggingFaceTB/SmolLM2-135M-Instruct [CHECK...]

With no CHECK it runs them all. Those named *_speed need an idle machine.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jsonschema

BIN, MODEL = Path(sys.argv[1]).resolve(), sys.argv[2]
if not MODEL.startswith("hf:"):
    MODEL = str(Path(MODEL).resolve())
RUN = [str(BIN / "ingot-run"), MODEL, "--device", "cpu"]
PASSAGE = Path(__file__).resolve().parent.parent / "data" / "toy.txt"
TOPICS = ["rivers", "bread", "Mars", "chess", "owls", "rain", "iron", "jazz"]


def record(properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def text(longest):
    return {"type": "string", "maxLength": longest}


NODE = {"anyOf": [{"type": "null"}, record({"next": {"$ref": "#/$defs/node"}})]}
SCHEMAS = {
    "a person": record({"name": text(24), "age": {"type": "integer", "minimum": 0, "maximum": 99}}),
    "three colours": {"type": "array", "items": text(12), "minItems": 3, "maxItems": 3},
    "a review": record({"mood": {"enum": ["good", "bad"]}, "summary": text(80)}),
    "a place": record(
        {"city": text(20), "at": record({"lat": {"type": "number", "minimum": -90, "maximum": 90}})}
    ),
    "an event": record({"date": {"type": "string", "format": "date"}, "open": {"type": "boolean"}}),
    "a product": record({"code": {"type": "string", "pattern": "^[A-Z]{2}-\\d{4}$"}}),
    "a pair": {"type": "array", "prefixItems": [text(16), {"type": "boolean"}], "items": False},
    "a linked list": {"$defs": {"node": NODE}, **record({"head": {"$ref": "#/$defs/node"}})},
    "a shape": {
        "oneOf": [
            record({"kind": {"const": "circle"}, "radius": {"type": "integer", "maximum": 9}}),
            record({"kind": {"const": "label"}, "text": {"type": ["string", "null"]}}),
        ]
    },
    "a book's title": record({"title": {"type": "string"}, "ip": {"format": "ipv4"}}),
}


def run(*arguments, status=0, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | options
    done = subprocess.run([*RUN, *arguments], stderr=subprocess.PIPE, check=False, **options)
    assert done.returncode == status, (arguments, done.returncode, done.stderr)
    return done


def write(name, records):
    Path(name).write_text("".join(json.dumps(item) + "\n" for item in records))
    return name


def questions(count):
    prompts = ({"prompt": f"Tell me about {TOPICS[i % 8]}."} for i in range(count))
    return write("questions.jsonl", prompts)


def rate(*arguments):
    """Tokens a second over a whole batch, prompts included and loading left out."""
    done = run(*arguments, "-v")
    return float(re.search(rb"([\d.]+) tokens a second", done.stderr)[1]), done.stdout


def paris():
    done = run("--temp", "0", "What is the capital of France?")
    assert b"Paris" in done.stdout and done.stdout.count(b"\n") == 1 and not done.stderr
    return done.stdout.decode().strip()


def errors():
    long = run("--raw", "-c", "64", "-p", " word" * 100, status=1).stderr
    assert b"100 tokens" in long and b"holds 64" in long
    pull = [BIN / "ingot-pull", MODEL]
    path = subprocess.check_output(pull, text=True).strip() if MODEL.startswith("hf:") else MODEL
    with open(shutil.copy(path, "nan.gguf"), "r+b") as file:
        file.seek(-(1 << 20), os.SEEK_END)
        file.write(b"\xff" * (1 << 20))
    nan = subprocess.run([RUN[0], "nan.gguf", "-p", "Hi"], capture_output=True, check=False)
    assert nan.returncode == 1 and b"NaN" in nan.stderr and not nan.stdout
    return (long + nan.stderr).decode().strip().replace("\n", " / ")


def merged_shards(count):
    parts = [Path(f"part.{k}").read_bytes().splitlines(keepends=True) for k in range(count)]
    return b"".join(parts[i % count][i // count] for i in range(sum(map(len, parts))))


def same_bytes():
    batch = ["--batch", questions(18), "-n", "8", "--logprobs", "1", "-c", "256", "-t", "1"]
    expected = run(*batch, "-np", "1").stdout
    assert len({json.loads(line)["text"] for line in expected.splitlines()}) > 8
    cache = ["--prompt-cache", "cache"]
    for flags in (["-np", "16"], ["-t", "2"], cache, cache, ["--draft", "4", "-np", "3"]):
        assert run(*batch, *flags).stdout == expected, flags
    sharded = [*RUN, *batch, "-o", "part.%K", "--shard"]
    subprocess.run(["parallel", "-q", *sharded, "{}/2", ":::", "0", "1"], check=True)
    assert merged_shards(2) == expected
    for part in Path().glob("part.*"):
        part.unlink()
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", "3"]
    subprocess.run([*mpirun, *sharded, "auto"], stdin=subprocess.DEVNULL, check=True)
    assert merged_shards(3) == expected

    out = Path("out")
    with subprocess.Popen([*RUN, *batch, "-np", "2", "-o", out]) as victim:
        while victim.poll() is None and not (out.exists() and out.stat().st_size):
            time.sleep(0.005)
        victim.kill()
    kept = out.read_bytes().count(b"\n")
    run(*batch, "-o", out, "--resume")
    assert 0 < kept < 18 and out.read_bytes() == expected
    return f"equal for -np, threads, caches, guesses and shards, and after kill -9 at line {kept}"


def batch_speed():
    common = ["-n", "64", "--ignore-eos", "-c", "256"]
    rates = [
        max(rate("--batch", questions(count), "-np", str(sequences), *common)[0] for _ in range(3))
        for sequences, count in ((1, 3), (16, 16))
    ]
    summary = f"{rates[0]:.0f} and {rates[1]:.0f} tokens a second, {rates[1] / rates[0]:.2f} times"
    assert rates[1] >= 3 * rates[0], summary
    return summary


def memory():
    peaks = []
    for count in (1000, 10000):
        lines = write("many.jsonl", ({"prompt": chr(97 + i % 26)} for i in range(count)))
        command = [*RUN, "--batch", lines, "--raw", "-n", "1", "-t", "1", "-o", "many.out"]
        _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
        assert status == 0 and Path("many.out").read_bytes().count(b"\n") == count
        peaks.append(usage.ru_maxrss)
    assert peaks[1] <= peaks[0] * 1.01, peaks
    return f"{peaks[0]} KiB for 1,000 lines and {peaks[1]} KiB for 10,000"


def schema_records(count):
    return [
        {"prompt": f"Give {name} as JSON.", "json_schema": schema, "count": count}
        for name, schema in SCHEMAS.items()
    ]


def schemas():
    lines = run("--batch", write("schemas.jsonl", schema_records(20)), "-c", "1024")
    answers = [json.loads(line) for line in lines.stdout.splitlines()]
    assert len(answers) == 200
    for answer in answers:
        schema = list(SCHEMAS.values())[answer["id"] - 1]
        assert answer["finish_reason"] == "stop", answer["text"][:200]
        checker = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
        checker.validate(json.loads(answer["text"]))
    return f"200 valid, {len({answer['text'] for answer in answers})} of them distinct"


def schema_cost(sequences, count):
    """Against free completions of the same prompts and lengths. An end token costs a step too."""
    records = [item | {"count": 1} for item in schema_records(1) for _ in range(count)]
    common = ["-c", "1024", "-np", str(sequences), "--batch"]
    bound, free = [], []
    for _ in range(3):
        speed, lines = rate(*common, write("bound.jsonl", records))
        lengths = [json.loads(line)["completion_tokens"] for line in lines.splitlines()]
        bound.append(speed * (sum(lengths) + len(lengths)) / sum(lengths))
        twins = ({"prompt": a["prompt"], "n": n + 1} for a, n in zip(records, lengths, strict=True))
        free.append(rate(*common, write("free.jsonl", twins), "--ignore-eos")[0])
    loss = 1 - max(bound) / max(free)
    summary = f"{max(bound):.0f} against {max(free):.0f} tokens a second, {-loss:+.1%}"
    assert loss <= 0.1, summary
    return summary


def schema_speed():
    return schema_cost(1, 1)


def schema_batch_speed():
    return schema_cost(16, 2)


def draft_speed():
    passage = PASSAGE.read_text()[:700]
    common = ["-p", f"Copy this text exactly:\n\n{passage}", "--temp", "0", "-n", "128", "--json"]
    runs = [
        [json.loads(run(*common, *flags).stdout) for _ in range(2)]
        for flags in ([], ["--draft", "8"])
    ]
    assert runs[0][0]["tokens"] == runs[1][0]["tokens"]
    rates = [max(one["timings"]["predicted_per_second"] for one in group) for group in runs]
    return f"{rates[0]:.0f} tokens a second, and {rates[1]:.0f} with --draft 8"


def streams():
    cut = run("-p", "Hi", "--grammar", 'root ::= "𓀀"', "-n", "1", "--json").stdout
    assert set(json.loads(cut.decode())["text"]) == {"\ufffd"}
    with open("/dev/full", "wb") as full:
        run("-p", "Hi", "-n", "4", stdout=full, status=1)
    closed = {"preexec_fn": lambda: os.close(0), "start_new_session": True, "timeout": 300}
    assert run("Hi", "-n", "4", **closed).stdout
    run(status=2, **closed)
    lines = write("two.jsonl", ({"prompt": "Hi", "n": n} for n in (2, 5000)))
    command = [*RUN, "--batch", lines, "--ignore-eos", "-t", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as writer:
        writer.stdout.readline()
        writer.stdout.close()
        start = time.monotonic()
        assert writer.wait() == -13 and not writer.stderr.read()
    return f"a closed pipe ended a running batch in {time.monotonic() - start:.2f} s"


def main():
    checks = [paris, errors, same_bytes, memory, schemas, streams]
    checks += [batch_speed, schema_speed, schema_batch_speed, draft_speed]
    by_name = {check.__name__: check for check in checks}
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[3:] or by_name:
            try:
                print(f"ok   {name}: {by_name[name]()}", flush=True)
            except AssertionError as error:
                failed = True
                print(f"FAIL {name}: {error}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
