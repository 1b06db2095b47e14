"""Check grammars and schemas through walk_grammar, against Python's re and jsonschema.

Usage: check_grammars.py MODEL gbnf|schemas|errors [WALKS]
"""

import json
import re
import subprocess
import sys
from datetime import datetime, time
from itertools import product
from typing import Any

from jsonschema import Draft202012Validator

# Each grammar, with a regular expression for the same language.
GRAMMARS = {
    'root ::= "a" | "b" "c"? |': "a|bc?|",
    '\ufeff# note\r\nroot ::= x{2,3} # why\r\nx ::= (\r\n"a" |\r\n"b" )\r\n': "[ab]{2,3}",
    'root ::= "a"{ 2 } "b"{1,} "c"{,1}': "aab+c?",
    'root ::= ("a"* "b"?)* "c"': "[ab]*c",
    'root ::= "a" root | "b"': "a*b",
    'root ::= x x x\nx ::= "a"? | "ab"': "(a?|ab){3}",
    'root ::= "a"\n  | "b"': "a|b",
    'root ::= "a" dead | "b"\ndead ::= "c" dead': "b",
    "root ::= [^a]{0,3}": "[^a]{0,3}",
    "root ::= [é-ヿ]{1,3} [a-]": "[é-ヿ]{1,3}[a-]",
    r'root ::= "\x61\u00e9\U0001F980\n\"\\" .': 'aé🦀\n"\\\\.',
    'root ::= "a"{35,100}': "a{35,100}",
    'root ::= ("a"?){1000000000}': "a*",
}
TEXTS = ["".join(t) for n in range(5) for t in product("abcé", repeat=n)]
TEXTS += ["a" * n for n in (34, 35, 36, 67, 99, 100, 101)]


