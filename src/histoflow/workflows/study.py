"""A study: a config's variants, each magnification or each encoder, as child runs with one summary."""

import functools
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from histoflow.config.files import CONFIG, as_config, validated, write_config
from histoflow.config.settings import TrainingSettings
from histoflow.datasets.manifest import Manifest
from histoflow.datasets.reading import read_manifest
from histoflow.encoders.engines.choice import unload_engines
from histoflow.evaluation.scoring import Task, score
from histoflow.reporting.page import REPORT
from histoflow.reporting.run_report import PREDICTIONS
from histoflow.reporting.study_report import Variant, encoder_ranking, first_variant_predictions, write_summary
from histoflow.runtime.console import say
from histoflow.runtime.errors import InputError, ResourceError
from histoflow.tracking.runs import Run, open_run
from histoflow.tracking.store import tracking_errors
from histoflow.workflows.fitting import fit_job, prepare_job
from histoflow.workflows.recording import record, runs_link
from histoflow.workflows.run_names import run_name
from histoflow.workflows.workspace import Hide, as_params, hide_paths, outgoing, pseudonymiser, results_folder, slug


def is_study(settings: TrainingSettings) -> bool:
    return bool(settings.variants) or _for_each_magnification(settings) or _for_each_encoder(settings)


def run_study(client: Any, settings: TrainingSettings) -> dict[str, Any]:
    manifest = read_manifest(settings)
    planned = list(_variants(settings, manifest))
    done: list[Variant] = []
    summaries, skipped = [], {}
    with open_run(client, manifest.name, f"{settings.command} study", "study") as parent:
        for title, variant in planned:
            magnification = variant.magnification or ""
            label = " ".join(filter(None, [title, magnification, variant.protocol and f"({variant.protocol})"]))
            say(f"\n{label}")
            unload_engines()  # or several large networks would fill the memory
            try:
                job = prepare_job(variant)
            except (InputError, ResourceError) as error:
                skipped[label] = error
                say(f"Not run: {error}")
                continue
            stem = variant.name or f"{manifest.name} {settings.command}"
            has_title = settings.variants or _for_each_encoder(settings)
            model_name = slug(f"{stem} {title if has_title else ''} {magnification}")
            with parent.child(run_name(variant, job, title if _is_titled(settings) else ""), "training") as child:
                start = time.perf_counter()
                result, final = fit_job(job)
                seconds = time.perf_counter() - start
                summary = record(child, label, model_name, job, result, final)
            encoder = job.procedure.method.encoders[0] if _for_each_encoder(variant) else None
            done.append(Variant(title, magnification or "all", result, seconds, encoder))
            summaries.append(done[-1].keys | summary)
        if not done:
            raise next(iter(skipped.values()))
        reasons = {label: str(error) for label, error in skipped.items()}
        folder = _record_summary(parent, settings, manifest, done, reasons)
    ranking = encoder_ranking(done)
    if len(ranking):
        say(f"\n{ranking.to_string(index=False)}")
    return {
        "run_id": parent.id,
        "model_uri": None,
        "n_images": len(manifest.originals),
        "n_patients": manifest.n_patients,
        **_first_variant_scores(done),
        "report": str(folder / REPORT),
        "predictions": str(folder / PREDICTIONS),
        "runs_url": runs_link(parent, manifest.name),
        "variants": summaries,
        "skipped": reasons,
        **({"ranking": ranking.to_dict("records")} if len(ranking) else {}),
    }


def _is_titled(settings: TrainingSettings) -> bool:
    return bool(settings.variants) and all(variant.get("title") for variant in settings.variants)


def _for_each_magnification(settings: TrainingSettings) -> bool:
    return (settings.magnification or "").lower() == "each"


def _for_each_encoder(settings: TrainingSettings) -> bool:
    return getattr(settings, "each_encoder", False)


def _variants(settings: TrainingSettings, manifest: Manifest) -> Iterator[tuple[str, TrainingSettings]]:
    for title, variant in _configured(settings):
        if not _for_each_magnification(variant):
            yield title, variant
        elif not manifest.magnifications:
            raise InputError("--magnification each needs magnifications, and none are known. Give them in --labels.")
        else:
            yield from ((title, variant.model_copy(update={"magnification": m})) for m in manifest.magnifications)


def _configured(settings: TrainingSettings) -> Iterator[tuple[str, TrainingSettings]]:
    """The config's variants with their titles, each once for each encoder where that was asked for."""
    base, seen = settings.model_dump(exclude={"variants"}), []
    for number, given in enumerate(settings.variants or ({},), 1):
        changes = {key: value for key, value in given.items() if key != "title"}
        variant = validated(type(settings), base | changes, f"Variant {number}: {{}}".format)
        if variant in seen:  # an option can make two variants the same
            continue
        seen.append(variant)
        title = str(given.get("title") or _describe(changes, number))
        if not _for_each_encoder(variant):
            yield title or settings.command, variant
            continue
        for name, encoder in _named_encoders(variant.model_dump()["encoder"]).items():
            yield f"{title} {name}".strip(), variant.model_copy(update={"encoder": (encoder,)})


def _named_encoders(encoders: tuple[str, ...]) -> dict[str, str]:
    if not encoders:
        raise InputError("--each-encoder needs a list to rank, such as --encoder convnext_tiny,kaiko_b16.")
    named: dict[str, str] = {}
    for encoder in dict.fromkeys(encoders):
        name = Path(encoder).name
        named[f"{name}-{len(named) + 1}" if name in named else name] = encoder
    return named


def _describe(changes: dict[str, Any], number: int) -> str:
    """A title goes to the tracker as it is, so the variant's number stands in for any path."""
    shown = hide_paths({key: value for key, value in changes.items() if key != "protocol"}, lambda _: str(number))
    return ", ".join(f"{key} {value}" for key, value in as_params(shown).items())


def _record_summary(
    parent: Run, settings: TrainingSettings, manifest: Manifest, done: list[Variant], skipped: dict[str, str]
) -> Path:
    name, config, hide = f"{settings.command} study", as_config(settings), pseudonymiser(parent)
    folder = results_folder(settings.results, name, parent.id)

    def write(target: Path, hide: Hide | None) -> None:
        shown = [replace(variant, result=variant.result.pseudonymised(hide)) for variant in done] if hide else done
        causes = {cause: [label for label in skipped if skipped[label] == cause] for cause in skipped.values()}
        reasons = [", ".join(labels) + ("" if hide else f": {cause}") for cause, labels in causes.items()]
        write_summary(f"{name} on {manifest.name}", shown, reasons, target)
        write_config(hide_paths(config, hide), target / CONFIG)

    write(folder, None)
    write_hidden = functools.partial(write, hide=hide) if hide else None
    with tracking_errors(f"The summary is in {folder}."), outgoing(folder, write_hidden) as upload:
        parent.log(as_params(hide_paths({key: config[key] for key in config if key != "variants"}, hide)))
        parent.log_folder(upload)
    return folder


def _first_variant_scores(done: list[Variant]) -> dict[str, Any]:
    predictions, task = first_variant_predictions(done), done[0].result.task
    if missing := [column[2:] for column in predictions if column.startswith("p_") and column[2:] not in task.classes]:
        task = Task((*task.classes, *missing), None, False)  # the first magnification lacks some classes
    metrics = score(predictions, task, resamples=0).values
    plan = done[0].result.plan
    return {"protocol": plan.protocol, "held_out": plan.held_out, "classes": list(task.classes), "metrics": metrics}
