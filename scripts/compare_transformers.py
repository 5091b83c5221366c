"""Measure the KL divergence of Lockstep's logits from those of transformers in float32.

    python scripts/compare_transformers.py ./generate MODEL.gguf HF_FOLDER [--limit 1e-4]

Lockstep samples an answer to each prompt at temperature 1, and transformers then reads the same tokens.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM

PROMPTS = [
    "What is the capital of France?",
    "Write a story about a lighthouse keeper.",
    "Write a Python function that merges two sorted lists.",
    "Explain, step by step, why the sky is blue.",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("generate", "gguf", "folder"):
        parser.add_argument(name)
    parser.add_argument("--tokens", default="256", help="to generate for each prompt")
    parser.add_argument("--limit", type=float, default=1e-4, help="fail if the mean is not below this")
    args = parser.parse_args()

    reference: Any = AutoModelForCausalLM.from_pretrained(args.folder, dtype=torch.float32)
    divergences = []
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch) / "logits"
        for prompt in PROMPTS:
            flags = ["-t", "1", "-p", "1", "-s", "1", "-n", args.tokens, "--ignore-eos", "--json"]
            command = [args.generate, "-m", args.gguf, *flags, "--save-logits", str(saved), prompt]
            record = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            count = len(record["tokens"])
            ours = torch.tensor(np.fromfile(saved, "<f4").reshape(count, -1))
            with torch.no_grad():
                theirs = reference(torch.tensor([record["prompt_tokens"] + record["tokens"][:-1]])).logits[0, -count:]
            p, q = theirs.double().log_softmax(-1), ours.double().log_softmax(-1)
            divergences.append((p.exp() * (p - q)).sum(-1))

    kl = torch.cat(divergences)
    print(f"KL divergence over {len(kl)} tokens: mean {kl.mean():.2e}, greatest {kl.max():.2e}")
    sys.exit(0 if kl.mean() < args.limit else 1)


if __name__ == "__main__":
    main()
