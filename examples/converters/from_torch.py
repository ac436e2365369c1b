"""Exports a text encoder from PyTorch, once for every batch size and length."""

import argparse
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
import torchax.export
import transformers


class HiddenStates(torch.nn.Module):
    """Takes and gives plain tensors, as an export must."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Any, mask: Any) -> Any:
        return self.model(input_ids=tokens, attention_mask=mask).last_hidden_state


def export(name: str, folder: Path, longest: int) -> None:
    model = HiddenStates(transformers.AutoModel.from_pretrained(name)).eval()

    # torch.export takes a size of 1 to be fixed, and one tensor passed twice to be one argument.
    example = torch.zeros(2, 16, dtype=torch.int64), torch.ones(2, 16, dtype=torch.int64)
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=longest)}
    program = torch.export.export(model, example, dynamic_shapes=(sizes, sizes))
    weights, function = torchax.export.exported_program_to_jax(program)

    shape = jax.export.symbolic_shape("batch, length", constraints=[f"length <= {longest}"])
    integers = jax.ShapeDtypeStruct(shape, np.int32)
    exported = jax.export.export(jax.jit(function))(weights, (integers, integers))

    folder.mkdir(parents=True, exist_ok=True)
    for index, weight in enumerate(weights):
        np.save(folder / f"weight{index:04}.npy", weight)
    (folder / "model.jaxexport").write_bytes(exported.serialize())
    print(f"{folder}/model.jaxexport takes {len(weights)} weights, the tokens and the mask")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--longest", type=int, default=512, help="length, in tokens")
    options = parser.parse_args()
    export(options.model, options.folder, options.longest)
