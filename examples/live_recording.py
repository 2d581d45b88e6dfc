"""Stream a recording epoch by epoch, label one epoch, and print the final stages. The mouse is made up."""

import math
import random
import struct
import uuid

from sleepstream.client.http import HttpClient
from sleepstream.events.psg import Channel, EpochLabel, PsgLabels, RecordingEnd, RecordingStart, SignalChunk

EPOCHS, EPOCH_S, RATE_HZ = 30, 4, 128
name = f"example-{uuid.uuid4().hex[:8]}"
channels = [Channel(name="EEG", rate_hz=RATE_HZ), Channel(name="EMG", rate_hz=RATE_HZ)]

with HttpClient.from_settings() as client, client.stream(["psg-scores"], recording_id=name) as results:
    client.publish([RecordingStart(recording_id=name, species="mouse", epoch_s=EPOCH_S, channels=channels)])
    for epoch in range(EPOCHS):
        # Awake with theta and a tense muscle, then asleep with slow waves.
        wave_hz, wave_uv, muscle_uv = (7, 30, 40) if epoch < EPOCHS / 2 else (2, 120, 5)
        seconds = [index / RATE_HZ for index in range(EPOCH_S * RATE_HZ)]
        eeg = [wave_uv * math.sin(math.tau * wave_hz * second) + random.gauss(0, 10) for second in seconds]
        emg = [random.gauss(0, muscle_uv) for _ in seconds]
        samples = struct.pack(f"<{2 * len(seconds)}f", *eeg, *emg)
        client.publish([SignalChunk(recording_id=name, first_epoch=epoch, epochs=1, samples=samples)])
    label = EpochLabel(epoch=0, stage="W")
    client.publish([PsgLabels(recording_id=name, labels=[label]), RecordingEnd(recording_id=name, epochs=EPOCHS)])
    final = next(scores for scores in results if scores.final and scores.labelled)
    print("stages:", *final.stages)
