"""Writes calibration.npz and test.npz from the images that models/README.md credits."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

HERE = Path(__file__).parent
TRAINING_IMAGES = 1500

digits = load_digits()
images = (digits.images[:, None] / 16).astype(np.float32)
np.savez_compressed(HERE / "calibration.npz", image=images[:200])
np.savez_compressed(HERE / "test.npz", image=images[TRAINING_IMAGES:], digit=digits.target[TRAINING_IMAGES:])
