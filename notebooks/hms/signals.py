"""Invented scalp potentials: a patient's background, and the patterns that experts vote on.

They imitate the look of each pattern, and are no model of a brain.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from ledgerbook.arrays import Floats

from hms.layout import BIPOLAR, ELECTRODES, FREQUENCIES, RATE

# The brain's part lies under 25 Hz, so the long stretch behind a spectrogram is made at this rate.
SLOW = 50
# Across the head from left to right, and along it from the back to the front.
_X = np.array([-3, -4, -5, -4, -8, -10, -8, -3, 0, 0, 0, 3, 4, 5, 4, 8, 10, 8, 3]) / 10
_Y = np.array([9, 5, 0, -5, 6, 0, -6, -9, 5, 0, -5, 9, 5, 0, -5, 6, 0, -6, -9]) / 10
_PAIRS = np.array([[ELECTRODES.index(name) for name in pair] for pair in BIPOLAR])
# The share of recordings in which one electrode picks up little but the mains.
_LOOSE_ELECTRODE = 0.35


@dataclass(frozen=True)
class Patient:
    """Rhythms are in hertz and sizes in microvolts. `side` is -1 for the left."""

    slope: float
    size: float
    alpha: float
    alpha_size: float
    beta: float
    beta_size: float
    mains_size: float
    pulse: float
    side: int

    @classmethod
    def draw(cls, random: np.random.Generator) -> "Patient":
        lows = [0.7, 9, 6, 4, 13, 0, 0, 0.9]
        highs = [1.2, 20, 12, 22, 19, 9, 20, 1.8]
        traits = random.uniform(lows, highs).tolist()
        return cls(*traits, side=int(random.choice([-1, 1])))  # type: ignore[misc]


def _field(x: float, y: float, reach: float) -> Floats:
    return np.asarray(np.exp(-((_X - x) ** 2 + (_Y - y) ** 2) / reach**2), np.float32)[:, None]


def _noise(random: np.random.Generator, gains: Floats, rows: int, n: int) -> Floats:
    """Return rows of unit variance, whose amplitude at each frequency follows `gains`."""
    white = random.standard_normal((rows, len(gains), 2), np.float32).view(np.complex64)[..., 0]
    noise = fft.irfft(white * gains.astype(np.float32))[:, :n]
    return np.asarray(noise / noise.std())


def background(patient: Patient, seconds: int, random: np.random.Generator) -> Floats:
    """Return noise that falls with frequency, a rhythm at the back of the head, a fast one in
    front.
    """
    n = seconds * SLOW
    hertz = fft.rfftfreq(2 * fft.next_fast_len(n // 2 + 1, real=True), 1 / SLOW)
    falling = hertz / (0.3 + hertz) / (0.6 + hertz) ** patient.slope
    # Electrodes make unequal contact.
    gains = random.lognormal(-0.1, 0.7, (len(ELECTRODES), 1)).astype(np.float32)
    scalp = patient.size * gains * _noise(random, falling, len(ELECTRODES), n)
    for centre, size, y in [
        (patient.alpha, patient.alpha_size, -1),
        (patient.beta, patient.beta_size, 1),
    ]:
        scalp += size * _field(0, y, 0.8) * _noise(random, np.exp(-4 * (hertz - centre) ** 2), 1, n)
    return scalp


def artefacts(patient: Patient, n: int, random: np.random.Generator) -> Floats:
    """Return what is not the brain's: slow drift, blinks over the forehead, and electrodes that
    pop.
    """
    hertz = fft.rfftfreq(2 * fft.next_fast_len(n // 2 + 1, real=True), 1 / SLOW)
    sizes = patient.size * random.lognormal(-0.6, 0.6, (len(ELECTRODES), 1)).astype(np.float32)
    scalp = sizes * _noise(random, hertz / (0.01 + hertz**3), len(ELECTRODES), n)
    time = np.arange(2 * SLOW) / SLOW
    blink = _field(0, 1, 0.45) * np.exp(-(((time - 0.5) / 0.12) ** 2))
    minutes = n / SLOW / 60
    for at in random.integers(n - len(time), size=random.poisson(random.uniform(0, 8) * minutes)):
        scalp[:, at : at + len(time)] += random.uniform(60, 160) * blink
    for at in random.integers(n - len(time), size=random.poisson(0.7 * minutes)):
        pop = random.normal(0, 200) * np.exp(-time / 0.3)
        scalp[random.integers(len(ELECTRODES)), at : at + len(time)] += pop
    return np.asarray(scalp)


def _discharges(time: Floats, random: np.random.Generator) -> Floats:
    """Return a sharp wave and a slow one, at nearly regular intervals."""
    rate = random.uniform(0.8, 2)
    since = (rate * time + 0.08 * np.sin(random.uniform(1, 2) * time)) % 1 / rate

    def bump(at: float, width: float) -> Floats:
        return np.asarray(np.exp(-(((since - at) / width) ** 2)))

    return np.asarray(-2.6 * bump(0.08, 0.028) + 1.3 * bump(0.15, 0.04) - 0.6 * bump(0.32, 0.08))


def _delta(time: Floats, random: np.random.Generator) -> Floats:
    phase = 2 * np.pi * random.uniform(1.2, 3) * time + 0.6 * np.sin(
        random.uniform(0.3, 0.8) * time
    )
    return np.asarray(np.sin(phase) * (0.85 + 0.15 * np.sin(random.uniform(0.4, 1) * time)))


def _seizure(time: Floats, random: np.random.Generator) -> Floats:
    """Return a sharp rhythm that slows as it grows, and then begins again."""
    progress = (time / random.uniform(40, 90) + random.random()) % 1
    phase = 2 * np.pi * np.cumsum(random.uniform(6.5, 8) * 0.45**progress) / SLOW
    return np.asarray((0.7 + 0.7 * progress) * (np.sin(phase) + 0.4 * np.cos(2 * phase)))


def pattern(name: str, patient: Patient, n: int, random: np.random.Generator) -> Floats:
    """Return `n` samples of a class's pattern, of about unit size, which fade in and out."""
    time = np.arange(n) / SLOW
    wave = (_seizure if name == "Seizure" else _discharges if "PD" in name else _delta)(
        time, random
    )
    if name[0] == "G" or (name == "Seizure" and random.random() < 0.4):
        field = 1.6 * _field(0, random.uniform(0.7, 1), 1.1)
    else:
        field = _field(0.9 * patient.side, random.uniform(-0.3, 0.4), 0.65)
    fade = np.minimum(time, time[::-1]).clip(max=4) / 4
    return np.asarray(field * (wave * fade).astype(np.float32))


