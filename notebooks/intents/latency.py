"""How long one request takes."""

import math
import platform
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import cpu_count

from ledgerbook.files import json_digest, read_json, write_json
from ledgerbook.store.devices import choose_device

from intents.bundle import Bundle
from intents.protocol import Protocol
from intents.scoring import ANSWERS_ID

if TYPE_CHECKING:
    from ledgerbook.cache import Work
    from ledgerbook.step import Step

__all__ = ["measure_latency"]

CAVEAT = "These times describe one machine, and promise no service level"


def nearest_rank(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(percent * len(values) / 100) - 1]


def sample(texts: Sequence[str], protocol: Protocol) -> tuple[list[str], list[str]]:
    """Return the warm-up texts and the timed ones.

    A file may be grouped by label, so they are drawn.
    """
    order = np.random.default_rng(protocol.latency_seed).permutation(len(texts))
    warm_up = np.resize(order[::-1], protocol.latency_warm_up).tolist()
    timed = order[: protocol.latency_texts].tolist()
    return [texts[row] for row in warm_up], [texts[row] for row in timed]


def _milliseconds(bundle: Bundle, warm_up: Sequence[str], timed: Sequence[str]) -> list[float]:
    _ = bundle._models  # Loaded before the clock starts.
    times = []
    for text in [*warm_up, *timed]:
        began = time.perf_counter()
        bundle.answer([text])
        times.append(1000 * (time.perf_counter() - began))
    return times[len(warm_up) :]


def _in_turns(
    bundles: Mapping[str, Bundle], warm_up: Sequence[str], timed: Sequence[str]
) -> dict[str, list[float]]:
    # Each text goes to every model, in a new order, so that a busy spell slows them alike.
    random = np.random.default_rng(0)
    times: dict[str, list[float]] = {name: [] for name in bundles}
    for text in [*warm_up, *timed]:
        for name in random.permutation(list(bundles)):
            times[name] += _milliseconds(bundles[name], [], [text])
    return {name: each[len(warm_up) :] for name, each in times.items()}


def drift(times: Sequence[float]) -> float:
    """Return the share by which the median of one half of the times exceeds that of the other."""
    halves = [np.median(half) for half in np.array_split(times, min(2, len(times)))]
    return float(max(halves) / min(halves) - 1)


def _time_bundles(
    work: "Work",
    bundles: Mapping[str, Bundle],
    warm_up: Sequence[str],
    timed: Sequence[str],
    in_turns: bool,
) -> None:
    if in_turns:
        times = _in_turns(bundles, warm_up, timed)
    else:
        times = {name: _milliseconds(bundle, warm_up, timed) for name, bundle in bundles.items()}
    record = {"encoder_device": choose_device()[1], "milliseconds": times}
    write_json(work.folder / "times.json", record)


def _processor() -> str:
    about = Path("/proc/cpuinfo")
    lines = about.read_text().splitlines() if about.is_file() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def measure_latency(
    step: "Step",
    bundles: Mapping[str, Bundle],
    texts: Sequence[str],
    protocol: Protocol,
    in_turns: bool = False,
) -> dict[str, dict[str, Any]]:
    """Return, by model: `p50_ms`, `p95_ms` and `p99_ms`, with `caveat`, `protocol` and
    `environment`.

    The models are timed in one sitting, which is stored until they or the processor change.
    `in_turns` gives each text to all of them before the next. A model's `drift` is the share by
    which its median changed between the halves of the sitting.
    """
    warm_up, timed = sample(texts, protocol)
    machine = {"processor": _processor(), "cores": cpu_count(), "system": platform.system()}
    models = {name: bundle._model_digest for name, bundle in bundles.items()}
    order = ["in turns"] if in_turns else []
    [folder] = step.cached(
        _time_bundles,
        [{"warm_up": warm_up, "timed": timed, "in_turns": in_turns}],
        label="latency",
        parallel=False,
        kind="timings",
        keys=[json_digest([models, warm_up, timed, machine, ANSWERS_ID, *order])],
        prepare=lambda: {"bundles": bundles},  # Their loaded models are not copied.
    )
    record = read_json(folder / "times.json")
    shared = {
        "caveat": CAVEAT,
        "protocol": {
            "batch_size": 1,
            "in_turns": in_turns,
            "n_timed": len(timed),
            **{name: x for name, x in asdict(protocol).items() if name.startswith("latency_")},
            "percentiles": "nearest rank",
            "clock": "covers tokenising, and not the loading of the model",
        },
        "environment": machine | {"encoder_device": record["encoder_device"]},
    }
    return {
        name: {f"p{percent}_ms": nearest_rank(times, percent) for percent in (50, 95, 99)}
        | {"drift": drift(times)}
        | shared
        for name, times in record["milliseconds"].items()
    }
