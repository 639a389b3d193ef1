"""What a worker does for one linear baseline."""

from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import save_file
from scipy.sparse import csr_array

from ledgerbook.arrays import Integers

if TYPE_CHECKING:
    from ledgerbook.cache import Work


def fit_svm(work: "Work", c: float, inputs: csr_array, labels: Integers, n_classes: int) -> None:
    from sklearn.svm import LinearSVC  # slow to import, and a stored fit does not need it

    svm = LinearSVC(C=c, class_weight="balanced", max_iter=2000, random_state=0)
    kernel = svm.fit(inputs, labels).coef_.T
    bias = svm.intercept_
    if len(svm.classes_) < n_classes:
        raise ValueError("A linear baseline needs training rows of every class.")
    if n_classes == 2:  # scikit-learn keeps only the difference.
        kernel = kernel * [-0.5, 0.5]
        bias = bias * [-0.5, 0.5]
    arrays = {"0": np.ascontiguousarray(kernel, np.float32), "1": bias.astype(np.float32)}
    save_file(arrays, work.folder / "weights.safetensors")
