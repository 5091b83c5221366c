"""Write a model of each family at a real model's widths, with random weights, for benchmarks.

    python scripts/random_families.py LLAMA_CPP_SOURCE FOLDER [NAME...]

The files are F16, for llama-quantize. Models that would be large keep only a few layers, and a small vocabulary.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from family_cases import CASES, Case, layer_types, rope
from record_families import build, convert

SIZES = ("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "head_dim")
FEW_TOKENS = 32768


def sized(case: str, sizes: tuple[int, ...], layers: int | str, vocabulary: int = FEW_TOKENS, **more: Any) -> Case:
    whole = CASES[case].settings
    settings = {**whole.get("text_config", whole), **dict(zip(SIZES, sizes, strict=False)), "vocab_size": vocabulary}
    settings |= {"max_position_embeddings": 4096, "num_hidden_layers": layers, **more}
    if isinstance(layers, str):
        settings |= {"num_hidden_layers": len(layers), "layer_types": layer_types(layers)}
    if "per_layer_config" in settings and isinstance(layers, str):
        full = {"head_dim": 512, "num_key_value_heads": max(1, sizes[3] // 4)}
        settings |= {"per_layer_config": {i: full for i, letter in enumerate(layers) if letter == "f"}}
    if "layer_rope_theta" in settings and isinstance(layers, str):
        settings["layer_rope_theta"] = [settings["layer_rope_theta"][0] if letter == "s" else 0 for letter in layers]
    if "text_config" in whole:
        settings = whole | {"text_config": settings}
    return replace(CASES[case], settings=settings)


def delta_net(value_heads: int) -> dict[str, Any]:
    heads = {"linear_num_key_heads": 16, "linear_num_value_heads": value_heads}
    return heads | {"linear_key_head_dim": 128, "linear_value_head_dim": 128}


def experts(count: int, hidden: int, used: int = 8) -> dict[str, Any]:
    return {"num_experts": count, "moe_intermediate_size": hidden, "num_experts_per_tok": used}


TIED: dict[str, Any] = {"tie_word_embeddings": True}
MROPE: dict[str, Any] = {"rope_parameters": rope(mrope_section=[24, 20, 20], mrope_interleaved=True)}
GEMMA: dict[str, Any] = {"sliding_window": 512}
MODELS = {
    "llama-1b": sized("mistral", (2048, 8192, 32, 8, 64), 4),
    "qwen2-0.5b": sized("qwen2", (896, 4864, 14, 2), 24, 151936),
    "qwen3-0.6b": sized("qwen3", (1024, 3072, 16, 8, 128), 28, 151936, **TIED),
    "gemma3-1b": sized("gemma3", (1152, 6912, 4, 1, 256), 26, 262144, query_pre_attn_scalar=256, **GEMMA),
    "qwen35-0.8b": sized("qwen35", (1024, 3584, 8, 2, 256), "lllf" * 6, 248320, **delta_net(16), **TIED),
    "phi3-mini": sized(
        "phi3-window", (3072, 8192, 32, 32), 6, sliding_window=2047, original_max_position_embeddings=4096
    ),
    "gemma4-e2b": sized(
        "gemma4",
        (1536, 6144, 8, 1, 256),
        "ssssf" * 3,
        num_kv_shared_layers=5,
        hidden_size_per_layer_input=256,
        vocab_size_per_layer_input=FEW_TOKENS,
        **GEMMA,
    ),
    "mixtral": sized("mixtral", (4096, 14336 // 2, 32, 8), 2, num_local_experts=8),
    "qwen3moe-30b": sized("qwen3moe", (2048, 6144, 32, 4, 128), 2, **experts(128, 768)),
    "gemma4-26b": sized(
        "gemma4-moe",
        (2816, 2112, 16, 8, 256),
        "sf",
        num_experts=128,
        moe_intermediate_size=704,
        top_k_experts=8,
        **GEMMA,
    ),
    "qwen35moe-35b": sized(
        "qwen35moe",
        (2048, 512, 16, 2, 256),
        "lf",
        shared_expert_intermediate_size=512,
        **delta_net(32),
        **experts(256, 512),
    ),
    "ministral-3b": sized("mistral3", (3072, 9216, 32, 8, 128), 8, **TIED),
    "smollm3-3b": sized("smollm3", (2048, 11008, 16, 4), 12),
    "qwen3vl-2b": sized("qwen3vl", (2048, 6144, 16, 8, 128), 14, **MROPE, **TIED),
    "qwen3vlmoe-30b": sized("qwen3vlmoe", (2048, 6144, 32, 4, 128), 4, **MROPE, **experts(128, 768)),
    "qwen3next-80b": sized(
        "qwen3next",
        (2048, 5120, 16, 2, 256),
        "lllf",
        full_attention_interval=4,
        shared_expert_intermediate_size=512,
        **delta_net(32),
        **experts(512, 512, 10),
    ),
    "muse-glimmer-30b": sized("muse-glimmer", (6656, 19968, 32, 2, 128), "sf", sliding_window=2048),
    "gpt-oss-20b": sized(
        "gpt-oss", (2880, 2880, 64, 8, 64), "sfsf", num_local_experts=32, num_experts_per_tok=4, sliding_window=128
    ),
    # For measuring memory, since what a run needs besides the weights does not shrink with the layers.
    "ministral-3b-whole": sized("mistral3", (3072, 9216, 32, 8, 128), 26, 131072, **TIED),
    "smollm3-3b-whole": sized("smollm3", (2048, 11008, 16, 4), 36, 128256),
    "qwen3vl-2b-whole": sized("qwen3vl", (2048, 6144, 16, 8, 128), 28, 151936, **MROPE, **TIED),
    "muse-glimmer-30b-deep": sized("muse-glimmer", (6656, 19968, 32, 2, 128), "sssf" * 2, sliding_window=2048),
}

if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    torch.set_grad_enabled(False)
    for name in sys.argv[3:] or MODELS:
        convert(build(MODELS[name]), MODELS[name], Path(sys.argv[1]), Path(sys.argv[2]) / f"{name}.gguf")
