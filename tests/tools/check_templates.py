"""Check templates of our own through render_template, against jinja2 as transformers sets it up.

Usage: check_templates.py language|marks|errors
"""

import json
import subprocess
import sys
from typing import Any

from jinja2.sandbox import ImmutableSandboxedEnvironment

VARIABLES = {
    "messages": [
        {"role": "system", "content": " Straße ΟΔΟΣ İ 🦀\u00a0\n"},
        {"role": "user", "content": 'it\'s "a" <b>\\\t\x00\x7f\u200b', "n": 2},
    ],
    "d": {"b": 1, "A": [1.0, 1e-5, 1e16, 0.1, None, True], "items": {}, "e": []},
    "s": "a,b,,c d  e\r\nf",
}
EXPRESSIONS = """\
1 + 2 * 3 ** 2, -7 // 2, -7 % 3, 7 / 2, 7.5 // -2, -7.5 % 2, 2 ** -1, 1_000, 0x1f, 1.5e3, true + 1
1 < 2 < 2, 1 == 1.0, 'a' 'b' ~ 1 ~ none, not 1 in [1], 'b' not in d, [1, 2] < [1, 3], 0 or 'x'
'x' if false, 1 if false else 2 if true else 3, (), (1,), {'a': {'b': 1}}, 'ab' * 2, [0] * 2
'\\x41\\u00e9\\101\\q', s[1:-1], s[::-2], s[-1], s[99], d.A[1:3], d.A.0, d['items'], d.nothing
d, messages, d.items is callable, d.items()|list, d.keys()|list, d.values()|first, d.get('z', 4)
d|tojson, d|tojson(indent=2, sort_keys=true), messages|tojson(true), {1: 2}|tojson(separators=',:')
s.split(), s.split(','), s.split(none, 1), s.rsplit(',', 1), s.rsplit(none, 2), s.splitlines()
s.partition(','), s.rpartition('x'), s.find('b'), s.rfind(','), s.find(',', 2), s.count(',')
s.strip('af'), s.startswith(('x', 'a')), s.endswith('f'), s.replace('', '-', 3), s.removeprefix('a')
messages[0].content|upper, messages[0].content|lower, messages[0].content|trim, s|title, s.title()
'12'.isdigit(), 'a1'.isalpha(), 'a1'.islower(), 'x'.rjust(3, '.'), '-'.join('ab'), s|capitalize
'%s %03d %.2f %r %% %-3s|' % ('a', -5, 2.675, 'b', 'c'), '%(a)s' % {'a': 1}, '%x'|format(255)
'{} {{}} {k:>4} {:.1f}'.format(1, 2.25, k='v'), '{1}{0}'.format('a', 'b')
'<'|safe + '<&', '<'|safe ~ '<', '"'|e, s|indent(2), 'a\\n\\nb\\n'|indent('>', true, true)
' 42 '|int, '4.7'|int, 'x'|int(9), 'ff'|int(base=16), '1e2'|float, -3|abs, 2.5|round, 2.675|round(2)
x|default('a'), ''|default('a', true), none|default('a'), x|length, x|list, x|string, x == x
d|dictsort|map('first')|join, ['b', 'A', 'a']|sort, ['b', 'A', 'a']|unique|list, [3, 1]|min, []|max
messages|map(attribute='n', default=0)|sum, messages|sort(attribute='role', reverse=true)|first
messages|selectattr('n', 'defined')|list|length, messages|rejectattr('role', '==', 'user')|list
range(9)|select('odd')|reverse|list, range(5, 0, -2)|list, 1 if []|select else 0, s|reverse, d|last
x is iterable, s is sequence, true is number, 1 is true, none is sameas none, 6 is divisibleby 3
dict([(1, 2)], a=3), namespace(a=1), [1, 2, 1].count(1), [5, 6].index(6)
""".splitlines()
STATEMENTS = [
    "  {% if true %}\n a\n\t{% endif %}\n  {{ 1 }}\n  {# c #}\nb {% if 1 %} c{% endif %}\n\n",
    "a \n {%- if 1 -%} \n b {{- 1 -}} c\r\n  {%+ endif +%}\nd {#- c -#} e\r",
    "{% raw %}\n{{ x }}\n  {% endraw %}\n{{ '}}' }}{{ {'a': {'b': 1}}}}",
    (
        "{% for m in 'abc' if m != 'b' %}{{ loop.index, loop.revindex0, loop.first, loop.last,"
        " loop.length, loop.previtem, loop.nextitem, loop.cycle(7, 8) }}{% endfor %}"
    ),
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}{% for a in x %}{% else %}e{% endfor %}",
    (
        "{% for i in range(5) %}{% if i == 1 %}{% continue %}{% elif i == 3 %}{% break %}{% endif %}"
        "{{ i }}{% endfor %}"
    ),
    "{% set v = 1 %}{% for i in 'ab' %}{{ v }}{% set v = v + 1 %}{{ v }}{% endfor %}{{ v }}",
    "{% set a = 'x' + 'y' %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a, b, c, b + b }}",
    "{% set n = namespace(l=[]) %}{% for i in 'ab' %}{% set n.l = n.l + [i] %}{% endfor %}{{ n.l }}",
    "{% macro f(n, t='!') %}{{ n }}{{ f(n - 1, t=t) if n else t }}{% endmacro %}{{ f(3) }}",
    "{% macro f(a) %}{{ a, varargs, kwargs }}{% endmacro %}{{ f(1, 2, k=3) }}{{ f() }}",
    "{% macro f() %}<{{ caller(1) }}>{% endmacro %}{% call(a) f() %}{{ a }}{% endcall %}",
    (
        "{% set t | upper %}a{% endset %}{{ t }}{% filter trim %} b {% endfilter %}"
        "{% with t = 2 %}{{ t }}{% endwith %}{{ t }}"
    ),
]
# For one message whose content is " <e> ". A dot is a byte that the template wrote.
MARKS = {
    "{{ '<s>' + m.content ~ '<e>' }}": "... <e> ...",
    "{{ (m.content|trim|upper)[1:] }}{{ m.content|replace('e', '<e>') }}": "E> <...> ",
    "{{ m.content.split('e')|join('e') }}{{ '[%s]' % m.content }}": " <.> . <e> .",
    "{{ m|tojson }}": "..role............content.... <e> ..",
    "{% macro f(a) %}<{{ a }}>{% endmacro %}{{ f(m.content) }}": ". <e> .",
    "<|{{ m.role }}|><|{{ messages[1].role }}|>": "..........end..",
}
DOUBLING = "{% set n = namespace(v=SEED) %}{% for i in range(99) %}{% set n.v = STEP %}{% endfor %}"
ERRORS = {
    "{{ raise_exception('No\nway') }}": "chat template: No way",
    "\n\n{{ x.y }}": "line 3: 'x' is undefined",
    "{{ 'a' + 1 }}": "expected a string",
    "{{ 1 // 0 }}": "division by zero",
    "{{ 2 ** 64 }}": "64 bits",
    "{{ 1|nothing }}": "'nothing'",
    "{{ [].append(1) }}": "'append'",
    "{% if 1 %}": "endif",
    "{% include 'a' %}": "'include'",
    "{{ " + "(" * 9999 + "}}": "limit on nesting",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}": "limit on nesting",
    "{% set n = namespace() %}{% set n.n = n %}{{ n }}": "limit on nesting",
    "{% set r = range(99999) %}{% for a in r %}{{ -1 in r }}{% endfor %}": "limit on steps",
    DOUBLING.replace("SEED", "'ab'").replace("STEP", "n.v + n.v"): "limit on memory",
}


