"""Record what transformers and llama.cpp make of a tiny model of each family.

    python scripts/record_families.py LLAMA_CPP_SOURCE LIBLLAMA testdata/families [CASE...]

transformers builds each model with random weights and runs it in float32. llama.cpp's converter writes it as
CASE.gguf, in F16, and llama.cpp runs that file. No code of Lockstep's has a part. CASE.json holds the context length,
the tokens, some positions, and from each reference the logits that follow those positions.
"""

import argparse
import json
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llama_peer
import torch
import transformers
from family_cases import CASES, CONTEXT, VOCABULARY, WINDOW, Case
from safetensors.torch import save_file
from torch.overrides import TorchFunctionMode

LENGTH = 150
POSITIONS = [0, 1, 3, 17, WINDOW - 1, WINDOW, 63, 64, 90, 127, 128, LENGTH - 1]
AGREEMENT = 2e-5  # the most that the references may differ by, as a mean KL divergence
MARGIN = 0.05  # between the router's logits for the last expert that it takes and the first that it leaves


def spread(name: str, shape: torch.Size, model_type: str) -> tuple[float, float]:
    """Return the mean and deviation of a random tensor: attention scores, routing and logits all spread by about 2."""
    gemma = model_type.startswith("gemma")
    if name.endswith("A_log"):
        return -2.0, 1.0  # heads that forget within a few tokens, and heads that remember dozens
    if name.endswith("sinks"):
        return 3.0, 2.0  # so that a sink takes a good part of a long row's softmax
    if name.endswith("gate_up_proj_bias"):
        return 0.0, 5.0  # so that gpt-oss's clamps cut some of the values, on either side
    if name.endswith("bias"):
        return 0.0, 0.3
    if len(shape) == 1:
        gain = 1.0
        if name.endswith(("q_norm.weight", "k_norm.weight")):
            gain = 0.65 if model_type == "gemma4_text" else 1.4  # Gemma 4 does not scale its scores
        elif gemma and name == "model.norm.weight":
            gain = 2.0
        elif gemma and ".post_" in name:
            gain = 0.6
        adds_one = model_type.startswith(("gemma3", "qwen3_5", "qwen3_next")) and "linear_attn.norm" not in name
        adds_one |= model_type == "muse_glimmer" and name.endswith("layernorm.weight")
        return gain - adds_one, gain / 4
    inputs = shape[0] if model_type == "gpt2" and ".h." in name else shape[-1]
    gain = 1.0
    if model_type == "gpt_oss" and ".experts." in name:
        inputs, gain = shape[1], 0.1 if "down_proj" in name else 2.0
    elif any(part in name for part in ("lm_head", "embed_tokens", "wte", "wpe")):
        gain = 1.25 if gemma else 2.5
    elif any(part in name for part in ("q_proj", "k_proj", "qkv_proj", "c_attn", ".gate.", "router")):
        gain = 1.4
    return 0.0, gain / inputs**0.5


def draw(name: str, shape: torch.Size, model_type: str) -> torch.Tensor:
    """Return random values that F16 holds exactly."""
    return torch.normal(*spread(name, shape, model_type), shape).half().float()


def build(case: Case) -> Any:
    sees = "vision_config" in case.settings
    auto: Any = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    config = transformers.AutoConfig.for_model(case.model_type, **case.settings)
    model = auto.from_config(config, dtype=torch.float32, attn_implementation="eager").eval()
    for key, tensor in model.state_dict().items():
        tensor.copy_(draw(key, tensor.shape, case.model_type))
    return model


def build_named(name: str) -> Any:
    """Return the same model each time."""
    torch.manual_seed(zlib.crc32(name.encode()))
    return build(CASES[name])


def prediction_block(model: Any) -> dict[str, torch.Tensor]:
    """Return the tensors of Qwen's block for multi-token prediction, which transformers does not build."""
    width = model.config.hidden_size
    shapes = {"layers.0." + name: t.shape for name, t in model.model.layers[-1].state_dict().items()}
    shapes |= {
        name + ".weight": torch.Size([width]) for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")
    }
    shapes["fc.weight"] = torch.Size([width, 2 * width])
    return {"mtp." + name: draw(name, shape, model.config.model_type) for name, shape in shapes.items()}


