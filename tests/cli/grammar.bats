load common

check() {
    need_python jsonschema
    "$PYTHON" "$ROOT/tests/tools/check_grammars.py" "$TOY" "$1"
}

@test "a grammar matches what an equal regular expression does" { check gbnf; }

@test "random walks under a schema are valid, and its valid values are allowed" { check schemas; }

@test "a faulty or unsupported grammar or schema is refused by name" { check errors; }
