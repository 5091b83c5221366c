"""Record what the gguf package makes of quantized blocks and of a small file.

python scripts/record_formats.py   # from the repository's root
"""

import base64
import json
from pathlib import Path

import gguf
import numpy as np
import numpy.typing as npt
from gguf import GGMLQuantizationType as Type

SUPPORTED = "F32 F16 BF16 Q8_0 Q4_0 Q5_0 Q4_K Q6_K Q4_1 Q5_1 Q5_K Q3_K Q2_K IQ4_NL IQ4_XS MXFP4"
SUPPORTED += " IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_S IQ1_M"


def text(array: npt.NDArray[np.generic]) -> str:
    return base64.b64encode(array.tobytes()).decode()


def record_blocks(path: Path) -> None:
    rng = np.random.default_rng(0)
    decoded, encoded = [], []
    for kind in (Type[name] for name in SUPPORTED.split()):
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        while True:  # random bits, until every scale is finite
            data = rng.integers(0, 256, (1, size * max(2, 32 // weights)), dtype=np.uint8)
            if kind == Type.MXFP4:  # with its denormal scales, and the first normal one
                data = np.tile(data, 2)
                data[0, : 3 * size : size] = 0, 1, 2
            with np.errstate(all="ignore"):
                values = gguf.dequantize(data, kind)
            if np.isfinite(values).all():
                break
        decoded.append({"type": int(kind), "bytes": text(data), "floats": text(values.astype("<f4"))})

    values = rng.normal(size=(1, 160)).astype("<f4")
    values[0, :32] = 0
    values[0, 32:64] = np.arange(32) - 15.5  # with the next line, ties for Q8_0
    values[0, 32] = 127
    for kind in (Type.F32, Type.F16, Type.BF16, Type.Q8_0, Type.Q4_0):
        encoded.append({"type": int(kind), "bytes": text(gguf.quantize(values, kind)), "floats": text(values)})

    sizes = [[int(kind), kind.name, *size] for kind, size in gguf.GGML_QUANT_SIZES.items()]
    layouts = [dict(zip(("type", "name", "weights", "size"), row, strict=True)) for row in sizes]
    rows = {"decoded": decoded, "encoded": encoded, "layouts": layouts}
    path.write_text(json.dumps(rows).replace("}, ", "},\n") + "\n")


def record_file(path: Path) -> None:
    """Write a value of every type, with the keys sorted as Lockstep's writer sorts them."""
    w = gguf.GGUFWriter(path, "llama")
    w.add_array("test.array.i32", [1, -2, 3])
    w.add_array("test.array.nested", [[1, 2], ["x"]])
    w.add_array("test.array.string", ["a", "", "Việt"])
    w.add_bool("test.bool", True)
    w.add_float32("test.f32", 0.5)
    w.add_float64("test.f64", 0.1)
    w.add_int16("test.i16", -16)
    w.add_int32("test.i32", -32)
    w.add_int64("test.i64", -(2**40))
    w.add_int8("test.i8", -8)
    w.add_uint16("test.u16", 16)
    w.add_uint32("test.u32", 32)
    w.add_uint64("test.u64", 2**40)
    w.add_uint8("test.u8", 8)
    w.add_tensor("matrix", np.arange(6, dtype=np.float32).reshape(2, 3))
    w.add_tensor("blocks", gguf.quantize(np.full((1, 32), 127, np.float32), Type.Q8_0), raw_dtype=Type.Q8_0)
    w.add_tensor("vector", np.arange(16, dtype=np.float16))
    w.write_header_to_file()
    w.write_kv_data_to_file()
    w.write_tensors_to_file()
    w.close()


if __name__ == "__main__":
    record_blocks(Path("tensor/testdata/blocks.json"))
    record_file(Path("gguf/testdata/python.gguf"))
