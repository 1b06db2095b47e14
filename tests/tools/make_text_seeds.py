"""Writes the templates, grammars or schemas of the tests as a fuzzer's seeds, one a file.

Usage: make_text_seeds.py jinja|grammar|schema FOLDER
"""

import json
import sys
from pathlib import Path

import check_grammars as grammars
import check_templates as templates

SEEDS = {
    "jinja": ["{{ " + line + " }}" for line in templates.EXPRESSIONS] + templates.STATEMENTS,
    "grammar": list(grammars.GRAMMARS),
    "schema": [json.dumps(case[0]) for case in grammars.SCHEMAS],
}
# The expressions use these.
VARIABLES = "{% set d = {'A': [1.5, none], 'items': {}} %}{% set s = 'a,b,,c d' %}"

if __name__ == "__main__":
    target, folder = sys.argv[1], Path(sys.argv[2])
    for index, seed in enumerate(SEEDS[target]):
        text = VARIABLES + seed if target == "jinja" else seed
        (folder / f"seed-{index}").write_bytes(text.encode(errors="surrogatepass"))
