"""Keeping a finished fit: first on disk, then in the tracker and the registry."""

import json
import math
import platform
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from histoflow import __version__
from histoflow.config.files import CONFIG, as_config, write_config
from histoflow.encoders.engines.choice import gpu_name, unload_engines
from histoflow.evaluation.outer import FinalFit
from histoflow.evaluation.protocols import strictest_protocol
from histoflow.evaluation.results import Result
from histoflow.evaluation.scoring import Estimate
from histoflow.imaging.specimens import SpecimenFile
from histoflow.methods.base import MAIN
from histoflow.models.classifier import Classifier
from histoflow.reporting.claims import headline, warning
from histoflow.reporting.model_card import card_of
from histoflow.reporting.page import REPORT
from histoflow.reporting.run_report import PREDICTIONS, write_results
from histoflow.reporting.validation import validation_summary
from histoflow.runtime.checkpoints import code_digest
from histoflow.runtime.console import progress
from histoflow.runtime.files import digest
from histoflow.runtime.scratch import scratch_path
from histoflow.serving.packaging import check_model, library_versions, write_model
from histoflow.tracking.publishing import publish, publish_member
from histoflow.tracking.registry import register
from histoflow.tracking.runs import Run, leaves_this_machine
from histoflow.tracking.runs_table import RunsTable
from histoflow.tracking.store import StoreError, tracking_errors
from histoflow.tracking.tags import KIND
from histoflow.workflows.encoder_facts import encoder_facts
from histoflow.workflows.fitting import Job
from histoflow.workflows.stored_models import loadable
from histoflow.workflows.unpublished import discard_kept_models, keep_models
from histoflow.workflows.workspace import Hide, as_params, hide_paths, outgoing, pseudonymiser, results_folder


def record(run: Run, name: str, model_name: str, job: Job, result: Result, final: FinalFit | None) -> dict[str, Any]:
    folder = results_folder(job.settings.results, name, run.id)
    identity = digest(job.procedure, job.manifest.digest, job.plan.digest(job.manifest), model_name)
    with progress("Saving and checking", 2) as advance, scratch_path(folder.parent) as staging:
        with ThreadPoolExecutor(1) as background:
            drawing = background.submit(write_results, result, folder)
            models = (
                _write_models(job, result, final, run.id, staging) if final and not job.settings.no_register else {}
            )
            drawing.result()
        advance(1)
        kept = folder.with_name(f"{folder.name}-models")
        where = f"The results are in {folder}" + (f", and the model is in {kept / MAIN}" if models else "")
        try:
            with tracking_errors(f"{where}. Run the same command again to publish them; finished folds are reused."):
                publish_result(run, result, as_config(job.settings), folder, _versions(job), {})
                run.log(_fitted_settings(job, result, final))
                members = {member: publish_member(run, result, member, models.get(member)) for member in result.members}
                uri, alias = _register(run, job, result, model_name, models[MAIN]) if models else (None, None)
        except StoreError:
            if models:
                keep_models(staging, kept, identity)
            raise
        if models:
            discard_kept_models(folder.parent, identity)
        advance(1)
    summary = summary_of(run, result, folder) | {"model_uri": uri, "alias": alias}
    if result.members:
        summary |= {
            "members": {member: result.scores[member].values for member in members},
            "member_models": members,
        }
    return summary


def publish_result(
    run: Run,
    result: Result,
    config: dict[str, Any],
    folder: Path,
    versions: dict[str, Any],
    arguments: dict[str, str],
) -> None:
    def write_context(target: Path, hide: Hide | None) -> None:
        write_config(hide_paths(config, hide), target / CONFIG)
        (target / "versions.json").write_text(json.dumps(versions, indent=2), encoding="utf-8")

    hide = pseudonymiser(run)
    write_context(folder, None)
    shown = result.pseudonymised(hide) if hide else result
    if len(result.manifest.extras.columns) and leaves_this_machine(run):  # even for a trusted server
        shown = shown.without_extras()

    def write_shown(target: Path) -> None:
        write_results(shown, target)
        write_context(target, hide)

    with outgoing(folder, None if shown is result else write_shown) as upload:
        publish(run, shown, as_params(hide_paths(config | arguments, hide)), upload)
    run.log(tags={f"histoflow.{key}": value for key, value in versions.items() if isinstance(value, str)})


