"""Compare rendered prompts with those of transformers' apply_chat_template, byte for byte.

Usage: chat_templates.py build/tools/render_template LLAMA_CPP/models/templates
"""

import json
import subprocess
import sys
from pathlib import Path

from transformers.utils.chat_template_utils import render_jinja_template

UNICODE = "  Grüße, İstanbul ΟΔΟΣ 你好 🦀\u00a0\u200b \"q\" 'a' <b>&\\ \t\r\n\x00\x7f end\u3000\n"
PROPERTIES = {
    "city": {"type": "string", "description": 'The city\'s name, such as "Zürich" <here>'},
    "unit": {"type": "string", "enum": ["C", "F"], "default": "C", "description": "Scale"},
    "days": {"type": "array", "items": {"type": "integer"}, "description": "Offsets"},
    "limit": {"type": "number", "minimum": 1e-7, "maximum": 2.5, "description": "Bound"},
    "exact": {"type": "boolean", "description": "No rounding", "nullable": True},
    "area": {
        "type": "object",
        "description": "Where",
        "properties": {"lat": {"type": "number", "description": "North"}},
        "required": ["lat"],
    },
}
ODD_PROPERTIES = {
    "either": {"oneOf": [{"type": "string"}, {"type": "integer", "description": "n"}]},
    "maybe": {"type": ["string", "null"], "default": None},
    "any": {"anyOf": [{"type": "array"}, {"$ref": "#/$defs/thing"}]},
    "items": {"type": "array", "items": {"type": "object", "properties": PROPERTIES}},
}
ARGUMENTS = {
    "city": 'Zü"rich\n',
    "days": [1, 2],
    "limit": 1e-05,
    "exact": True,
    "area": {"lat": None},
}


def tool(name, properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": f"Finds the {name} & more.", "parameters": parameters}
    return {"type": "function", "function": function}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def calls(*arguments):
    return [
        {"id": f"call0000{i}", "type": "function", "function": {"name": "weather", "arguments": a}}
        for i, a in enumerate(arguments)
    ]


def result(number, content):
    return say("tool", content, name="weather", tool_call_id=f"call0000{number}")


def conversations():
    tools = [tool("weather", PROPERTIES), tool("time", {})]
    system, user = say("system", "Be brief."), say("user", "Hello there, it's 25.5 degrees!")
    answer, thanks = say("assistant", "Hi. "), say("user", "Thanks")
    thought = {"reasoning_content": "\nLet me see.\n", "thinking": "Hmm.", "reasoning": "So."}
    parts = [{"type": "text", "text": " One "}, {"type": "text", "text": "two"}]
    translate = {**parts[0], "source_lang_code": "en", "target_lang_code": "de-DE"}
    yield {"messages": [user]}
    yield {"messages": [system, user]}
    yield {"messages": [say("developer", "Obey."), user], "reasoning_effort": "high"}
    yield {"messages": [system, user, answer, thanks, answer]}
    yield {"messages": [say(r, UNICODE) for r in ("system", "user", "assistant", "user")]}
    yield {"messages": [say(r, UNICODE) for r in ("user", "assistant", "user")]}
    yield {"messages": [say("user", ""), say("assistant", ""), thanks]}
    yield {"messages": [user, say("assistant", "<think>\nWhy?\n</think>\n\nYes."), thanks]}
    yield {"messages": [user, {**answer, **thought}, thanks, {**answer, **thought}]}
    yield {"messages": [say("user", parts), say("assistant", parts), say("user", parts)]}
    yield {"messages": [say("user", [{"type": "image"}, *parts])]}
    yield {"messages": [say("user", [translate])]}
    yield {"messages": [user], "documents": [{"doc_id": 1, "title": "T", "text": UNICODE}]}
    yield {"messages": [user], "tools": tools}
    yield {"messages": [user], "tools": [t["function"] for t in tools]}
    yield {"messages": [system, user], "tools": [tool("odd", ODD_PROPERTIES)]}
    for content, more in (("", {}), (None, thought), ("Looking.", thought)):
        for arguments in (ARGUMENTS, json.dumps(ARGUMENTS)):
            call = say("assistant", content, tool_calls=calls(arguments), **more)
            yield {"messages": [system, user, call, result(0, '{"t": 3}')], "tools": tools}
    both = say("assistant", "", tool_calls=calls(ARGUMENTS, {}))
    yield {
        "messages": [user, both, result(0, UNICODE), result(1, "ok"), answer, thanks],
        "tools": tools,
    }


def jobs():
    tokens = {"bos_token": "<s>", "eos_token": "</s>"}
    for conversation in conversations():
        yield {**conversation, **tokens, "add_generation_prompt": False}
        for thinking in ({}, {"enable_thinking": True}, {"enable_thinking": False}):
            yield {**conversation, **tokens, **thinking, "add_generation_prompt": True}
    turns = [say(role, "Some words. " * 40) for role in ("user", "assistant")]
    yield {"messages": turns * 500 + turns[:1], **tokens, "add_generation_prompt": True}


def reference(template, variables):
    rest = {key: value for key, value in variables.items() if key != "messages"}
    try:
        return render_jinja_template([variables["messages"]], chat_template=template, **rest)[0][0]
    except Exception:  # noqa: BLE001
        return None


def main():
    program, folder = sys.argv[1:]
    cases = list(jobs())
    equal = different = lenient = templates = 0
    for path in sorted(Path(folder).glob("*.jinja")):
        template = path.read_text()
        lines = "".join(json.dumps({"template": template, "variables": v}) + "\n" for v in cases)
        output = subprocess.run([program], input=lines.encode(), capture_output=True, check=True)
        rendered = 0
        for number, (case, line) in enumerate(zip(cases, output.stdout.splitlines(), strict=True)):
            ours, expected = json.loads(line), reference(template, case)
            rendered += expected is not None
            if expected is None:
                lenient += "prompt" in ours
            elif ours.get("prompt") == expected:
                equal += 1
            else:
                different += 1
                print(f"{path.name}, case {number}: {ours.get('error', 'the prompts differ')}")
        templates += rendered > 0
        if not rendered:
            print(f"{path.name}: transformers renders no case")
    print(f"{templates} templates: {equal} prompts equal, {different} different")
    print(f"{lenient} prompts are rendered although transformers refuses them")
    sys.exit(1 if different or not equal else 0)


if __name__ == "__main__":
    main()
