import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from sleepstream.cli import app
from sleepstream.diary.evaluation.cross_validation import ABLATIONS
from sleepstream.diary.files import entry_table
from sleepstream.errors import InputError
from sleepstream.files.output import write_csv
from tests.diary.support import answer, cohort, night, predictions, simulated_model


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def diary(command):
    return CliRunner().invoke(app, ["diary", *command.split()], catch_exceptions=False).stdout


def test_simulated_diary_trains_a_model_whose_every_row_says_so():
    diary("simulate --users 10 --days 5 --out diary.csv")
    trained = json.loads(diary("train diary.csv --out model"))
    diary("predict diary.csv --model model --out out.csv")
    table = pd.read_csv("out.csv", dtype={"model": str})
    assert list(table)[:6] == ["user_id", "date", "estimate", "forecast", "forecast_low_80", "forecast_high_80"]
    assert (len(table), set(table["model"]), set(table["simulated"])) == (50, {trained["version"]}, {True})


@pytest.mark.slow
def test_predict_keeps_the_files_order_and_gives_a_repeated_night_its_last_answers(tmp_path):
    simulated_model().save(tmp_path / "model")
    entries = [night(1, quality=0), night(0, quality=-2), night(0, "=cmd()"), night(0, quality=2, sol_min=5)]
    write_csv(entry_table(entries).rename(columns={"quality": "rating"}), tmp_path / "diary.csv")
    diary("predict diary.csv --model model --out out.csv --column quality=rating")
    first, second = predictions(answer([entries[3], entries[0]], simulated_model()))
    table = pd.read_csv("out.csv")
    assert table["user_id"].tolist() == ["ada", "'=cmd()", "ada"]
    assert table["estimate"][[0, 2]].tolist() == [second.estimate.value, first.estimate.value]
    assert table.loc[0, ["forecast_low_80", "forecast_p_plus_2"]].tolist() == [
        second.forecast.low[7],
        second.forecast.probabilities[4],
    ]


def test_diary_without_rows_gives_a_table_without_rows(tmp_path):
    (tmp_path / "diary.csv").write_text("user_id,date,quality\n")
    diary("predict diary.csv --out out.csv")
    assert pd.read_csv("out.csv").empty


@pytest.mark.slow
def test_evaluate_writes_every_part_as_json_and_figures(tmp_path):
    table = entry_table(cohort(users=24, days=6))
    write_csv(
        table[["user_id", "date", "lights_out", "sol_min", "alcohol", "quality", "simulated"]], tmp_path / "d.csv"
    )
    assert "own mean" in diary("evaluate d.csv --out report --folds 2 --ablation-folds 1")
    results, page = (
        json.loads((tmp_path / "report/report.json").read_text()),
        (tmp_path / "report/report.html").read_text(),
    )
    assert set(results["forecast"]["mse"]) == {"sleepstream", "starter", "own mean", "ridge", "AIC"}
    assert 0 < results["estimate"]["mse"]["paper's network"] < 2
    assert list(results["recommenders"]) == ["standard", "served fields"]
    assert len(results["recommenders"]["standard"]["quality_by_ignored"]) == 4
    errors = [results["ablations"][name]["estimate_mse"] for name in ABLATIONS]
    assert len(set(errors)) == len(ABLATIONS)
    assert max(errors) < 4
    second = np.array(results["derivatives"]["network alone"]["second_same_night"])
    assert np.abs(second - second.T).max() < np.abs(second).max() / 4
    assert page.count("<img") >= 9
    assert "on simulated data" in page


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --out new", "either"),
        ("train diary.csv --out new", "needs 20 nights"),
        ("predict diary.csv --model diary.csv --out new", "not a diary model"),
        ("predict diary.csv --model absent --out new", "No such file"),
        ("evaluate diary.csv --out new", "need 10 users"),
        ("evaluate diary.csv --out model", "is a file"),
        ("predict diary.csv --out diary.csv", "overwrite"),
        ("predict . --out new", "directory"),
        ("train absent.csv --out new", "No such file"),
        ("train empty.csv --out new", "is empty"),
        ("train header.csv --out new", "have 0"),
        ("evaluate header.csv --out new", "have 0"),
        ("publish model", "simulated"),
    ],
)
def test_wrong_input_names_its_cause_and_writes_nothing(tmp_path, command, cause):
    write_csv(entry_table([night(quality=1)]), tmp_path / "diary.csv")
    (tmp_path / "empty.csv").touch()
    (tmp_path / "header.csv").write_text("user_id,date,quality\n")
    simulated_model().save(tmp_path / "model")
    with pytest.raises(InputError, match=cause):
        diary(command)
    assert not (tmp_path / "new").exists()