def spectrogram(scalp: Floats) -> Floats:
    """Return the power by region, frequency and 2 s step: the mean over each chain's bipolar
    signals.
    """
    bipolar = np.pad(scalp[_PAIRS[:, 0]] - scalp[_PAIRS[:, 1]], [(0, 0), (SLOW, SLOW)])
    taper = np.hanning(4 * SLOW).astype(np.float32)
    frames = sliding_window_view(bipolar, len(taper), axis=1)[:, :: 2 * SLOW] * taper
    bins = np.round(FREQUENCIES * 256 / SLOW).astype(int)
    power = np.abs(fft.rfft(frames, 256)[..., bins]) ** 2 * (2 / SLOW / (taper**2).sum())
    return np.asarray(power.reshape(4, 4, -1, len(bins)).mean(axis=1).transpose(0, 2, 1))


def recorded(scalp: Floats, patient: Patient, random: np.random.Generator) -> Floats:
    """Return the signal as an amplifier gives it: at the full rate, with offsets, hum, noise and a
    row of EKG.
    """
    n = scalp.shape[1] * RATE // SLOW
    time = np.arange(n) / RATE
    rows = len(scalp)
    signals = fft.irfft(fft.rfft(scalp), n) * (RATE / SLOW)
    signals += 1.5 * random.standard_normal((rows, n), np.float32)
    hum = patient.mains_size * random.random((rows, 1))
    if random.random() < _LOOSE_ELECTRODE:
        hum[random.integers(rows)] = random.uniform(60, 500)
    signals += hum * np.sin(2 * np.pi * 60 * time)
    for at in random.integers(n - RATE, size=random.poisson(n / RATE / 40)):
        # A burst of muscle over one temple. Differences of noise leave it mostly above 20 Hz.
        burst = np.diff(random.normal(0, 12, (rows, RATE + 2)), 2) * np.hanning(RATE)
        signals[:, at : at + RATE] += _field(random.choice([-1, 1]), 0.2, 0.5) * burst
    signals += random.normal(0, 60, (rows, 1))
    beat = time * patient.pulse % 1 / patient.pulse
    heart = 900 * np.exp(-(((beat - 0.1) / 0.012) ** 2)) + 180 * np.exp(
        -(((beat - 0.35) / 0.05) ** 2)
    )
    return np.vstack([signals, heart], dtype=np.float32).round(2)
