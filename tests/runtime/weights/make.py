"""Writes blocks.gguf and the fuzzers' seeds with the packages gguf and safetensors."""

from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

HERE = Path(__file__).resolve().parent
SEEDS = HERE.parent.parent / "fuzz/seeds"
TYPES = gguf.GGMLQuantizationType


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_blocks():
    """For each format, two rows of two random blocks, and the numbers that they stand for."""
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(HERE / "blocks.gguf", "none")
    for name in ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "BF16", "F16"]:
        block_bytes = gguf.GGML_QUANT_SIZES[TYPES[name]][1]
        numbers = np.nan
        while not np.isfinite(numbers).all():
            blocks = random.integers(0, 256, (2, 2 * block_bytes), np.uint8)
            numbers = gguf.dequantize(blocks, TYPES[name])
        writer.add_tensor(name, blocks, raw_dtype=TYPES[name])
        writer.add_tensor(name + " expected", numbers)
    finish(writer)


def write_seeds():
    table = np.arange(6, dtype=np.float32).reshape(2, 3)
    writer = gguf.GGUFWriter(SEEDS / "gguf/small.gguf", "none")
    writer.add_custom_alignment(64)
    writer.add_int8("small", -3)
    writer.add_uint64("large", 1 << 40)
    writer.add_bool("flag", True)
    writer.add_array("scores", [0.5, -2.0])
    writer.add_array("words", ["é", "", "a\0b"])
    writer.add_tensor("table", table)
    writer.add_tensor("codes", gguf.quantize(np.ones((1, 64)), TYPES.Q4_0), raw_dtype=TYPES.Q4_0)
    finish(writer)
    arrays = {
        "table": table,
        "step": np.array(7, np.int64),
        "none": np.zeros((0, 4), np.float16),
        "mask é": np.array([True, False]),
    }
    save_file(arrays, SEEDS / "safetensors/small.safetensors", {"format": "np"})


with np.errstate(all="ignore"):
    write_blocks()
write_seeds()