def summary_of(run: Run, result: Result, folder: Path) -> dict[str, Any]:
    def interval(estimate: Estimate) -> dict[str, float | None]:
        return {key: value if math.isfinite(value) else None for key, value in asdict(estimate).items()}

    main, task = result.scores[MAIN], result.task
    return {
        "run_id": run.id,
        "protocol": result.plan.protocol,
        "held_out": result.plan.held_out,
        "patients_from": result.manifest.grouping.source or None,
        "headline": headline(result),
        "warning": warning(result),
        "n_images": len(result.manifest.originals),
        "n_patients": result.manifest.n_patients,
        "classes": list(task.classes),
        "positive_class": None if task.positive is None else task.classes[task.positive],
        "metrics": result.metrics,
        "intervals": {key: [interval(main[key])[end] for end in ("low", "high")] for key in main.values},
        "rivals": {
            name: {"metrics": scores.values, "lead": interval(main.minus(scores))}
            for name, scores in result.scores.items()
            if name != MAIN
        },
        "p_value": result.p_value if math.isfinite(result.p_value) else None,
        "image_split": result.image_split.values if result.image_split else None,
        "look_alike_split": result.look_alike_split.values if result.look_alike_split else None,
        "reviewed_labels": asdict(result.manifest.reviewed) if result.manifest.reviewed else None,
        **validation_summary(result),
        "notes": [str(note) for note in result.notes],
        "report": str(folder / REPORT),
        "predictions": str(folder / PREDICTIONS),
        "runs_url": runs_link(run, result.manifest.name),
    }


def runs_link(run: Run, dataset: str) -> str:
    """To the table of this run and its like. A study's own run has no score, so its table is its variants'."""
    with tracking_errors():
        kind = run.client.get_run(run.id).data.tags[KIND]
        return RunsTable(dataset, "training" if kind == "study" else kind).link(run.client)


def software_versions() -> dict[str, Any]:
    return {
        "version": __version__,
        "code_digest": code_digest(),
        "python": platform.python_version(),
        "device": gpu_name() or "CPU",
        "libraries": library_versions(),
    }


def _versions(job: Job) -> dict[str, Any]:
    method = job.procedure.method
    return software_versions() | {"weights": {e.origin: e.digest for e in method.encoders}} | encoder_facts(method)


def _fitted_settings(job: Job, result: Result, final: FinalFit | None) -> dict[str, object]:
    tables = (final or result.folds[0]).tables
    return job.procedure.method.fitted_settings(tables) | {
        "settings_of": "the final fit" if final else "the first fold"
    }


def _write_models(job: Job, result: Result, final: FinalFit, run_id: str, staging: Path) -> dict[str, Path]:
    everything, folders = job.manifest.files(), {}
    files = [everything[row] for row in final.checked_rows]
    for name, classifier in final.classifiers.items():
        folders[name], card = staging / name, card_of(result, classifier.networks, run_id, name)
        expected = final.expected[name].probabilities
        write_checked_model(classifier, job.settings.command, card, folders[name], files, expected)
    return folders


def write_checked_model(
    classifier: Classifier,
    method: str,
    card: dict[str, Any],
    folder: Path,
    files: list[SpecimenFile],
    expected: np.ndarray,
) -> None:
    """The saved model must give those files the expected probabilities."""
    write_model(classifier, method, card, folder)
    unload_engines()  # the saved model loads its own, and a large network doesn't fit in memory twice
    with loadable(folder) as saved:
        check_model(saved, files, expected)


def _register(run: Run, job: Job, result: Result, name: str, folder: Path) -> tuple[str, str | None]:
    tags = {
        "protocol": job.plan.protocol,
        "balanced_accuracy": repr(result.metrics["balanced_accuracy"]),
        "held_out": job.plan.held_out,
        "patients_digest": job.manifest.patients_digest,
        "data_digest": job.manifest.digest,
        "splits_digest": job.plan.digest(job.manifest),
    }
    strictest = job.plan.protocol == strictest_protocol(job.manifest) and job.settings.group_by != "slide"
    return register(run, result, folder, name, tags, strictest)
