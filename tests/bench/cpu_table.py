#!/usr/bin/env python3
"""Time ingot, llama.cpp and ik_llama.cpp in turn on the CPU, and print their table.

Each round runs every program once, in each of its settings. Samples are appended to
a log, and the table covers the whole log, so a long comparison can be run in pieces.
A figure is the median of a setting's samples, and a peer's is that of its best setting.

    cpu_table.py --llama llama.cpp/build/bin --ik ik_llama.cpp/build/bin --models DIR

DIR holds the files named in WORKS, which cpu-models writes.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

DEPTH = 8192
WARM_UP = "16,32"  # two prompts, since ingot puts off some packing until its second step
SETTINGS = {"ingot": [""], "llama": ["-fa 1", "-fa 0"], "ik": ["-rtr 0", "-rtr 1"]}


class Run(NamedTuple):
    output: str
    seconds: float
    peak_mib: float


class Job(NamedTuple):
    """One program in one of its settings, on one model."""

    engine: str
    setting: list[str]
    folder: Path
    model: Path
    options: argparse.Namespace
    kernels: str

    def run(self, program: str, *arguments: object) -> Run:
        prefix = "ingot-" if self.engine == "ingot" else "llama-"
        path = self.folder.absolute() / (prefix + program)
        words = [path, "-m", self.model.absolute(), *arguments]
        environment = {**os.environ, "INGOT_CPU": self.kernels}
        # ik leaves a llama.log wherever it runs.
        with (
            tempfile.TemporaryDirectory() as scratch,
            tempfile.TemporaryFile("w+", errors="replace") as log,
        ):
            start = time.perf_counter()
            child = subprocess.Popen(
                list(map(str, words)),
                cwd=scratch,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds, child.returncode = time.perf_counter() - start, status
            log.seek(0)
            output = log.read()
        if status:
            sys.exit(f"{output[-2000:]}\n{words[0]} failed")
        return Run(output, seconds, usage.ru_maxrss / 1024)

    def evaluate(self, program: str, *arguments: object) -> Run:
        setting = self.setting
        if self.engine == "ingot":
            setting = ["--device", "cpu"]
        elif self.engine == "ik" and program != "bench":
            setting = ["-rtr"] if setting == ["-rtr", "1"] else []
        return self.run(program, "-t", self.options.threads, *setting, *arguments)


Samples = Iterator[tuple[str, float]]


def objects(output: str) -> Iterator[dict]:
    """The JSON objects among a program's other output."""
    for match in re.finditer(r'\{\s*"[^{}]*\}', output):
        yield json.loads(match[0])


def bench(job: Job, *more: object) -> Samples:
    options = job.options
    flags = f"-p {options.prompt} -n {options.generated} -r {options.repetitions} -o json"
    if job.engine != "ik" and not more:  # their own warm-up repeats the whole test
        flags = f"--no-warmup -p {WARM_UP} {flags}"
    run = job.evaluate("bench", *flags.split(), *more)
    for row in objects(run.output):
        if row["n_prompt"] not in (0, options.prompt):
            continue
        test = f"pp{options.prompt}" if row["n_prompt"] else f"tg{options.generated}"
        yield from ((test + " t/s", rate) for rate in row["samples_ts"])
        if row["n_prompt"]:
            # ingot-bench's own figure leaves out the buffer with which it measures bandwidth.
            yield "peak MiB", row.get("peak_memory", 0) / 2**20 or run.peak_mib
        elif job.engine == "ingot":
            # Paired within a run, since a shared host's bandwidth can double between runs.
            yield "of limit", row["bytes_per_second"] / row["bandwidth"]


def deep_bench(job: Job) -> Samples:
    if job.engine != "ik":
        yield from (pair for pair in bench(job, "-d", DEPTH) if pair[0].endswith("t/s"))
        return
    flags = f"-c {DEPTH + 512} -ub 512 --sweep-stride {DEPTH // 512} --output-format jsonl"
    *_, row = objects(job.evaluate("sweep-bench", *flags.split()).output)
    assert row["n_kv"] == DEPTH
    yield "pp512 t/s", row["speed_pp"]
    yield "tg128 t/s", row["speed_tg"]


def one_token(job: Job) -> Samples:
    program, flags = {
        "ingot": ("run", ["-no-cnv"]),
        "llama": ("completion", ["-no-cnv", "--no-warmup", "-c", "512"]),
        "ik": ("cli", ["--no-warmup", "-c", "512"]),
    }[job.engine]
    for _ in range(5):
        yield "ms", 1e3 * job.evaluate(program, "-p", "Hello", "-n", 1, *flags).seconds


