"""Copy a model with random blocks of one type for its matrices, to time the types that are slow to quantize.

python scripts/random_codebooks.py MODEL.gguf TYPE OUT.gguf   # TYPE is an IQ1, IQ2 or IQ3 type, in which any bits are valid
"""

import sys

import gguf
import numpy as np

SCALE = np.array([1e-4], "<f2")


def main(model: str, name: str, out: str) -> None:
    if not name.startswith(("IQ1", "IQ2", "IQ3")):
        sys.exit(f"{name} is not an IQ1, IQ2 or IQ3 type")
    kind, rng, reader = gguf.GGMLQuantizationType[name], np.random.default_rng(0), gguf.GGUFReader(model)
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    writer = gguf.GGUFWriter(out, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            writer.add_key_value(key, field.contents(), *field.types)
    for t in reader.tensors:
        if len(t.shape) == 1:
            writer.add_tensor(t.name, t.data)
            continue
        blocks = rng.integers(0, 256, (t.n_elements // weights, size), dtype=np.uint8)
        if name == "IQ1_M":  # its scale is the top nibbles of the last four words
            nibbles = SCALE.view("<u2") >> np.arange(0, 16, 4) & 15
            blocks[:, 49::2] = blocks[:, 49::2] & 15 | nibbles << 4
        else:
            blocks[:, :2] = SCALE.view(np.uint8)
        writer.add_tensor(t.name, blocks.reshape(*t.data.shape[:-1], -1), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
