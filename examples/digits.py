"""Fit the same SVM with riskmin and scikit-learn, on the handwritten digits that scikit-learn bundles.

The task is odd against even. Each training image is also shifted by a pixel in every direction.
"""

import itertools
import time

import numpy as np
from scipy.ndimage import shift
from sklearn import svm as sklearn_svm
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from riskmin import svm

digits = load_digits()
images, test_images, y, y_test = train_test_split(digits.images / 16, digits.target % 2, random_state=0)
moves = list(itertools.product((-1, 0, 1), repeat=2))
X = np.concatenate([shift(images, (0, *move), order=0) for move in moves]).reshape(-1, 64)
y, X_test = np.tile(y, len(moves)), test_images.reshape(-1, 64)

print(
    f"{len(X):,} training images. In an editable install, the first fit waits for the compiler.\n",
    flush=True,
)
svm.SVC(C=10).fit(X, y).predict(X_test)

predictions = []
for name, module in (("scikit-learn", sklearn_svm), ("riskmin", svm)):
    start = time.perf_counter()
    model = module.SVC(C=10).fit(X, y)
    seconds = time.perf_counter() - start
    predictions.append(model.predict(X_test))
    print(f"{name:13} fit in {seconds:5.2f} s, held-out accuracy {np.mean(predictions[-1] == y_test):.4f}")

print(f"\nThe two models agree on {np.sum(predictions[0] == predictions[1])} of {len(y_test)} held-out images.")
print(model.certificate_)
