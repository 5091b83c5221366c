"""Record what transformers makes of published chat templates, for the folder of public test files.

python scripts/record_templates.py TEMPLATE.jinja... > $LOCKSTEP_TEST_DATA/templates.json
"""

import json
import sys
from itertools import product
from pathlib import Path
from typing import Any

from transformers.utils.chat_template_utils import render_jinja_template

CONVERSATIONS = [
    [("user", " Hello\n")],
    [("system", "Be brief."), ("user", "2+2?"), ("assistant", "4"), ("user", "And 3+3?")],
    [("user", "a"), ("assistant", "<think>\nhm\n</think>\n\n<|channel>thought\nhm<channel|>b"), ("user", "c")],
]
PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string", "description": "Where"}},
    "required": ["city"],
}
TOOL = {
    "type": "function",
    "function": {"name": "weather", "description": "Tells the weather", "parameters": PARAMETERS},
}


def record(path: Path) -> dict[str, Any]:
    source, cases = path.read_text(), []
    for turns, think, tools in product(CONVERSATIONS, (None, True, False), (None, [TOOL])):
        messages: Any = [{"role": role, "content": content} for role, content in turns]
        variables: dict[str, Any] = {"bos_token": "<s>", "eos_token": "</s>", "tools": tools}
        if think is not None:
            variables["enable_thinking"] = think
        rendered: Any = render_jinja_template([messages], chat_template=source, add_generation_prompt=True, **variables)
        cases.append({"messages": messages, "tools": tools, "think": think, "text": rendered[0][0]})
    return {"name": path.stem, "source": source, "cases": cases}


if __name__ == "__main__":
    json.dump([record(Path(name)) for name in sys.argv[1:]], sys.stdout)
