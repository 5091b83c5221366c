"""Record what transformers makes of published chat templates.

python scripts/record_templates.py $LOCKSTEP_LLAMA_MODELS/templates > $LOCKSTEP_TEMPLATES
"""

import json
import sys
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import Any

from transformers.utils.chat_template_utils import render_jinja_template

NOW = datetime(2026, 1, 2, tzinfo=UTC)  # some templates write the date
NAMES = [
    "HuggingFaceTB-SmolLM3-3B",
    "Qwen-QwQ-32B",
    "Qwen-Qwen2.5-7B-Instruct",
    "Qwen-Qwen3-0.6B",
    "Qwen3-Coder",
    "Qwen3.5-4B",
    "google-gemma-4-31B-it",
    "meta-llama-Llama-3.1-8B-Instruct",
    "microsoft-Phi-3.5-mini-instruct",
    "mistralai-Ministral-3-14B-Reasoning-2512",
    "mistralai-Mistral-Nemo-Instruct-2407",
]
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
        variables["strftime_now"] = NOW.strftime
        if think is not None:
            variables["enable_thinking"] = think
        rendered: Any = render_jinja_template([messages], chat_template=source, add_generation_prompt=True, **variables)
        cases.append({"messages": messages, "tools": tools, "think": think, "text": rendered[0][0]})
    return {"name": path.stem, "source": source, "cases": cases}


if __name__ == "__main__":
    json.dump([record(Path(sys.argv[1], f"{name}.jinja")) for name in NAMES], sys.stdout)
