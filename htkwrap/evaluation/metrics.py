"""What each metric is called, what it means and how it is written."""

from collections.abc import Collection
from typing import NamedTuple


class Metric(NamedTuple):
    title: str
    meaning: str
    percent: bool = True

    @property
    def digits(self) -> int:
        """After the point, for a reader."""
        return 1 if self.percent else 3

    @property
    def axis(self) -> str:
        return f"{self.title} (%)" if self.percent else self.title

    def rounded(self, value: float) -> float:
        """As in the CSV files."""
        return round(value, 2) if self.percent else float(f"{value:.5g}")


METRICS = {
    "uar": Metric(
        "UAR",
        "UAR, unweighted average recall, is the share of each class that was recognised, averaged over the "
        "classes, so a rare class counts as much as a common one.",
    ),
    "accuracy": Metric("accuracy", ""),  # of items or of sequences; see each kind of statistics
    "f1": Metric(
        "macro F1", "Macro F1 is the harmonic mean of precision and recall, averaged over the classes."
    ),
    "chance": Metric("chance", "Chance is the UAR of guessing: one over the number of classes tested."),
    "correct": Metric(
        "correct", "Correct is the share of the true emotions that were found, whatever was added."
    ),
    "time_accuracy": Metric(
        "time accuracy", "Time accuracy is the share of the labelled time that has the right emotion."
    ),
    "missed": Metric("missed", "Missed is speech that got no emotion."),
    "invented": Metric("invented", "Invented is time in pauses that got one."),
    "confusion": Metric("confusion", "Confusion is speech that got the wrong one."),
    "eder": Metric(
        "EDER",
        "These three, each as a share of the speech time, add up to EDER, the emotion diarisation error "
        "rate; lower is better.",
    ),
    "pause_error": Metric("pause error", "Pause error is the invented time as a share of the pauses."),
    "ccc": Metric(
        "CCC",
        "CCC, Lin's concordance correlation coefficient, is 1 where predictions equal the true values, "
        "and 0 for guessing.",
        percent=False,
    ),
    "pearson": Metric("Pearson's r", "Pearson's r forgives a wrong offset and scale.", percent=False),
    "mae": Metric("MAE", "MAE is the mean absolute error, in the target's own unit.", percent=False),
}
HEADLINES = ("uar", "ccc", "accuracy")  # of classes, of numbers and of sequences


def headline(names: Collection[str]) -> str:
    """The one that stands for a result with these metrics."""
    return min(set(HEADLINES) & set(names), key=HEADLINES.index)
