"""Simulates noise, rooms, microphones, telephone lines and speed. Samples are mono floats, on any scale."""

from collections.abc import Callable
from io import BytesIO
from typing import Literal

import numpy as np
import soundfile
import soxr

from htkwrap.core.arrays import Floats

Colour = Literal["white", "pink", "brown"]
SLOPES = {"white": 0, "pink": 1, "brown": 2}  # the power falls as the frequency to this power
LOWEST_HZ = 50  # below it coloured noise rises no further, or rumble that nobody hears would be all of it
TELEPHONE_BAND = (200, 300, 3400, 3700)  # Hz: where the response starts, is full, starts to fall, and ends
OCTAVES = 62.5 * 2 ** np.arange(8)  # Hz
OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
OPUS_KBITS = (6, 256)  # a second, at libsndfile's compression levels 1 and 0


def coloured_noise(count: int, rate: int, colour: Colour, random: np.random.Generator) -> Floats:
    """Make `count` samples of white, pink or brown noise, of mean power 1."""
    size = _choose_fft_size(count)
    hertz = np.maximum(np.fft.rfftfreq(size, 1 / rate), LOWEST_HZ)
    white = np.fft.rfft(random.standard_normal(size))
    noise = np.fft.irfft(white / hertz ** (SLOPES[colour] / 2), size)[:count]
    return np.asarray(noise / _compute_rms(noise), np.float32)


def add_noise(samples: Floats, noise: Floats, snr: float) -> Floats:
    """Add the noise, repeated or cut to length, `snr` dB below the samples' mean power."""
    noise = np.resize(noise, len(samples))
    gain = _compute_rms(samples) / (_compute_rms(noise) or np.inf) * 10 ** (-snr / 20)
    return np.asarray(samples + gain * noise, np.float32)


def reverberate(samples: Floats, rate: int, rt60: float, random: np.random.Generator) -> Floats:
    """Play the samples in a simulated room whose echo falls by 60 dB in `rt60` seconds.

    Length and power stay.

    The response is the direct sound, then decaying noise; at an `rt60` of 0.5 the two are equally strong.
    """
    seconds = np.arange(round(rt60 * rate)) / rate
    response = random.standard_normal(len(seconds)) * 10 ** (-3 * seconds / rt60)
    response *= np.sqrt(rt60 / 0.5) / np.linalg.norm(response)
    response[0] = 1
    size = _choose_fft_size(len(samples) + len(response))
    altered = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size), size)[: len(samples)]
    return np.asarray(altered * _compute_rms(samples) / (_compute_rms(altered) or np.inf), np.float32)


def telephone(samples: Floats, rate: int) -> Floats:
    """Keep only the band from 300 to 3400 Hz, at the same rate and with no delay."""
    return _filter(samples, rate, lambda hertz: np.interp(hertz, TELEPHONE_BAND, [0, 1, 1, 0]))


def microphone(samples: Floats, rate: int, gain: float, random: np.random.Generator) -> Floats:
    """Raise or lower each octave by a random amount of up to `gain` dB, with no delay."""
    decibels = random.uniform(-gain, gain, len(OCTAVES))
    return _filter(
        samples, rate, lambda hertz: 10 ** (np.interp(np.log1p(hertz), np.log1p(OCTAVES), decibels) / 20)
    )


def codec(samples: Floats, rate: int, kbits: float) -> Floats:
    """Pass the samples through Opus at so many kbit a second, as a video call does."""
    inner = next((opus_rate for opus_rate in OPUS_RATES if opus_rate >= rate), OPUS_RATES[-1])
    scale, file = 2 * float(np.abs(samples).max()) or 1.0, BytesIO()
    level = float(np.interp(kbits, OPUS_KBITS, [1, 0]))
    wave = soxr.resample(np.asarray(samples / scale, np.float32), rate, inner)
    soundfile.write(file, wave, inner, "OPUS", format="OGG", compression_level=level)
    file.seek(0)
    altered = soxr.resample(soundfile.read(file, dtype="float32")[0], inner, rate)
    return np.asarray(np.pad(altered, (0, 1))[: len(samples)] * scale, np.float32)


def change_speed(samples: Floats, factor: float) -> Floats:
    """Play the samples `factor` times as fast, so that their pitch changes too."""
    return np.asarray(soxr.resample(np.asarray(samples, np.float32), factor, 1))


def _filter(samples: Floats, rate: int, response: Callable[[Floats], Floats]) -> Floats:
    size = _choose_fft_size(len(samples) + rate // 10)
    spectrum = np.fft.rfft(samples, size) * response(np.fft.rfftfreq(size, 1 / rate))
    return np.asarray(np.fft.irfft(spectrum, size)[: len(samples)], np.float32)


def _compute_rms(samples: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(samples, dtype=float))))


def _choose_fft_size(count: int) -> int:
    from scipy.fft import next_fast_len

    return int(next_fast_len(count, real=True))
