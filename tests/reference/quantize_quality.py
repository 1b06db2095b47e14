"""Compares ingot-quantize with llama-quantize: size, and the KL divergence of the weights alone.

Each file is expanded back to F16 and scored against the unquantized model. Both tools calibrate on
the first chunks of one text. Files and scores are kept in the work folder, and only what is missing
there is made again: delete ingot's files after changing it.

A case is MIX or MIX:HOW. `imatrix` gives both tools llama-imatrix's file. `calibrate`, and `size`
(which fits the size of the peer's file), are compared with the peer's file with that matrix.
The exit status is 1 if a case misses its target. Runs may share a work folder once it has the
importance matrix and the base logits.
"""

import argparse
import gzip
import hashlib
import json
import os
import re
import subprocess
from pathlib import Path

MIXES = ["Q4_0", "Q3_K_M", "Q4_K_M", "IQ4_XS", "Q6_K"]
CASES = [
    *MIXES,
    *(f"{mix}:imatrix" for mix in MIXES),
    *(f"{mix}:calibrate" for mix in MIXES[:3]),
    *(f"{mix}:size" for mix in MIXES[1:3]),
]
# By HOW: the most KL divergence, and the least and most size, over the peer's.
TARGETS = {
    "": (1.02, 0.995, 1.005),
    "imatrix": (1.02, 0.995, 1.005),
    "calibrate": (0.80, 0.995, 1.005),
    "size": (0.65, 0.99, 1.0),
}


def run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr.decode(errors="replace"))
    return done.stdout.decode(errors="replace")


class Comparison:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.threads = ["-t", args.threads]

    def path(self, name: str) -> Path:
        return self.args.work / f"{self.args.model.stem}-{name}"

    def scratch(self) -> Path:
        return self.path(f"{os.getpid()}.gguf")

    def importance(self) -> list[object]:
        args, path = self.args, self.path(f"{self.args.imatrix_chunks}.imatrix.gguf")
        if not path.exists():
            text, data = self.path("calibration.txt"), args.calibration.read_bytes()
            text.write_bytes(gzip.decompress(data) if args.calibration.suffix == ".gz" else data)
            options = ["--chunks", args.imatrix_chunks, "-c", 512, "-b", 512, "--no-ppl"]
            options += ["-m", args.model, "-f", text, "-o", path, "-ofreq", 10000]
            run(args.llama / "llama-imatrix", *options, *self.threads)
        return ["--imatrix", path]

    def peer_file(self, mix: str, how: str) -> Path:
        args, path = self.args, self.path(f"{mix}{'-imatrix' if how else ''}-llama.gguf")
        if not path.exists():
            options, partial = self.importance() if how else [], self.scratch()
            run(args.llama / "llama-quantize", *options, args.model, partial, mix, args.threads)
            partial.rename(path)
        return path

    def own_file(self, mix: str, how: str) -> Path:
        args, path = self.args, self.path(f"{mix}{'-' if how else ''}{how}-ingot.gguf")
        if path.exists():
            return path
        options = self.importance() if how == "imatrix" else []
        if how in ("calibrate", "size"):
            options = ["--calibrate", args.calibration, "--chunks", args.calibration_chunks]
        goal = ["--size", self.peer_file(mix, how).stat().st_size] if how == "size" else [mix]
        run(args.ingot / "ingot-quantize", *options, *self.threads, args.model, path, *goal)
        return path

    def base_logits(self, text: Path, chunks: int) -> list[object]:
        args, path = self.args, self.path(f"{text.name}-{chunks}.logits")
        if not path.exists():
            options = ["-f", text, "--chunks", chunks, "--kl-divergence-base", path]
            run(args.ingot / "ingot-perplexity", args.model, *options, *self.threads)
        return ["--kl-divergence-base", path, "--kl-divergence", *self.threads]

    def measure(self, model: Path, text: Path, chunks: int) -> float:
        args, base = self.args, self.base_logits(text, chunks)
        if args.in_llama:
            report = run(args.llama / "llama-perplexity", "-m", model, "-c", 512, "-b", 512, *base)
            found = re.search(r"Mean\s+KLD:\s+(\S+)", report)
            if not found:
                raise SystemExit("llama-perplexity exited before its report was out; run again")
            return float(found[1])
        expanded = self.scratch()
        options = ["--allow-requantize", *self.threads, model, expanded, "F16"]
        run(args.ingot / "ingot-quantize", *options)
        report = run(args.ingot / "ingot-perplexity", expanded, "--json", *base)
        expanded.unlink()
        return json.loads(report)["kld"]["mean"]

    def divergence(self, model: Path, text: Path, chunks: int) -> float:
        digest = hashlib.sha256(model.read_bytes()).hexdigest()[:16]
        engine = "llama" if self.args.in_llama else "weights"
        saved = self.path(f"{digest}-{text.name}-{chunks}-{engine}.kld")
        if not saved.exists():
            saved.write_text(str(self.measure(model, text, chunks)))
        return float(saved.read_text())

    def compare(self, case: str) -> bool:
        """Prints the sizes and each text's divergences, ingot's first. True if on target."""
        mix, _, how = case.partition(":")
        files = self.own_file(mix, how), self.peer_file(mix, how)
        most_divergence, least_size, most_size = TARGETS[how]
        own_size, peer_size = (file.stat().st_size for file in files)
        is_met = least_size <= own_size / peer_size <= most_size
        cells = [mix, how or "none", f"{own_size / 1e6:.1f}", f"{peer_size / 1e6:.1f}"]
        for text, chunks in self.args.text:
            own, peer = (self.divergence(file, Path(text), int(chunks)) for file in files)
            is_on_target = own / peer <= (1 if self.args.in_llama else most_divergence)
            cells += [f"{own:#.3g}", f"{peer:#.3g}", f"{own / peer:.2f}" + "*" * (not is_on_target)]
            is_met &= is_on_target
        if self.args.mdoc:
            print(".It", " Ta ".join(cells), flush=True)
        else:
            print(*(cell.ljust(9) for cell in cells), "met" if is_met else "MISSED", flush=True)
        return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama", type=Path, help="the folder of llama.cpp's programs")
    parser.add_argument("model", type=Path, help="an F16 file")
    parser.add_argument("calibration", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument(
        "--text", nargs=2, metavar=("FILE", "CHUNKS"), action="append", required=True
    )
    parser.add_argument("--imatrix-chunks", type=int, default=32)
    parser.add_argument("--calibration-chunks", type=int, default=9)
    parser.add_argument("--mdoc", action="store_true", help="print rows for the manual")
    parser.add_argument("--in-llama", action="store_true", help="run unexpanded, in llama.cpp")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--ingot", type=Path, default=Path("build/bin"))
    args = parser.parse_args()
    args.work.mkdir(exist_ok=True)
    results = [Comparison(args).compare(case) for case in args.cases]
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
