"""Writes breast_cancer_predictions.csv beside this script. Needs scikit-learn."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

data = load_breast_cancer()
diagnosis = data.target_names[data.target]
# The ten mean measurements alone leave the model some mistakes to show.
probabilities = cross_val_predict(
    make_pipeline(StandardScaler(), LogisticRegression()),
    data.data[:, :10],
    diagnosis == "malignant",
    cv=StratifiedKFold(5, shuffle=True, random_state=0),
    method="predict_proba",
)[:, 1]

order = np.random.default_rng(0).permutation(len(diagnosis))
lines = ["diagnosis,score", *(f"{diagnosis[row]},{probabilities[row]:.6g}" for row in order)]
target = Path(__file__).with_name("breast_cancer_predictions.csv")
target.write_text("\n".join(lines) + "\n", encoding="utf-8")
