"""Transcribes English with the program and with ONNX Runtime: python check.py PROGRAM FOLDER SPEECH.wav"""

import subprocess
import sys
import wave

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from transformers import AutoProcessor

PROMPT, END, LONGEST = [50258, 50259, 50359, 50363], 50257, 448


def read_speech(path: str) -> NDArray[np.float32]:
    with wave.open(path) as file:
        if file.getparams()[:3] != (1, 2, 16000):
            sys.exit(f"{path} is not one channel of 16 bits at 16 kHz")
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / np.float32(32768)


def greedy_tokens(folder: str, spectrogram: NDArray[np.float32]) -> list[int]:
    """Uses the decoder without a cache, which reads all earlier tokens again for each new one."""
    encoder, decoder = (
        onnxruntime.InferenceSession(f"{folder}/{part}_model.onnx") for part in ("encoder", "decoder")
    )
    (heard,) = encoder.run(None, {"input_features": spectrogram})
    tokens = list(PROMPT)
    while tokens[-1] != END and len(tokens) <= LONGEST:
        (logits,) = decoder.run(["logits"], {"input_ids": np.array([tokens]), "encoder_hidden_states": heard})
        tokens.append(int(logits[0, -1, : END + 1].argmax()))
    return tokens[len(PROMPT) :]


def main(program: str, folder: str, speech: str) -> None:
    processor = AutoProcessor.from_pretrained(folder)
    spectrogram = processor(read_speech(speech), sampling_rate=16000, return_tensors="np").input_features
    said = subprocess.run([program], input=spectrogram.tobytes(), capture_output=True, check=True)
    ours, theirs = [int(word) for word in said.stdout.split()], greedy_tokens(folder, spectrogram)
    print(processor.decode(ours, skip_special_tokens=True))
    if ours != theirs:
        sys.exit(f"the tokens differ:\n{ours}\n{theirs}")
    print(f"All {len(ours)} tokens are ONNX Runtime's.")


if __name__ == "__main__":
    main(*sys.argv[1:])
