"""Starting the browser app: whole for `review`, and its first page alone for `serve`."""

import functools
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from starlette.applications import Starlette

from histoflow.app.case_pictures import CasePictures
from histoflow.app.gallery import Gallery
from histoflow.app.pages import page_routes
from histoflow.app.reviewing import Reviewing
from histoflow.app.trying import trying_routes
from histoflow.app.wording import describe_model
from histoflow.config.files import make_settings
from histoflow.config.settings import ReviewSettings
from histoflow.config.signatures import Data, takes_settings
from histoflow.models.format import read_header
from histoflow.runtime.cache import cache_in_use
from histoflow.runtime.console import say
from histoflow.runtime.files import digest, require_writable
from histoflow.serving import server
from histoflow.serving.packaging import load_pyfunc
from histoflow.serving.pyfunc import ServedClassifier
from histoflow.serving.request_queue import RequestQueue
from histoflow.tracking.servers import is_loopback, listening_socket
from histoflow.tracking.ui_port import LOOPBACK
from histoflow.workflows.review.cases import read_cases
from histoflow.workflows.review.decisions import DecisionLog
from histoflow.workflows.review.export import export_labels
from histoflow.workflows.review.likeness import SimilarCases
from histoflow.workflows.stored_models import StoredModel, open_model


def serve(model: str | Path, host: str, port: int) -> None:
    with open_model(model) as stored, listening_socket(host, port) as listener:
        pyfunc, queue = load_pyfunc(stored.folder), RequestQueue()
        served = pyfunc.unwrap_python_model()
        served.warm_up()
        pages = page_routes(trying_routes(served, queue, _about(stored, served)), is_loopback(host))
        if not is_loopback(host):
            say("This server has no authentication. Put it behind a proxy that has.")
        say(f"Serving at http://{host}:{port}/invocations, with a page at http://{host}:{port}/. Stop it with Ctrl-C.")
        server.run(server.application(pyfunc, queue, pages), listener)


@takes_settings(ReviewSettings)
def review(model: str | Path, data: Data = None, config: str | Path | None = None, **options: Any) -> None:
    """Open the browser app on this machine, and answer it until interrupted.

    >>> histoflow.review("lab", "new-images")  # doctest: +SKIP
    """
    settings = make_settings(ReviewSettings, {"data": data, **options}, config)
    results = settings.results.expanduser()
    require_writable(results)
    with open_model(model) as stored, listening_socket(LOOPBACK, settings.port) as listener, cache_in_use():
        served, queue, card = ServedClassifier(), RequestQueue(), read_header(stored.inside)["card"]
        served.load(stored.inside)
        classifier, run_id = served.classifier, card["run_id"] or stored.run_id
        cases = read_cases(classifier, run_id, settings)
        # One for each trained model: another may ask another question of the same images.
        folder = results.absolute() / f"review-{(run_id or digest(classifier.trained_on, card))[:8]}"
        gallery = Gallery(classifier, cases, DecisionLog(folder / "decisions.db"))
        export = functools.partial(export_labels, cases, folder=folder, name=stored.registered, parent=card["parent"])
        about = _about(stored, served) | {"queues": gallery.sizes(), "problem": cases.problem}
        threading.Thread(target=served.warm_up).start()
        with closing(SimilarCases(classifier, cases)) as similar, suppress(KeyboardInterrupt):
            reviewing = Reviewing(gallery, CasePictures(served, cases), similar, export, queue)
            routes = [*trying_routes(served, queue, about, reviewing.similar_to), *reviewing.routes()]
            say(f"Open http://{LOOPBACK}:{settings.port}/. Decisions are saved in {folder}. Stop it with Ctrl-C.")
            server.run(Starlette(routes=page_routes(routes, on_loopback=True)), listener)


def _about(stored: StoredModel, served: ServedClassifier) -> dict[str, Any]:
    card = read_header(stored.inside)["card"]
    if stored.registered:
        name = f"{stored.registered}, version {stored.uri.rpartition('/')[2]}"
    else:
        name = f"The model of run {card['run_id'][:8]}" if card["run_id"] else "An exported model"
    return describe_model(name, card, served.classifier)
