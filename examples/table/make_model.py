"""Trains a forest on a made-up table of loans, and writes model.onnx and rows.csv beside this script."""

import csv
from pathlib import Path

import numpy as np
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

HERE = Path(__file__).parent


def main() -> None:
    rng = np.random.default_rng(0)
    income, debt = rng.uniform(10, 90, 400).round(1), rng.uniform(0, 60, 400).round(2)
    city = rng.choice(["Oslo", "São Paulo", "Washington, D.C."], 400)
    answers = np.where(income - debt + 20 * (city == "Oslo") > 25, "grant", "decline")
    rows = np.array(list(zip(income.tolist(), debt.tolist(), city.tolist(), strict=True)), object)
    columns = ColumnTransformer([("numbers", "passthrough", [0, 1]), ("city", OneHotEncoder(), [2])])
    pipeline = make_pipeline(columns, RandomForestClassifier(7, max_depth=4, random_state=0)).fit(
        rows, answers
    )
    types = [(name, FloatTensorType([None, 1])) for name in ("income", "debt")]
    model = convert_sklearn(pipeline, "loans", [*types, ("city", StringTensorType([None, 1]))])
    (HERE / "model.onnx").write_bytes(model.SerializeToString())
    with (HERE / "rows.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["income", "debt", "city", "output_label"])
        writer.writerows(
            [*row, label] for row, label in zip(rows[:8], pipeline.predict(rows[:8]), strict=True)
        )


if __name__ == "__main__":
    main()
