"""Check that Lockstep decodes what llama-quantize writes to the same bits as the gguf package does.

    python scripts/compare_types.py LLAMA_QUANTIZE MODEL-F16.gguf [tensor/testdata/quantized.json]   # from the repository's root
    python scripts/compare_types.py QUANTIZED.gguf

The first form makes an importance matrix with the llama-imatrix beside LLAMA_QUANTIZE, and gives each layer's ffn_down another
type, so the model needs as many layers as there are types. It can record a few blocks of each. The second checks a file as it is.
"""

import base64
import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from record_formats import SUPPORTED

RECORDED_WEIGHTS = 1024


def digest(data: bytes, kind: gguf.GGMLQuantizationType) -> str:
    return hashlib.sha256(gguf.dequantize(np.frombuffer(data, np.uint8), kind).astype("<f4").tobytes()).hexdigest()


def compare(path: Path) -> dict[str, gguf.ReaderTensor]:
    """Check every tensor, and return one of each type."""
    ours = subprocess.check_output(["go", "run", "./internal/cmd/digest", path], text=True).splitlines()
    tensors = gguf.GGUFReader(path).tensors
    for t, line in zip(tensors, ours, strict=True):
        if line != f"{digest(t.data.tobytes(), t.tensor_type)} {t.name}":
            sys.exit(f"{t.name}, which is {t.tensor_type.name}, differs")
    by_type = {t.tensor_type.name: t for t in tensors}
    print(f"{len(tensors)} tensors of {len(by_type)} types are the same: {' '.join(sorted(by_type))}")
    return by_type


def record(tensors: list[gguf.ReaderTensor], path: Path) -> None:
    rows = []
    for t in tensors:
        weights, size = gguf.GGML_QUANT_SIZES[t.tensor_type]
        if weights > 1:
            data = t.data.tobytes()[: RECORDED_WEIGHTS // weights * size]
            encoded = base64.b64encode(data).decode()
            rows.append({"type": int(t.tensor_type), "bytes": encoded, "sha256": digest(data, t.tensor_type)})
    path.write_text(json.dumps(rows).replace("}, ", "},\n") + "\n")


def main(quantize: str, model: str, recording: str | None = None) -> None:
    types = SUPPORTED.split()
    flags = " ".join(f"--tensor-type blk\\.{i}\\.ffn_down={name.lower()}" for i, name in enumerate(types)).split()
    with tempfile.TemporaryDirectory() as scratch:
        path, importance = Path(scratch) / "mixed.gguf", Path(scratch) / "imatrix.gguf"
        text = ["-f", "docs/determinism.md", "-c", "128", "--chunks", "1", "--no-ppl"]
        imatrix = Path(quantize).with_name("llama-imatrix")
        subprocess.run([imatrix, "-m", model, "-o", importance, *text], check=True, capture_output=True)
        subprocess.run(
            [quantize, "--imatrix", importance, *flags, model, path, "q8_0"], check=True, capture_output=True
        )
        by_type = compare(path)
        if missing := set(types) - set(by_type):
            sys.exit(f"llama-quantize wrote no {', '.join(missing)}")
        if recording:
            record([by_type[name] for name in types], Path(recording))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        compare(Path(sys.argv[1]))
    else:
        main(*sys.argv[1:])
