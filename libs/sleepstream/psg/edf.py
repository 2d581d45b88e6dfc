"""EDF, EDF+ and BDF signals, read lazily at each channel's own rate.

General readers resample mixed rates, close the gaps of EDF+D, or carry on after a truncated file with a warning.
Each of those would give a plausible but wrong hypnogram.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sleepstream.errors import InputError
from sleepstream.psg.recording import Recording, make_channel
from sleepstream.psg.species import Floats

_FIELDS = {"label": 16, "sensor": 80, "unit": 8, "physical minimum": 8, "physical maximum": 8}
_FIELDS |= {"digital minimum": 8, "digital maximum": 8, "filter": 80, "sample count": 8}
_MICROVOLTS = {"v": 1e6, "mv": 1e3, "uv": 1.0, "µv": 1.0, "μv": 1.0, "nv": 1e-3}
_ANNOTATION = re.compile(rb"([+-]\d+\.?\d*)(?:\x15(\d+\.?\d*))?\x14([^\0]*)")
_MAPPED_BYTES = 2**24


def is_edf(path: Path) -> bool:
    return path.suffix.lower() in (".edf", ".bdf", ".rec") or _head(path, 8) in (b"0       ", b"\xffBIOSEMI")


def _head(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from None


def _text(field: bytes) -> str:
    try:
        text = field.decode()
    except UnicodeDecodeError:
        text = field.decode("latin-1")
    return re.sub(r"[\x00-\x1f\x7f]", " ", text).strip()


@dataclass(frozen=True)
class _Signal:
    fields: dict[str, str]
    samples: int
    """In each data record."""
    offset: int
    """In bytes, from the start of a data record."""

    @property
    def is_annotations(self) -> bool:
        return self.fields["label"] in ("EDF Annotations", "BDF Annotations")


class EdfFile:
    """A file whose header is sound and whose size agrees with it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        head = _head(path, 256)
        if len(head) < 256:
            raise self._fault(f"is truncated: it has {len(head)} bytes, and an EDF header alone has 256 or more")
        if _text(head[:8]) != "0" and head[:8] != b"\xffBIOSEMI":
            raise self._fault("is not an EDF or BDF file: it does not start with their version field")
        self._width = 3 if head[0] == 0xFF else 2
        count = self._whole(_text(head[252:256]), "number of signals", 1)
        self._header_bytes = 256 * (count + 1)
        if self._whole(_text(head[184:192]), "header size", 0) != self._header_bytes:
            raise self._fault(f"has a corrupt header: its stated size does not fit its {count} signals")
        head = _head(path, self._header_bytes)
        if len(head) < self._header_bytes:
            raise self._fault(f"is truncated inside its header: it has {len(head):,} of {self._header_bytes:,} bytes")
        self._signals: list[_Signal] = []
        self._record_bytes = 0
        for index in range(count):
            fields = {
                name: _text(head[256 + before * count + index * width :][:width])
                for (name, width), before in zip(_FIELDS.items(), accumulate(_FIELDS.values(), initial=0), strict=False)
            }
            samples = self._whole(fields["sample count"], f"sample count of signal {index + 1}", 1)
            self._signals.append(_Signal(fields, samples, self._record_bytes))
            self._record_bytes += samples * self._width
        self._record_s = self._number(_text(head[244:252]), "record duration")
        self._records = self._checked_records(self._whole(_text(head[236:244]), "number of records", -1))
        self._has_gaps = head[192:197] in (b"EDF+D", b"BDF+D")
        first = next(self._annotation_records(), b"")
        self._first_onset_s = float(found[1]) if (found := _ANNOTATION.match(first)) else 0.0
        self.started_at = self._start(head)

    def recording(self) -> Recording:
        """The ordinary signals, with voltages in microvolts."""
        signals = [signal for signal in self._signals if not signal.is_annotations]
        if not signals:
            raise self._fault("holds annotations but no signals; to use it as labels, give it to --labels")
        if self._record_s <= 0:
            raise self._fault(f"has a corrupt header: the record duration is {self._record_s:g} s")
        # A channel too fast for any use, such as sound, must not keep the others from being scored.
        signals = [signal for signal in signals if signal.samples / self._record_s <= 20_000]
        scales = [self._scale(signal) for signal in signals]
        onsets, firsts, counts = self._stretches()
        channels = [
            make_channel(
                signal.fields["label"] or f"signal {number}",
                signal.samples / self._record_s,
                "uV" if signal.fields["unit"].lower() in _MICROVOLTS else signal.fields["unit"],
            )
            for number, signal in enumerate(signals, 1)
        ]

        def read(index: int, first: int, count: int) -> Floats:
            signal, samples = signals[index], np.full(count, np.nan, np.float32)
            starts = np.rint(onsets * channels[index].rate_hz).astype(int)
            ends = starts + counts * signal.samples
            for stretch in np.flatnonzero((starts < first + count) & (ends > first)):
                low, high = max(first, starts[stretch]), min(first + count, ends[stretch])
                stored = firsts[stretch] * signal.samples + low - starts[stretch]
                samples[low - first : high - first] = self._digital(signal, int(stored), int(high - low))
            samples *= scales[index][0]
            samples += scales[index][1]
            return samples

        return Recording(channels, float(onsets[-1] + counts[-1] * self._record_s), read, self.started_at)

    def annotations(self) -> list[tuple[float, float, str]]:
        """Onset from `started_at`, duration (NaN if none is given) and text."""
        return [
            (float(onset) - self._first_onset_s, float(duration or "nan"), _text(text))
            for record in self._annotation_records(every_signal=True)
            for onset, duration, texts in _ANNOTATION.findall(record)
            for text in texts.split(b"\x14")
            if text
        ]

    def _checked_records(self, stated: int) -> int:
        size = self.path.stat().st_size - self._header_bytes
        present, rest = divmod(size, self._record_bytes)
        # A recorder writes -1 until it closes the file.
        if present < stated or (stated == -1 and rest):
            promised = (
                f"of the {stated:,} data records that its header promises" if stated > 0 else "records and a part"
            )
            raise self._fault(f"is truncated: it holds {present:,} {promised}. Copy or export it again.")
        if stated != -1 and (extra := size - stated * self._record_bytes):
            raise self._fault(f"is corrupt: it has {extra:,} bytes more than its header's {stated:,} data records")
        if not present:
            raise self._fault("has a header but no data records")
        return present

    def _scale(self, signal: _Signal) -> tuple[float, float]:
        name = signal.fields["label"]
        low, high, digital_low, digital_high = (
            self._number(signal.fields[field], f"{field} of {name!r}") for field in list(_FIELDS)[3:7]
        )
        if digital_high <= digital_low or high == low:
            raise self._fault(f"has a corrupt header: the digital or physical range of {name!r} is empty")
        gain, unit = (high - low) / (digital_high - digital_low), _MICROVOLTS.get(signal.fields["unit"].lower(), 1.0)
        return gain * unit, (low - gain * digital_low) * unit

    def _stretches(self) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
        """The onset, first record and record count of each stretch without a gap."""
        if not self._has_gaps:
            return np.zeros(1), np.array([0]), np.array([self._records])
        stamps = [found and float(found[1]) for found in map(_ANNOTATION.match, self._annotation_records())]
        if not stamps or None in stamps:
            raise self._fault(f"is corrupt: data record {stamps.index(None) + 1 if stamps else 1} has no time stamp")
        onsets = np.array(stamps, float) - self._first_onset_s
        gaps = np.diff(onsets) - self._record_s
        if (overlaps := np.flatnonzero(gaps < -1e-3)).size or not np.isfinite(onsets).all():
            raise self._fault(f"is corrupt: its time stamps are out of order at record {overlaps[:1].sum() + 2}")
        firsts = np.flatnonzero(np.r_[True, gaps > 1e-3])
        return onsets[firsts], firsts, np.diff(firsts, append=self._records)

    def _bytes(self, signal: _Signal, first: int, count: int) -> NDArray[np.uint8]:
        # A mapping of its own for each read keeps what was read earlier out of resident memory.
        offset = self._header_bytes + first * self._record_bytes
        records = np.memmap(self.path, np.uint8, "r", offset, (count, self._record_bytes))
        return np.asarray(records[:, signal.offset : signal.offset + signal.samples * self._width])

    def _digital(self, signal: _Signal, first: int, count: int) -> NDArray[np.integer]:
        record, skipped = divmod(first, signal.samples)
        raw = self._bytes(signal, record, math.ceil((skipped + count) / signal.samples)).reshape(-1)
        raw = raw[skipped * self._width : (skipped + count) * self._width]
        if self._width == 2:
            return raw.view("<i2")
        return np.asarray(np.pad(raw.reshape(-1, 3), ((0, 0), (1, 0))).view("<i4")[:, 0] >> 8)

    def _annotation_records(self, *, every_signal: bool = False) -> Iterator[bytes]:
        signals = [signal for signal in self._signals if signal.is_annotations]
        step = max(1, _MAPPED_BYTES // self._record_bytes)
        for signal in signals if every_signal else signals[:1]:
            for first in range(0, self._records, step):
                yield from map(np.ndarray.tobytes, self._bytes(signal, first, min(step, self._records - first)))

    def _start(self, head: bytes) -> datetime | None:
        """None for the 1 January 1985 at midnight of an anonymised file, and for fields that hold no time."""
        try:
            day, month, year, hour, minute, second = map(int, re.findall(rb"\d+", head[168:176] + b" " + head[176:184]))
            start = datetime(year + (1900 if year >= 85 else 2000), month, day, hour, minute, second)  # noqa: DTZ001
            return None if head[168:184] == b"01.01.8500.00.00" else start + timedelta(seconds=self._first_onset_s)
        except (ValueError, OverflowError):
            return None

    def _number(self, text: str, field: str) -> float:
        if not re.fullmatch(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]{1,2}|[eE][+-]0[0-9]{2})?", text):
            raise self._fault(f"has a corrupt header: the {field} is {text!r}, which is not a number")
        return float(text.replace(",", "."))

    def _whole(self, text: str, field: str, minimum: int) -> int:
        value = self._number(text, field)
        if value < minimum or not value.is_integer():
            raise self._fault(f"has a corrupt header: the {field} is {text}")
        return int(value)

    def _fault(self, finding: str) -> InputError:
        return InputError(f"{self.path.name} {finding}")
