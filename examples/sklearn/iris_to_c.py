"""Trains a classifier, writes it as iris.c and iris.h, and checks that C against scikit-learn."""

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

import onnxcc

flowers, species = load_iris(return_X_y=True)
flowers = flowers.astype(np.float32)
forest = RandomForestClassifier(n_estimators=10, random_state=0).fit(flowers, species)

compiled = onnxcc.compile(to_onnx(forest, flowers[:1]), name="iris", shapes={"X": (1, 4)})
compiled.save(".")
print(f"wrote iris.c and iris.h; the arena takes {compiled.arena_bytes} bytes")

classify = compiled.load()
labels = np.concatenate([classify(flower[np.newaxis])[0] for flower in flowers])
print(f"C agrees with scikit-learn on {np.sum(labels == forest.predict(flowers))} of {len(flowers)} flowers")