def perplexity(job: Job) -> Samples:
    run = job.evaluate("perplexity", "-f", job.options.text, "-c", 512, "--chunks", 8)
    yield "ms", 1e3 * run.seconds


def tokenize(job: Job) -> Samples:
    if job.engine != "ik":
        yield "ms", 1e3 * job.run("tokenize", "-f", job.options.text, "--ids").seconds


def four_copies(job: Job) -> Samples:
    def generate(_: int) -> Run:
        return job.evaluate("run", "-no-cnv", "-p", "Once", "-n", 128, "--ignore-eos")

    if job.engine == "ingot":
        in_turn = sum(generate(copy).seconds for copy in range(4))
        start = time.perf_counter()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(generate, range(4)))
        yield "% of in turn", 100 * (time.perf_counter() - start) / in_turn


MIXES = ["q4_k_m", "q4_0", "q8_0", "f16", "q5_k_m", "q6_k", "iq4_xs", "q3_k_m", "iq2_m"]
WORKS: dict[str, tuple[str, Callable[[Job], Samples]]] = {
    **{mix: (f"llama3.2-1b-{mix}", bench) for mix in MIXES},
    "avx2": ("llama3.2-1b-q4_k_m", bench),
    "depth": ("llama3.2-1b-q4_k_m", deep_bench),
    "depth/4": ("llama3.2-quarter-q4_k_m", deep_bench),
    "experts": ("qwen3-30b-a3b-q4_k_m", bench),
    "delta": ("qwen35-0.8b-q4_k_m", bench),
    "start": ("smol-q8_0", one_token),
    "perplexity": ("smol-q8_0", perplexity),
    "tokenize": ("smol-q8_0", tokenize),
    "copies": ("smol-q8_0", four_copies),
}


def measure(work: str, options: argparse.Namespace) -> None:
    name, method = WORKS[work]
    for engine, settings in SETTINGS.items():
        folder = getattr(options, engine)
        for setting in settings if folder else []:
            if not re.search(options.only, f"{engine} {setting}"):
                continue
            model = options.models / f"{name}.gguf"
            job = Job(
                engine, setting.split(), folder, model, options, "avx2" if work == "avx2" else ""
            )
            with options.log.open("a") as log:
                for test, value in method(job):
                    print(json.dumps([work, test, engine, setting, value]), file=log)


def print_table(log: Path) -> None:
    samples = defaultdict(list)
    for line in log.read_text().splitlines():
        *key, value = json.loads(line)
        samples[tuple(key)].append(value)
    rows: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for (work, test, engine, _), values in samples.items():
        rows[work, test][engine].append(statistics.median(values))

    print(f"{'':24}{'ingot':>9}{'llama.cpp':>10}{'ik':>9}{'lead':>7}{'of limit':>9}")
    for work, test in sorted(rows, key=lambda row: (list(WORKS).index(row[0]), row[1])):
        if test == "of limit":
            continue
        pick = max if test.endswith("t/s") else min
        best = {engine: pick(values) for engine, values in rows[work, test].items()}
        line = f"{work + ' ' + test:24}"
        for engine, width in zip(SETTINGS, (9, 10, 9), strict=True):
            line += f"{best[engine]:{width}.1f}" if engine in best else " " * width
        ours = best.pop("ingot", None)
        if ours and best:
            peer = pick(best.values())
            line += f"{ours / peer if pick is max else peer / ours:7.2f}"
        if ours and test.startswith("tg") and (work, "of limit") in rows:
            line = f"{line:59}{rows[work, 'of limit']['ingot'][0]:9.0%}"
        print(line.rstrip())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("works", nargs="*", default=list(WORKS), help=" ".join(WORKS))
    parser.add_argument(
        "--ingot", type=Path, default="build/bin", help="the folder of its programs"
    )
    parser.add_argument("--llama", type=Path, help="likewise")
    parser.add_argument("--ik", type=Path, help="likewise")
    parser.add_argument("--models", type=Path, default=".")
    parser.add_argument("--text", type=os.path.abspath, default="wiki.test.raw")
    parser.add_argument("--log", type=Path, default="build/cpu_table.jsonl")
    parser.add_argument("--only", default="", help="a pattern for settings, such as 'ingot|rtr 1'")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="0 only prints the table")
    parser.add_argument("--repetitions", type=int, default=1, help="in each round")
    parser.add_argument("--prompt", type=int, default=512, help="tokens; 0 leaves the test out")
    parser.add_argument("--generated", type=int, default=128, help="likewise")
    options = parser.parse_args()
    if unknown := set(options.works) - set(WORKS):
        parser.error(f"unknown work: {' '.join(unknown)}")
    for work in options.works:
        for _ in range(options.rounds):
            measure(work, options)
    print_table(options.log)


if __name__ == "__main__":
    main()
