load common

check() {
    need_python jinja2
    "$PYTHON" "$ROOT/tests/tools/check_templates.py" "$1"
}

@test "templates render as in jinja2" { check language; }

@test "text from a message stays marked as literal" { check marks; }

@test "faulty and runaway templates are refused, and long conversations are not" { check errors; }
