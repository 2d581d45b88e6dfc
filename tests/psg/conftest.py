import edfio
import pytest

from sleepstream.psg.simulate import simulate_recording


@pytest.fixture(scope="session")
def mouse():
    """Half an hour of EEG and EMG at 128 Hz, and its stages."""
    recording, truth = simulate_recording("mouse", hours=0.5, seed=1)
    return {each.name: recording.read(place, 0, 1800 * 128) for place, each in enumerate(recording.channels)}, truth


@pytest.fixture
def mouse_edf(mouse, tmp_path):
    signals = [edfio.EdfSignal(values, 128, label=name, physical_dimension="uV") for name, values in mouse[0].items()]
    edfio.Edf(signals, starttime=mouse[1].started_at.time(), annotations=()).write(tmp_path / "mouse.edf")
    return tmp_path / "mouse.edf"
