import json
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

from sleepstream.cli import app
from sleepstream.errors import InputError
from sleepstream.psg.live.events import recording_events
from sleepstream.psg.writing import write_hypnogram


def psg(*arguments):
    result = CliRunner().invoke(app, ["psg", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def truth(mouse, mouse_edf):
    write_hypnogram(mouse[1], mouse_edf.with_suffix(".hypnogram.csv"))
    return mouse_edf.with_suffix(".hypnogram.csv")


def test_trained_model_scores_a_row_for_each_epoch_that_agrees_with_the_scorer(mouse_edf, truth, tmp_path):
    model, out, plot = tmp_path / "model", tmp_path / "out.csv", tmp_path / "night.png"
    psg("train", mouse_edf, "--species", "mouse", "--out", model)
    psg("score", mouse_edf, "--species", "mouse", "--model", model, "--out", out, "--plot", plot)
    rows = pd.read_csv(out)
    assert (list(rows)[:4], len(rows)) == (["onset_s", "duration_s", "stage", "confidence"], 450)
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert float(psg("agree", truth, out, "--out", tmp_path).split()[-1]) > 0.95


def test_evaluation_counts_no_training_epoch_and_compares_each_condition(mouse_edf, truth, tmp_path):
    psg(
        "evaluate",
        mouse_edf,
        "--species",
        "mouse",
        "--labels-per-stage",
        5,
        "--size",
        0,
        "--draws",
        2,
        "--out",
        tmp_path,
    )
    report = json.loads((tmp_path / "report.json").read_text())
    assert sum(map(sum, report["standard"]["confusion"])) == 2 * (450 - 15)
    assert (list(report["channels"]), list(report["training_sizes"])) == (["eeg only", "emg only"], ["0", "5"])
    assert report["channels"]["emg only"]["against_standard"]["kappa"]["n"] == 2


def test_statistics_split_light_from_dark_and_find_delta_in_nrem(mouse_edf, truth, tmp_path):
    start = ["--start", "2026-03-01T07:00:00", "--lights-on", "07:10"]
    found = json.loads(psg("stats", truth, "--recording", mouse_edf, *start, "--out", tmp_path))
    assert [sum(found["light_dark_min"][phase].values()) for phase in ("dark", "light")] == pytest.approx([10, 20])
    assert found["band_power"]["NREM"]["delta"] == pytest.approx(0.7 * 90**2, rel=0.2)


def test_result_never_overwrites_an_input(mouse_edf):
    with pytest.raises(InputError, match="overwrite"):
        psg("score", mouse_edf, "--species", "mouse", "--out", mouse_edf)


@pytest.mark.slow
def test_scoring_a_person_imports_neither_yasa_nor_mne():
    script = """
import sys
from sleepstream.psg.features import extraction as features
from sleepstream.psg.live import handler
from sleepstream.psg.reading import recording
from sleepstream.psg.model import scorer
from sleepstream.psg import simulate
scorer.Scorer().score(features.extract_features(recording.Epochs(simulate.simulate_recording(hours=0.1)[0], "human")))
sys.exit(bool({"yasa", "numba", "torch", "mne", "matplotlib"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_labels_of_4_s_set_the_epoch_of_a_rat_in_the_command_and_in_the_stream(mouse_edf, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("onset_s,duration_s,stage\n4,4,W\n400,4,NREM\n")
    psg("score", mouse_edf, "--species", "rat", "--labels", labels, "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").query("labelled == 1")["onset_s"].tolist() == [4, 400]
    assert next(recording_events(mouse_edf, recording_id="a", species="rat", labels=labels)).epoch_s == 4


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("gone.edf", None, "No such file"),
        ("", None, "Is a directory|no recording in"),
        ("a.csv", "", "is empty"),
        ("a.csv", "onset_s,duration_s,stage\n", "has no rows|holds no stages"),
    ],
)
@pytest.mark.parametrize("command", [["score", "--species", "rat"], ["export"]])
def test_missing_or_empty_input_is_named(tmp_path, name, content, fault, command):
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=fault):
        psg(*command, tmp_path / name, "--out", tmp_path / "out.csv")


def test_score_warns_of_lost_signal_a_short_recording_and_labels_of_a_longer_one(mouse_edf, tmp_path):
    data = mouse_edf.read_bytes()
    mouse_edf.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    (tmp_path / "a.csv").write_text("onset_s,duration_s,stage\n0,8,W\n1700,600,NREM\n")
    command = ["psg", "score", str(mouse_edf), "--species", "mouse", "--out", str(tmp_path / "out.csv")]
    plain, labelled = (
        CliRunner().invoke(app, command + more).stderr for more in ([], ["--labels", str(tmp_path / "a.csv")])
    )
    assert "in 50% of the epochs, the first at 900 s" in plain
    assert "under an hour" in plain
    assert "500 s of a.csv lie outside" in labelled
