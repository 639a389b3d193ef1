"""Predictions that are still tensors."""

import pytest
import torch
from sklearn import metrics as sk

from ledgerbook.evaluation.estimates import Estimates
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions


@pytest.mark.parametrize("precision", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("form", [lambda x: x, list])
def test_tensors_with_gradients_in_any_precision_score_as_their_arrays(precision, form):
    torch.manual_seed(0)
    labels, logits = torch.arange(300) % 30, torch.randn(300, 30, requires_grad=True)
    probabilities = logits.to(precision).softmax(dim=1)
    plain = probabilities.detach().double().numpy()
    plain /= plain.sum(axis=1, keepdims=True)
    soft = Predictions.of(form(labels), form(probabilities), ids=torch.arange(300))
    assert compute("cross_entropy", soft) == pytest.approx(sk.log_loss(labels, plain))
    assert soft.row_ids[:2] == ["0", "1"]
    hard = Predictions.of(form(labels), form(probabilities.argmax(dim=1)))
    expected = sk.f1_score(labels, plain.argmax(axis=1), average="macro")
    assert compute("macro_f1", hard) == compute("macro_f1", soft) == pytest.approx(expected)
    output = logits[:, :1].to(precision)
    error = sk.mean_absolute_error(labels, output.detach().double())
    assert compute("mae", Estimates.of(form(labels), form(output))) == pytest.approx(error)