def record(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def string(**more: Any) -> dict[str, Any]:
    return {"type": "string", **more}


SMALL = {"type": "integer", "minimum": 0, "maximum": 9}
NODE = {"properties": {"v": SMALL, "next": {"$ref": "#/$defs/a~1b"}}, "required": ["v"]}
PETS = {"cat": record(kind={"const": "cat"}, n=SMALL), "dog": record(kind={"enum": ["dog"]})}
PATTERNS = [r"^[A-Z]{2}-\d{3,5}$", "ab+c", r"^(x|yz)*$|^\w\W\s\S\D", r'^[^\d\s]["\\\n].$', "é$"]
FORMATS = [
    "date",
    "time",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uri",
    "uuid",
]
# Each schema, then values that the grammar must allow.
SCHEMAS: list[list[Any]] = [
    [True, None, [1, {"a": -2.5e-7}], "é\n"],
    [{"type": ["null", "boolean", "number"]}, None, True, 3, -0.5],
    [{"enum": [0.1, 'a"b', None, [1, {"é": 2}]]}, 0.1, 'a"b', [1, {"é": 2}]],
    [string(enum=["é", "abc", 3], maxLength=1), "é"],
    [string(minLength=2, maxLength=4), "🦀\n", "abcd"],
    [string(maxLength=2147483647), "", "word " * 30],
    [string(pattern="^x[a-z]+y$", minLength=5, maxLength=6), "xabcy", "xabcdy"],
    [string(pattern="^id", maxLength=4), "id", "id-7"],
    [string(format="date"), "2024-02-29", "0001-12-31"],
    [{"type": "integer", "format": "int32"}, -(2**31), 2**31 - 1],
    [{"type": "number", "minimum": 0.1, "maximum": 0.1}, 0.1],
    [{"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, 0.001, 0.999],
    [{"type": "number", "minimum": -2.5, "exclusiveMaximum": 0}, -2.5, -1, -0.25],
    [{"type": "number", "minimum": 99.95}, 99.95, 100, 12345.5],
    [{"type": "array", "items": SMALL, "minItems": 2, "maxItems": 3}, [1, 2], [1, 2, 3]],
    [{"type": "array", "maxItems": 0}, []],
    [{"prefixItems": [SMALL, string()], "items": False, "minItems": 1}, [1], [1, ""]],
    [{"prefixItems": [SMALL], "items": {"type": "null"}, "minItems": 3}, [1, None, None]],
    [{"properties": {"a": SMALL, "b": SMALL, "c": SMALL}, "required": ["b"]}, {"b": 1, "c": 2}],
    [{"properties": {"a": SMALL, "b": False, "c": SMALL}}, {}, {"c": 1}, {"a": 1, "c": 1}],
    [
        {"properties": {"": SMALL, "a": SMALL, "ab": SMALL}, "additionalProperties": string()},
        {"a": 1, "abc": "", "b": ""},
    ],
    [{"required": ["x"], "additionalProperties": SMALL}, {"x": 1, "y": 2}],
    [{"$defs": {"a/b": NODE}, "$ref": "#/$defs/a~1b"}, {"v": 1, "next": {"v": 2}}],
    [{"anyOf": [SMALL, {"type": "array", "items": {"$ref": "#"}, "maxItems": 2}]}, [[1], 2]],
    [{"$defs": PETS, "oneOf": [{"$ref": f"#/$defs/{pet}"} for pet in PETS]}, {"kind": "dog"}],
    [{"$defs": {"n": SMALL}, "$ref": "#/$defs/n", "minimum": 7}, 7, 9],
    [{"type": "integer", "anyOf": [{"maximum": -5}, {"minimum": 5}]}, -5, 5],
    [{"allOf": [record(a=SMALL), record(a={"minimum": 8}, b=string())]}, {"a": 8, "b": ""}],
    [
        {"allOf": [{**record(a=SMALL), "additionalProperties": False}, {"properties": {"b": {}}}]},
        {"a": 1},
    ],
    *([string(pattern=pattern)] for pattern in PATTERNS),
    *([string(format=name)] for name in FORMATS),
    *(
        [{"type": "integer", "minimum": low, "exclusiveMaximum": high}, *range(low, high)]
        for low, high in ((-120, 103), (0, 1), (-19, -8), (7, 111))
    ),
]
# Offered to every schema: the grammar may allow one only if it is valid.
PROBES = [json.dumps(v) for v in [*range(-125, 125), 0.0, 1.0, 0.11, -2.51, 99.94]]
PROBES += ["[]", "{}", "[1]", '""']
PROBES += ['"2023-02-29"', '{"a": 1, "a": ""}', '{"a": 1, "b": 1}', "007", "[1,]", '"xaby"']

ERRORS = [
    ("gbnf", 'x ::= "a"', "'root' is not defined"),
    ("gbnf", 'root ::= root "a" | "b"', "'root' is left-recursive"),
    ("gbnf", 'root ::= x\nx ::= "a"* y "b"\ny ::= x | "c"', "left-recursive"),
    ("gbnf", "root ::= root", "left-recursive"),
    ("gbnf", 'root ::= "a" root', "no text can match"),
    ("gbnf", 'root ::= "a"\nroot ::= "b"', "line 2: the rule 'root' is defined twice"),
    ("gbnf", '\n\nroot ::= "a', 'line 3: expected "'),
    ("gbnf", 'root ::= "a"{3,2}', "m <= n"),
    ("gbnf", "root ::= [z-a]", "backwards"),
    ("gbnf", "root ::= <[99999999]>", "token ids"),
    ("gbnf", "root ::= <not a token>", "is not one token"),
    ("gbnf", "root ::= " + "(" * 100000, "nests over"),
    ("schema", "{", "line 1"),
    ("schema", {"items": {"uniqueItems": True}}, "'uniqueItems' is not supported"),
    ("schema", {"anyOf": [{"not": {}}], "type": "null"}, "'not' is not supported"),
    ("schema", record(a={"multipleOf": 2}), "'multipleOf' is not supported"),
    ("schema", {"minimum": "3"}, "'minimum' has a value"),
    ("schema", {"type": "text"}, "'text' is unknown"),
    ("schema", string(format="colour"), "'colour' is not supported"),
    ("schema", string(pattern="(?=a)"), "groups"),
    ("schema", string(pattern=r"(a)\1"), r"\1 is not supported"),
    ("schema", {"oneOf": [{"type": "number"}, SMALL]}, "'oneOf'"),
    ("schema", {"oneOf": [{"const": 1}, {"const": 1.0}]}, "'oneOf'"),
    ("schema", {"$ref": "other.json"}, "not a pointer into this schema"),
    ("schema", {"$ref": "#"}, "no text can match"),
    ("schema", {"$ref": "#", "type": "null"}, "nests over"),
    ("schema", {"type": "integer", "minimum": 1.2, "maximum": 1.8}, "no text can match"),
]


def run(model: str, jobs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    lines = "".join(json.dumps(job) + "\n" for job in jobs).encode()
    output = subprocess.check_output(["walk_grammar", model], input=lines)
    return [json.loads(line) for line in output.splitlines()]


def check_gbnf(model: str, walks: int) -> None:
    jobs = [{"gbnf": gbnf, "texts": TEXTS, "walks": walks} for gbnf in GRAMMARS]
    for (gbnf, regex), result in zip(GRAMMARS.items(), run(model, jobs), strict=True):
        assert "error" not in result, (gbnf, result)
        expected = re.compile(regex, re.DOTALL)
        for text, matches in zip(TEXTS, result["matches"], strict=True):
            assert matches == bool(expected.fullmatch(text)), (gbnf, text)
        assert all(expected.fullmatch(text) for text in result["walks"]), (gbnf, result["walks"])
    # A matcher that kept each stack apart would hold 2 ** 200 of them here.
    ambiguous = 'root ::= "(" root ")" | "(" root "]" | "x"'
    texts = ["(" * 200 + "x" + ")]" * n for n in (100, 99)]
    assert run(model, [{"gbnf": ambiguous, "texts": texts}])[0]["matches"] == [True, False]
    # So many states overflow the cache, and the matcher must find its place again.
    counted = {
        "gbnf": "root ::= [a-z ]{400000} [#%')+1357A-Z]?",
        "texts": ["the " * 100000, "the " * 99999],
    }
    assert run(model, [counted])[0]["matches"] == [True, False]


def check_schemas(model: str, walks: int) -> None:
    jobs: list[dict[str, Any]] = [
        {
            "schema": json.dumps(schema),
            "walks": walks,
            "texts": [json.dumps(v, ensure_ascii=False) for v in values] + PROBES,
        }
        for schema, *values in SCHEMAS
    ]
    formats = Draft202012Validator.FORMAT_CHECKER
    # jsonschema checks these two only with a further package.
    formats.checks("time")(lambda text: time.fromisoformat(text).tzinfo)
    formats.checks("date-time")(lambda text: datetime.fromisoformat(text).tzinfo)
    finished = 0
    for (schema, *values), job, result in zip(SCHEMAS, jobs, run(model, jobs), strict=True):
        assert "error" not in result, (schema, result)
        assert all(result["matches"][: len(values)]), (schema, result["matches"][: len(values)])
        outputs = [text for text in result["walks"] if text is not None]
        assert len(outputs) > walks // 2, (schema, "most walks do not end")
        finished += len(outputs)
        validator = Draft202012Validator(schema, format_checker=formats)
        for text in outputs + [t for t, m in zip(job["texts"], result["matches"]) if m]:
            assert validator.is_valid(json.loads(text)), (schema, text)
    # Recursion ends after 32 rounds, also where it passes through two definitions.
    lists = {
        name: {"type": "array", "items": {"$ref": f"#/$defs/{to}"}} for name, to in ("ab", "ba")
    }
    nested = {
        "schema": json.dumps({"$defs": lists, "$ref": "#/$defs/a"}),
        "texts": ["[" * depth + "]" * depth for depth in (66, 67)],
    }
    assert run(model, [nested])[0]["matches"] == [True, False]
    print(f"{finished} of {walks * len(jobs)} walks under {len(jobs)} schemas end; all are valid")


def check_errors(model: str, _walks: int) -> None:
    jobs = [{kind: s if isinstance(s, str) else json.dumps(s)} for kind, s, _ in ERRORS]
    for (_, source, message), result in zip(ERRORS, run(model, jobs), strict=True):
        assert message in result.get("error", ""), (str(source)[:80], result)


if __name__ == "__main__":
    checks = {"gbnf": check_gbnf, "schemas": check_schemas, "errors": check_errors}
    checks[sys.argv[2]](sys.argv[1], int(sys.argv[3]) if len(sys.argv) > 3 else 10)
