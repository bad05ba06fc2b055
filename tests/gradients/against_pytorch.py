"""Compares the gradients of the generated C with PyTorch's, on a CNN in training mode.

It needs `torch`, `onnx` and a C compiler, and is not part of the test suite:

    python tests/gradients/against_pytorch.py build/onnxcc
"""

import ctypes
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn

LIMIT = 1e-4  # Of a gradient's largest element.


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.block = nn.Sequential(
            nn.Conv2d(16, 16, 3, padding=2, dilation=2, groups=16), nn.Hardswish(), nn.Conv2d(16, 16, 1)
        )
        self.head = nn.Sequential(
            nn.Conv2d(16, 32, 3, stride=2, padding=1, groups=2),
            nn.SiLU(),
            nn.AvgPool2d(2),
            nn.Flatten(),
            nn.LayerNorm(512),
            nn.Linear(512, 10),
        )

    def forward(self, image: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        x = self.stem(image)
        return nn.functional.cross_entropy(self.head(x + self.block(x)), label)


def run_generated(onnxcc: str, model: Path, variables: list[str], tensors: list[torch.Tensor]) -> None:
    stem = model.with_suffix("")
    subprocess.run(
        [onnxcc, "compile", model, "-o", stem, "--grad", "loss", "--wrt", ",".join(variables)], check=True
    )
    library = stem.with_suffix(".so")
    flags = ["-O2", "-march=native", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, stem.with_suffix(".c"), "-o", library, "-lm"], check=True)
    [size] = re.findall(r"#define NET_ARENA_BYTES (\d+)", stem.with_suffix(".h").read_text())
    arena = torch.empty(int(size), dtype=torch.uint8)  # PyTorch aligns to 64 bytes.
    status = ctypes.CDLL(str(library)).net_run(*(ctypes.c_void_p(x.data_ptr()) for x in [arena, *tensors]))
    assert status == 0, status


def main(onnxcc: str) -> int:
    torch.manual_seed(0)
    network = Network()
    image, label = torch.randn(4, 3, 32, 32), torch.randint(10, (4,))
    variables = {"image": image, **dict(network.named_parameters())}
    ours = [torch.empty(()), *(torch.empty_like(x) for x in variables.values())]
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "net.onnx")
        torch.onnx.export(
            network,
            (image, label),
            model,
            input_names=["image", "label"],
            output_names=["loss"],
            training=torch.onnx.TrainingMode.TRAINING,
            do_constant_folding=False,
            opset_version=17,
            dynamo=False,
        )
        run_generated(onnxcc, model, list(variables), [image, label, *ours])

    image = image.double().requires_grad_()
    loss = network.double()(image, label)
    theirs = [loss.detach(), *torch.autograd.grad(loss, [image, *network.parameters()])]
    errors = [float((a - b).abs().max() / b.abs().max()) for a, b in zip(ours, theirs, strict=True)]
    for name, error in zip(["loss", *variables], errors, strict=True):
        print(f"{name:16}{error:.1e}")
    return 0 if all(error < LIMIT for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
