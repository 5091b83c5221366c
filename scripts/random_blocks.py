"""Write quantized models of random_families.py's shapes in seconds, for benchmarks.

    python scripts/random_blocks.py LLAMA_CPP_SOURCE LLAMA_QUANTIZE FOLDER NAME...

llama.cpp's converter lays out a model whose matrices are zeros that take no room. llama-quantize gives them the types of
Q4_K_M, or for gpt-oss those of its published files. Then each quantized matrix is filled with random blocks.
"""

import importlib
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import llama_peer
import numpy as np
import torch
import transformers
from family_cases import Case
from random_families import MODELS
from record_families import draw, set_vocab

# Where each type's block has its F16 scales, and how large they are. The second centres the values on zero.
SCALES = {"Q8_0": {0: 1.0}, "Q5_0": {0: 1.0}, "Q4_K": {0: 1.0, 2: 7.5}, "Q5_K": {0: 1.0, 2: 15.5}, "Q6_K": {208: 1.0}}


def shapes(case: Case, folder: Path) -> dict[str, torch.Size]:
    """Write a model's configuration, and return the shapes of its tensors as they are published."""
    sees = "vision_config" in case.settings
    auto: Any = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    with torch.device("meta"):
        model = auto.from_config(transformers.AutoConfig.for_model(case.model_type, **case.settings))
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    size = model.config.get_text_config().vocab_size
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": [0] * size}, "added_tokens": []}))
    tied, found = model.config.get_text_config().tie_word_embeddings, {}
    for name, tensor in model.state_dict().items():
        if not (tied and name == "lm_head.weight"):
            found[name] = tensor.mT.shape if case.model_type == "qwen3_vl_moe" and ".experts." in name else tensor.shape
    return found


def write_hollow(case: Case, source: Path, folder: Path, out: Path) -> None:
    """Write an F16 file that has holes for its matrices. Only the F32 tensors are ever computed."""
    stored, settings = shapes(case, folder), case.settings.get("text_config", case.settings)

    def lazily(name: str) -> Any:
        lazy = importlib.import_module("conversion.base").LazyTorchTensor
        meta = lazy.meta_with_dtype_and_shape(torch.float32, stored[name])
        return lazy(meta=meta, args=(name,), func=lambda name: draw(name, stored[name], case.model_type))

    def index_tensors(converter: Any, **_: Any) -> dict[str, Any]:
        type(converter)._original_block_count = settings["num_hidden_layers"]  # as Qwen's own method notes
        return dict(filter(None, (converter.filter_tensors((name, partial(lazily, name))) for name in stored)))

    size = settings["vocab_size"]
    changes = {"no_mtp": True, "index_tensors": index_tensors, "set_vocab": lambda c: set_vocab(c, size)}
    converter = llama_peer.converter(source, folder, out, **case.converter | changes)
    converter.prepare_tensors()
    converter.prepare_metadata(vocab_only=False)
    writer = converter.gguf_writer
    writer.write_header_to_file(out)
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    with writer.fout[0] as file:
        for info in writer.tensors[0].values():
            writer.write_padding(file, file.tell())
            if info.dtype == llama_peer.GGML_F32:
                info.tensor.tofile(file)
            else:
                file.seek(info.nbytes, 1)
        file.truncate()


def fill(path: Path) -> None:
    """Give each quantized matrix random blocks, whose products with a normalized row have a deviation near 1."""
    gguf, random = importlib.import_module("gguf"), np.random.default_rng(0)
    for tensor in gguf.GGUFReader(path, "r+").tensors:
        kind = tensor.tensor_type
        if kind.name == "F32":
            continue
        blocks = tensor.data.reshape(-1, gguf.GGML_QUANT_SIZES[kind][1])
        blocks[:] = random.integers(0, 2**64, blocks.size // 8, np.uint64).view(np.uint8).reshape(blocks.shape)
        scale = 1.0
        for part in blocks[:64], blocks:  # the first few show what the scale must be
            if kind.name == "MXFP4":
                part[:, 0] = 127 + round(np.log2(scale))
            else:
                for at, ratio in SCALES[kind.name].items():
                    part[:, at : at + 2] = np.array([scale * ratio], np.float16).view(np.uint8)
            scale /= gguf.quants.dequantize(blocks[:64], kind).std() * int(tensor.shape[0]) ** 0.5


def main(source: Path, quantize: str, out: Path, names: list[str]) -> None:
    for name in names:
        case, path = MODELS[name], out / f"{name}.gguf"
        with tempfile.TemporaryDirectory(dir=out) as scratch:
            hollow = Path(scratch) / path.name
            write_hollow(case, source, Path(scratch), hollow)
            mix = "MXFP4_MOE" if case.model_type == "gpt_oss" else "Q4_K_M"
            subprocess.run([quantize, hollow, path, mix, "1"], check=True)
        fill(path)


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), sys.argv[4:])
