"""Downloads SmolLM2, and writes it as ONNX with its vocabulary: python export.py FOLDER"""

import sys
from pathlib import Path

from optimum.exporters.onnx import main_export
from transformers import AutoTokenizer
from transformers.models.gpt2.tokenization_gpt2 import bytes_to_unicode

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main(folder: Path) -> None:
    main_export(MODEL, folder, task="text-generation-with-past", dtype="fp32", do_validation=False)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    # Each token is its length in one byte, and then its bytes.
    with (folder / "vocabulary.bin").open("wb") as file:
        for token in tokenizer.convert_ids_to_tokens(range(len(tokenizer))):
            file.write(bytes([len(token), *(byte_of[letter] for letter in token)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
