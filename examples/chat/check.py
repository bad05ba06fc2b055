"""Checks that the program and ONNX Runtime give the same answers: python check.py PROGRAM FOLDER"""

import subprocess
import sys

import numpy as np
import onnxruntime
from transformers import AutoTokenizer

QUESTIONS = ["What's the capital of France?", "Name 3 rivers that flow through it, or near it."]
END, LONGEST_ANSWER = 2, 256


def greedy_chat(folder: str) -> list[int]:
    """Every token of the chat, those of the questions too."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    caches = [port for port in session.get_inputs() if port.name.startswith("past")]
    past = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in caches}
    chat: list[int] = []

    def read(tokens: list[int]) -> int:
        feed = {
            "input_ids": [tokens],
            "attention_mask": [[1] * (len(chat) + len(tokens))],
            "position_ids": [range(len(chat), len(chat) + len(tokens))],
        }
        logits, *present = session.run(None, {name: np.array(x, np.int64) for name, x in feed.items()} | past)
        past.update(zip(past, present, strict=True))
        chat.extend(tokens)
        return int(logits[0, -1].argmax())

    for question in QUESTIONS:
        token = read(tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"))
        for _ in range(LONGEST_ANSWER):
            if token == END:
                break
            token = read([token])
        read(tokenizer.encode("<|im_end|>\n"))
    return chat


def main(program: str, folder: str) -> None:
    said = subprocess.run(
        [program, "--tokens"], input="\n".join(QUESTIONS), capture_output=True, text=True, check=True
    )
    ours, theirs = [int(word) for word in said.stderr.split()], greedy_chat(folder)
    print(said.stdout)
    if ours != theirs:
        sys.exit(f"the tokens differ:\n{ours}\n{theirs}")
    print(f"All {len(ours)} tokens are ONNX Runtime's.")


if __name__ == "__main__":
    main(*sys.argv[1:])