def render(templates: list[str], variables: dict[str, Any]) -> list[dict[str, str]]:
    lines = "".join(json.dumps({"template": t, "variables": variables}) + "\n" for t in templates)
    output = subprocess.check_output(["render_template"], input=lines.encode())
    return [json.loads(line) for line in output.splitlines()]


def tojson(value: Any, ensure_ascii: bool = False, **style: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **style)


def check_language() -> None:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = tojson
    templates = ["{{ " + line + " }}" for line in EXPRESSIONS] + STATEMENTS
    for template, ours in zip(templates, render(templates, VARIABLES), strict=True):
        expected = environment.from_string(template).render(VARIABLES)
        assert ours.get("prompt") == expected, (template, ours, expected)


def check_marks() -> None:
    messages = [{"role": "user", "content": " <e> "}, {"role": "end"}]
    results = render(["{% set m = messages[0] %}" + t for t in MARKS], {"messages": messages})
    assert [result.get("literal") for result in results] == list(MARKS.values()), results


def check_errors() -> None:
    for message, result in zip(ERRORS.values(), render(list(ERRORS), {}), strict=True):
        assert message in result.get("error", ""), (message, result)
    # A long conversation that is gathered in one string stays within the limits.
    gather = (
        "{% set n = namespace(v='') %}{% for m in messages %}"
        "{% set n.v = n.v + m.role + m.content %}{% endfor %}{{ n.v|length }}"
    )
    messages = [{"role": "user", "content": "x" * 196}] * 10000
    assert render([gather], {"messages": messages})[0].get("prompt") == "2000000"


if __name__ == "__main__":
    {"language": check_language, "marks": check_marks, "errors": check_errors}[sys.argv[1]]()