class CloseCalls(TorchFunctionMode):
    """Collects the positions where rounding could change a router's choice."""

    def __init__(self) -> None:
        super().__init__()
        self.positions: set[int] = set()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch.topk:
            taken = result.indices.shape[-1]
            scores = args[0].reshape(LENGTH, -1)  # gpt-oss ranks logits, and the others probabilities
            ranked = (scores if scores.min() < 0 else scores.log()).sort(descending=True).values
            self.positions.update((ranked[:, taken - 1] - ranked[:, taken] < MARGIN).nonzero().flatten().tolist())
        return result


def evaluate(model: Any) -> tuple[list[int], torch.Tensor]:
    """Return random tokens on which no router has a close call, and their logits."""
    tokens = torch.randint(3, VOCABULARY, (1, LENGTH))
    while True:
        with CloseCalls() as close:
            logits = model(tokens, use_cache=False).logits[0]
        if not close.positions:
            return tokens[0].tolist(), logits
        tokens[0, min(close.positions)] = torch.randint(3, VOCABULARY, ())


def set_vocab(converter: Any, size: int) -> None:
    """Stand in for the converter's step, with a SentencePiece vocabulary of little more than the bytes."""
    unknown, control, byte, normal = 2, 3, 6, 1
    tokens = [("<unk>", unknown), ("<s>", control), ("</s>", control), *((f"<0x{b:02X}>", byte) for b in range(256))]
    tokens += [(piece, normal) for piece in "▁abcdefghijklmnopqrstuvwxyz."]
    tokens += [("<|endoftext|>", control)]  # llama.cpp expects it of Phi-3
    tokens += [(f"▁{i}", normal) for i in range(len(tokens), size)]
    writer = converter.gguf_writer
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_scores([0.0] * size)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)


def convert(model: Any, case: Case, source: Path, out: Path) -> None:
    size = model.config.get_text_config().vocab_size
    state = model.state_dict() | (prediction_block(model) if "mtp_num_hidden_layers" in case.settings else {})
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "model"
        model.save_pretrained(folder, state_dict=state)
        if case.model_type == "qwen3_vl_moe":  # the converter expects its experts transposed, as Qwen publishes them
            stored = {key: (t.mT if ".experts." in key else t).contiguous() for key, t in state.items()}
            save_file(stored, folder / "model.safetensors")
        # The converter for Gemma counts the tokens here.
        (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": [0] * size}, "added_tokens": []}))
        llama_peer.converter(source, folder, out, set_vocab=lambda c: set_vocab(c, size), **case.converter).write()


def divergence(p: torch.Tensor, q: torch.Tensor) -> float:
    """Return the mean KL divergence between rows of logits."""
    p, q = p.double().log_softmax(-1), q.double().log_softmax(-1)
    return float((p.exp() * (p - q)).sum(-1).mean())


def scored(logits: torch.Tensor) -> list[list[float]]:
    return [[round(x, 5) for x in row] for row in logits[POSITIONS].tolist()]


def record(name: str, source: Path, library: llama_peer.Library, out: Path) -> bool:
    """Write a case's two files, and say whether the references agree or differ as the case expects."""
    case, path = CASES[name], out / f"{name}.gguf"
    model = build_named(name)
    tokens, logits = evaluate(model)
    convert(model, case, source, path)
    peer = torch.from_numpy(library.logits(path, CONTEXT, tokens))

    result: dict[str, Any] = {"context": CONTEXT, "tokens": tokens, "positions": POSITIONS}
    result["transformers"] = scored(logits)
    result |= {"note": case.llama_cpp_fault} if case.llama_cpp_fault else {"llama_cpp": scored(peer)}
    path.with_suffix(".json").write_text(json.dumps(result, separators=(",", ":")) + "\n")

    kl, uniform = divergence(logits, peer), divergence(logits, torch.zeros_like(logits))
    print(f"{name:15} KL to llama.cpp {kl:.1e}, to uniform {uniform:.1f}  {case.llama_cpp_fault}", flush=True)
    return kl > AGREEMENT if case.llama_cpp_fault else kl <= AGREEMENT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("source", "library", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    args = parser.parse_args()

    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    args.out.mkdir(parents=True, exist_ok=True)
    library = llama_peer.Library(args.library)
    if failed := [name for name in args.cases if not record(name, args.source, library, args.out)]:
        sys.exit(f"The references do not compare as expected for {', '.join(failed)}.")


if __name__ == "__main__":
    main()
