"""Writes the families' small models as GGUF files. Needs only numpy and the built programs.

    make_models.py BUILD FOLDER [FILE...]

NAME.gguf is a family's narrow model in F32, and NAME-q4.gguf its wide one in Q4_K_M. With no FILE,
it writes both for every family. Files that are there already are kept.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf_model
import make_family


def write_model(programs: Path, output: Path) -> None:
    name = output.stem.removesuffix("-q4")
    is_wide = name != output.stem
    description = make_family.FAMILIES / name
    with tempfile.TemporaryDirectory() as folder:
        make_family.make(description / "wide" if is_wide else description, Path(folder))
        floats = Path(folder) / "floats.gguf" if is_wide else output
        convert = [programs / "ingot-convert", "-q", folder, floats, "--outtype", "f32"]
        subprocess.run([str(word) for word in convert], check=True)
        if name.endswith("-alibi"):
            model = gguf_model.read(floats)
            model.set("attention.max_alibi_bias", 8.0)
            model.write(floats)
        if is_wide:
            quantize = [programs / "ingot-quantize", "-q", "--allow-requantize", floats, output]
            words = [str(word) for word in [*quantize, "Q4_K_M", 1]]
            subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    programs, folder = Path(sys.argv[1]) / "bin", Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    families = sorted(path.name for path in make_family.FAMILIES.iterdir())
    names = sys.argv[3:] or [f"{name}{kind}.gguf" for name in families for kind in ("", "-q4")]
    missing = [folder / name for name in names if not (folder / name).exists()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda output: write_model(programs, output), missing))


if __name__ == "__main__":
    main()
