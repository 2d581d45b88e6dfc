"""The paper's figures."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from sleepstream.dropout.evaluation.batch import Analysis, Setup, Validation

_MAX_POINTS = 1000


def heat_map(grid: pd.DataFrame, metric: str) -> Figure:
    table = grid.pivot(index=["model", "imputation"], columns="threshold", values=metric)
    figure = Figure(figsize=(6, 4))
    axes = figure.subplots()
    axes.imshow(table, cmap="Blues" if metric == "auc" else "Blues_r", alpha=0.55, aspect="auto")
    axes.set_xticks(range(table.shape[1]), [f"{threshold:.0%}" for threshold in table.columns])
    axes.set_yticks(range(len(table)), [", ".join(labels) for labels in table.index])
    axes.set_xlabel("Most missing values in a feature")
    for row, values in enumerate(table.to_numpy()):
        for column, value in enumerate(values):
            axes.text(column, row, f"{value:.3f}", ha="center", va="center")
    return figure


def curves(validations: Sequence[Validation], setup: Setup) -> Figure:
    figure = Figure(figsize=(10, 4.5))
    roc, precision_recall = figure.subplots(1, 2)
    for validation in validations:
        truth, predicted = validation.analysis.outcome[validation.rows], validation.predictions[setup]
        label = f"module {validation.analysis.module} (AUC {validation.merit[setup]:.2f})"
        (line,) = roc.plot(*roc_curve(truth, predicted)[:2], label=label)
        precision, recall, _ = precision_recall_curve(truth, predicted)
        precision_recall.plot(recall[:-1], precision[:-1])
        precision_recall.axhline(truth.mean(), color=line.get_color(), linestyle=":", linewidth=1)
    roc.plot([0, 1], [0, 1], ":", color="grey")
    roc.set(title="ROC", xlabel="False-positive rate", ylabel="True-positive rate")
    roc.legend(loc="lower right")
    precision_recall.set(
        title="Precision and recall (dotted: chance)", xlabel="Recall", ylabel="Precision", ylim=(0, 1)
    )
    return figure


def shap_panels(analysis: Analysis, shap: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(12, 2.3))
    panels = figure.subplots(1, max(1, shap.shape[1]), sharey=True, squeeze=False)[0]
    panels[0].set_ylabel(f"Module {analysis.module}: SHAP")
    shown = shap.iloc[:: -(-len(shap) // _MAX_POINTS)]
    for panel, name in zip(panels, shown.columns, strict=False):
        panel.scatter(analysis.features.loc[shown.index, name], shown[name], s=5, alpha=0.4)
        panel.axhline(0, color="grey", linewidth=0.5)
        panel.set_xlabel(name[:36], fontsize=8, parse_math=False)
    return figure
