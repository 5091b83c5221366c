"""The tiny models of record_families.py, as settings for transformers.

Numbers differ from each family's defaults wherever a GGUF can say so, so that a reader which assumes one is caught.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

VOCABULARY = 288
CONTEXT = 256  # llama.cpp rounds a context up to a multiple of this
WINDOW = 40

COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": CONTEXT,
    "rms_norm_eps": 0.03125,
    "tie_word_embeddings": False,
    "pad_token_id": None,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


@dataclass(frozen=True)
class Case:
    model_type: str
    settings: dict[str, Any]
    converter: dict[str, Any] = field(default_factory=dict)  # attributes of llama.cpp's converter to replace
    llama_cpp_fault: str = ""  # why llama.cpp is no reference for this case


def rope(kind: str = "default", base: float = 5000.0, **more: Any) -> dict[str, Any]:
    return {"rope_type": kind, "rope_theta": base, **more}


def plain(**settings: Any) -> dict[str, Any]:
    return {**COMMON, "rope_parameters": rope(), **settings}


def layer_types(pattern: str) -> list[str]:
    return [{"s": "sliding", "f": "full", "l": "linear"}[letter] + "_attention" for letter in pattern]


def long_rope(original: int) -> dict[str, Any]:
    """Phi-3 with heads of 32, of which 24 turn."""
    return plain(
        num_attention_heads=2,
        num_key_value_heads=1,
        max_position_embeddings=8 * original,
        original_max_position_embeddings=original,
        rope_parameters=rope(
            "longrope",
            partial_rotary_factor=0.75,
            short_factor=[1 + i / 8 for i in range(12)],
            long_factor=[1.25 + i * 0.75 for i in range(12)],
        ),
    )


def gemma4(pattern: str, **settings: Any) -> dict[str, Any]:
    full = {"head_dim": 32, "num_key_value_heads": 1}
    return plain(
        num_hidden_layers=len(pattern),
        layer_types=layer_types(pattern),
        head_dim=16,
        per_layer_config={i: full for i, letter in enumerate(pattern) if letter == "f"},
        sliding_window=WINDOW,
        rope_parameters={
            "sliding_attention": rope(base=700.0),
            "full_attention": rope("proportional", 20000.0, partial_rotary_factor=0.25),
        },
        final_logit_softcapping=6.0,
        tie_word_embeddings=True,
        **settings,
    )


def qwen35(pattern: str, **settings: Any) -> dict[str, Any]:
    return plain(
        num_hidden_layers=len(pattern),
        layer_types=layer_types(pattern),
        full_attention_interval=pattern.index("f") + 1,
        head_dim=32,
        rope_parameters=rope(base=300.0, partial_rotary_factor=0.25, mrope_section=[2, 1, 1], mrope_interleaved=True),
        linear_num_key_heads=2,
        linear_num_value_heads=4,
        linear_key_head_dim=16,
        linear_value_head_dim=16,
        rms_norm_eps=1e-6,  # transformers fixes this value in DeltaNet's L2 norm, where llama.cpp takes the model's
        **settings,
    )


def qwen3next(key_heads: int, value_heads: int, **settings: Any) -> dict[str, Any]:
    return qwen35("lf", shared_expert_intermediate_size=32, **{**EXPERTS, "num_experts": 4}, **settings) | {
        "rope_parameters": rope(base=300.0, partial_rotary_factor=0.25),
        "linear_num_key_heads": key_heads,
        "linear_num_value_heads": value_heads,
    }


def keep_qkvz(converter: Any, data: Any, name: str, block: int | None) -> Iterator[tuple[str, Any]]:
    """Write DeltaNet's input matrix as it is in the checkpoint, as the converter did for Qwen3-Next's first files."""
    if "in_proj_qkvz" in name:
        yield f"blk.{block}.ssm_in.weight", data
    else:
        yield from converter.__class__.__base__.modify_tensors(converter, data, name, block)


def muse_glimmer(pattern: str) -> dict[str, Any]:
    """Its image encoder is as small as can be, and the converter leaves it out."""
    text = plain(
        num_hidden_layers=len(pattern),
        layer_types=layer_types(pattern),
        layer_rope_theta=[rope()["rope_theta"] if letter == "s" else 0 for letter in pattern],
        intermediate_size=32,
        head_dim=32,
        sliding_window=WINDOW,
        qk_scale_factor=1.75,
        output_multiplier=0.75,
        final_logit_softcapping=6.0,
    )
    vision = {"num_hidden_layers": 1, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    return {"text_config": text, "vision_config": vision, "out_hidden_size": 64, "projector_hidden_size": 16}


def gpt_oss(truncate: bool) -> dict[str, Any]:
    return plain(
        layer_types=layer_types("sf"),
        head_dim=32,
        intermediate_size=32,
        num_local_experts=5,
        num_experts_per_tok=2,
        sliding_window=WINDOW,
        max_position_embeddings=2048,
        rope_parameters=rope("yarn", 500.0, factor=4.0, original_max_position_embeddings=512, truncate=truncate),
    )


def qwen3vl(**settings: Any) -> dict[str, Any]:
    """Its image encoder is as small as can be, and the converter leaves it out."""
    mrope = rope(mrope_section=[6, 5, 5], mrope_interleaved=True)
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 1, "out_hidden_size": 64}
    return {
        "text_config": plain(head_dim=32, rope_parameters=mrope, **settings),
        "vision_config": {**vision, "deepstack_visual_indexes": [0]},
    }


# The converter now stacks the DeltaNet matrices that share an input. Files made before that keep them apart.
APART = {"no_mtp": True, "_SHARED_INPUT_MERGES": ()}
EXPERTS = {"moe_intermediate_size": 32, "num_experts": 8, "num_experts_per_tok": 3}

CASES = {
    "mistral": Case("mistral", plain(head_dim=32, sliding_window=None)),
    "llama-linear": Case("llama", plain(rope_parameters=rope("linear", factor=4.0))),
    "qwen2": Case("qwen2", plain(tie_word_embeddings=True)),
    "qwen2-yarn": Case("qwen2", plain(rope_parameters=rope("yarn", factor=4.0, original_max_position_embeddings=64))),
    "qwen3": Case("qwen3", plain(head_dim=32)),
    # An original context so long that YaRN's ramp starts after the first pair, as in real models.
    "qwen3-yarn": Case(
        "qwen3",
        plain(
            head_dim=32,
            max_position_embeddings=2048,
            rope_parameters=rope("yarn", 500.0, factor=4.0, original_max_position_embeddings=512),
        ),
    ),
    # Six layers, since a file does not say that every sixth is global.
    "gemma3": Case(
        "gemma3_text",
        plain(
            num_hidden_layers=6,
            intermediate_size=32,
            num_attention_heads=2,
            num_key_value_heads=1,
            head_dim=48,
            query_pre_attn_scalar=48,
            sliding_window=WINDOW,
            rope_parameters={
                "sliding_attention": rope(base=700.0),
                "full_attention": rope("linear", 20000.0, factor=4.0),
            },
            final_logit_softcapping=6.0,
            tie_word_embeddings=True,
        ),
    ),
    # The original context ends early, so that queries are scaled by three different factors.
    "mistral3": Case(
        "ministral3",
        plain(
            head_dim=32,
            sliding_window=None,
            rope_parameters=rope(
                "yarn",
                factor=4.0,
                original_max_position_embeddings=64,
                beta_fast=4.0,
                beta_slow=0.5,
                mscale=1.0,
                mscale_all_dim=0.5,
                llama_4_scaling_beta=0.4,
            ),
        ),
    ),
    # Four layers, since llama.cpp takes every fourth to have no RoPE.
    "smollm3": Case("smollm3", plain(num_hidden_layers=4, intermediate_size=32, tie_word_embeddings=True)),
    "phi3": Case("phi3", long_rope(64)),
    "phi3-short": Case("phi3", long_rope(CONTEXT)),
    "phi3-window": Case(
        "phi3",
        plain(sliding_window=WINDOW, original_max_position_embeddings=CONTEXT),
        llama_cpp_fault="llama.cpp turns off Phi-3's sliding window.",
    ),
    "gpt2": Case(
        "gpt2",
        {
            **{key: COMMON[key] for key in ("vocab_size", "bos_token_id", "eos_token_id")},
            "n_embd": 64,
            "n_layer": 2,
            "n_head": 4,
            "n_positions": CONTEXT,
            "n_ctx": CONTEXT,
            "layer_norm_epsilon": COMMON["rms_norm_eps"],
        },
    ),
    "qwen3moe": Case("qwen3_moe", plain(head_dim=32, norm_topk_prob=True, **EXPERTS)),
    "qwen3vl": Case("qwen3_vl", qwen3vl(num_hidden_layers=1)),
    "qwen3vlmoe": Case("qwen3_vl_moe", qwen3vl(num_hidden_layers=1, **{**EXPERTS, "num_experts": 4})),
    "mixtral": Case("mixtral", plain(intermediate_size=64, num_local_experts=4, num_experts_per_tok=2)),
    "gemma4": Case(
        "gemma4_text",
        gemma4(
            "ssfsf",
            intermediate_size=32,
            num_kv_shared_layers=2,
            use_double_wide_mlp=True,
            hidden_size_per_layer_input=32,
            vocab_size_per_layer_input=VOCABULARY,
        ),
    ),
    "gemma4-moe": Case(
        "gemma4_text",
        gemma4(
            "sf",
            attention_k_eq_v=True,
            hidden_size_per_layer_input=0,
            enable_moe_block=True,
            moe_intermediate_size=32,
            num_experts=8,
            top_k_experts=3,
        ),
    ),
    "qwen35": Case("qwen3_5_text", qwen35("lllf", intermediate_size=64), APART),
    # With the stacked matrices, and a last block for multi-token prediction that plain decoding leaves out.
    "qwen35-stacked": Case("qwen3_5_text", qwen35("lf", intermediate_size=64, mtp_num_hidden_layers=1)),
    "qwen35moe": Case(
        "qwen3_5_moe_text",
        qwen35("lf", shared_expert_intermediate_size=64, **{**EXPERTS, "num_experts": 6}),
        APART,
    ),
    "qwen3next": Case("qwen3_next", qwen3next(2, 6, mtp_num_hidden_layers=1)),
    "qwen3next-qkvz": Case("qwen3_next", qwen3next(3, 6), {"no_mtp": True, "modify_tensors": keep_qkvz}),
    "muse-glimmer": Case("muse_glimmer", muse_glimmer("sfs")),
    "gpt-oss": Case("gpt_oss", gpt_oss(truncate=True)),
    # As OpenAI's models have it.
    "gpt-oss-smooth": Case(
        "gpt_oss", gpt_oss(truncate=False), llama_cpp_fault="llama.cpp always rounds the ends of YaRN's ramp."
    ),
}
