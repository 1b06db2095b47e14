"""Writes tests/data/samplers.json: what llama.cpp's samplers make of one row of logits.

    record_samplers.py LLAMA_CPP/build/bin/libllama.so

Each case has the probabilities of a first and of a second token from the same row, averaged over
many seeds. The second shows what the first did to the penalties and to Mirostat's state.
"""

import ctypes as c
import json
import sys
from pathlib import Path
from typing import Any

DATA = Path(__file__).resolve().parent.parent / "data"
SEEDS = 5000
LOGITS = [0.3, 2.1, -1.2, 1.7, 2.5, -0.4, 0.9, -3.0, 1.2, -0.1, 0.6, -2.2]
HISTORY = [4, 1, 3, 8, 9, 9, 4, 1, 6, 5, 4, 1, 3]
OFF: dict[str, Any] = {
    "temp": 1.0, "top_k": 0, "typical": 1.0, "top_p": 1.0, "min_p": 0.0,
    "xtc_probability": 0.0, "xtc_threshold": 0.1, "mirostat": 0, "tau": 5.0, "eta": 0.1,
    "last_n": 64, "repeat": 1.0, "presence": 0.0, "frequency": 0.0,
    "dry": 0.0, "dry_base": 1.75, "dry_allowed": 2, "bias_token": 0, "bias": 0.0,
}  # fmt: skip
CASES: list[dict[str, Any]] = [
    {"temp": 1.6},
    {"temp": 0.0},
    {"top_k": 3},
    {"top_p": 0.7},
    {"min_p": 0.25},
    {"typical": 0.5},
    {"temp": 0.8, "top_k": 8, "top_p": 0.95, "min_p": 0.05},
    {"temp": 3.0, "top_k": 5, "typical": 0.9, "top_p": 0.8, "min_p": 0.3},
    {"xtc_probability": 1.0},
    {"xtc_probability": 0.4, "xtc_threshold": 0.15, "top_k": 6},
    {"repeat": 2.5},
    {"presence": 1.0, "last_n": 4},
    {"frequency": 0.7, "top_k": 4},
    {"presence": -1.5, "top_k": 3},
    {"dry": 1.5},
    {"dry": 0.8, "dry_base": 2.5, "dry_allowed": 1},
    {"bias_token": 7, "bias": 5.0, "top_k": 4},
    {"bias_token": 1, "bias": -1.0, "repeat": 2.0},
    {"mirostat": 1, "tau": 1.2, "eta": 1.0},
    {"mirostat": 2, "tau": 1.8, "eta": 0.9, "temp": 1.3},
]


class Token(c.Structure):
    _fields_ = (("id", c.c_int32), ("logit", c.c_float), ("p", c.c_float))


class Tokens(c.Structure):
    _fields_ = (
        ("data", c.POINTER(Token)),
        ("size", c.c_size_t),
        ("selected", c.c_int64),
        ("sorted", c.c_bool),
    )


class Bias(c.Structure):
    _fields_ = (("token", c.c_int32), ("bias", c.c_float))


library = c.CDLL(sys.argv[1])


def call(name: str, *arguments: Any) -> c.c_void_p:
    function = getattr(library, "llama_sampler_" + name)
    function.restype = c.c_void_p
    return c.c_void_p(function(*(c.c_float(a) if isinstance(a, float) else a for a in arguments)))


def chain(s: dict[str, Any], seed: int) -> list[c.c_void_p]:
    """The samplers in the order that llama-cli gives them."""
    size, one = len(LOGITS), c.c_size_t(1)
    bias = call("init_logit_bias", size, 1, c.byref(Bias(s["bias_token"], s["bias"])))
    if s["mirostat"] == 1:
        last = call("init_mirostat", size, seed, s["tau"], s["eta"], 100)
        return [bias, call("init_temp", s["temp"]), last]
    if s["mirostat"] == 2:
        last = call("init_mirostat_v2", seed, s["tau"], s["eta"])
        return [bias, call("init_temp", s["temp"]), last]
    return [
        bias,
        call("init_penalties", size, s["last_n"], s["repeat"], s["frequency"], s["presence"]),
        call("init_dry", None, s["dry"], s["dry_base"], s["dry_allowed"], 64, None, c.c_size_t(0)),
        call("init_top_k", s["top_k"]),
        call("init_typical", s["typical"], one),
        call("init_top_p", s["top_p"], one),
        call("init_min_p", s["min_p"], one),
        call("init_xtc", s["xtc_probability"], s["xtc_threshold"], one, seed + SEEDS),
        call("init_temp", s["temp"]),
        call("init_dist", seed),
    ]


def record(settings: dict[str, Any]) -> dict[str, Any]:
    sums = [[0.0] * len(LOGITS) for _ in range(2)]
    for seed in range(SEEDS):
        samplers, unseen = chain(settings, seed), HISTORY
        for step in sums:
            items = (Token * len(LOGITS))(*(Token(*pair) for pair in enumerate(LOGITS)))
            row = Tokens(items, len(LOGITS), -1, False)
            for sampler in samplers:
                for token in unseen if sampler in samplers[1:3] else ():
                    library.llama_sampler_accept(sampler, token)
                library.llama_sampler_apply(sampler, c.byref(row))
            for item in row.data[: row.size]:
                step[item.id] += item.p
            unseen = [row.data[row.selected].id]
        for sampler in samplers:
            library.llama_sampler_free(sampler)
    return settings | {"expected": [[round(total / SEEDS, 6) for total in step] for step in sums]}


cases = ",\n".join(json.dumps(record(OFF | case)) for case in CASES)
head = json.dumps({"seeds": SEEDS, "logits": LOGITS, "history": HISTORY})[:-1]
(DATA / "samplers.json").write_text(f'{head}, "cases": [\n{cases}]}}\n')
