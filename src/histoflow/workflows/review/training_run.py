"""What a model's run recorded. The model itself holds no file names, so its images are found through these files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from histoflow.config.files import CONFIG
from histoflow.datasets.tables.reading import read_own_csv
from histoflow.models.classifier import Classifier
from histoflow.models.pooling import pool
from histoflow.reporting.run_report import PREDICTIONS
from histoflow.runtime.errors import InputError
from histoflow.runtime.scratch import temporary_folder
from histoflow.selection.set_names import format_set, parse_set
from histoflow.tracking.pseudonyms import revealed
from histoflow.tracking.runs import fetch_artifact


@dataclass(frozen=True)
class TrainingRun:
    config: dict[str, Any]
    held_out: pd.DataFrame  # the columns of a prediction, by the file's hash

    @classmethod
    def find(cls, run_id: str | None, results: Path, classifier: Classifier) -> "TrainingRun":
        """In the results folder, or else in the tracking store."""
        with temporary_folder() as temporary:
            config, predictions = (_file(run_id, name, results, temporary) for name in (CONFIG, PREDICTIONS))
            settings = yaml.safe_load(config.read_text(encoding="utf-8"))
            held_out = _over_repeats(read_own_csv(predictions), classifier)
        return cls({key: _revealed(value) for key, value in settings.items()}, held_out)


def _file(run_id: str | None, name: str, results: Path, temporary: Path) -> Path:
    file = run_id and (next(results.glob(f"*-{run_id[:8]}/{name}"), None) or fetch_artifact(run_id, name, temporary))
    if not file:
        raise InputError(f"The run that trained the model is neither in {results} nor in this tracking store.")
    return file


def _revealed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_revealed, value))
    return revealed([value])[0] if isinstance(value, str) else value


def _over_repeats(predictions: pd.DataFrame, classifier: Classifier) -> pd.DataFrame:
    """Each image's mean probabilities, and every class that any repeat kept in its set."""
    owners, hashes = pd.factorize(predictions["sha256"])
    pooled = pool(predictions.assign(flag=""), owners, classifier.classes, classifier.calibration.positive)
    sets: list[set[str]] = [set() for _ in hashes]
    for owner, text in zip(owners, predictions["prediction_set"], strict=True):
        sets[owner].update(parse_set(text))
    pooled["prediction_set"] = [format_set(name for name in classifier.classes if name in own) for own in sets]
    pooled["flag"] = predictions["flag"].groupby(owners).first() if "flag" in predictions else ""  # release 0.1.0's
    return pooled.drop(columns=["images", "flagged"]).set_axis(hashes)
