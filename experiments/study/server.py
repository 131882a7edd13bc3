"""The rating page.

The browser is told an item's text, title and image, and its position in the packet. Ids, file names and all other
columns stay here, because they can give the label away.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, redirect, render_template, request
from flask.typing import ResponseReturnValue
from waitress import create_server
from werkzeug.exceptions import HTTPException

from salf.data.items import Item
from salf.errors import InputError
from salf.experiments.study.answers import AnswerStore
from salf.experiments.study.as_written import read_as_written
from salf.experiments.study.plan import Study
from salf.experiments.study.stories import CHOICES, column_text

_LONGEST_REASON = 2000
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self'; style-src 'unsafe-inline'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    # The address is the rater's secret.
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
_LARGEST_REQUEST = 64 * 1024


def rating_app(study: Study, answers: AnswerStore) -> Flask:
    app = Flask(__name__, static_folder=None)
    raters = {key: rater for rater, key in study.keys().items() if rater in study.plan.packets}
    task = study.plan.task
    as_written = read_as_written(study.folder)

    def rater_with(key: str) -> str:
        return raters.get(key) or abort(404)

    def item_at(rater: str, position: int) -> Item:
        return study.items[study.plan.packets[rater][position]]

    def page(rater: str, problem: str = "") -> str:
        position, total = answers.next_position(rater), len(study.plan.packets[rater])
        if position is None:
            return render_template("notice.html", heading="Thank you", text=f"All {total} of your answers are saved.")
        item = item_at(rater, position)
        title, written = column_text(item, "title"), as_written.get(item.id, {})
        text = item.text.removeprefix(f"{title}\n\n") if title else item.text
        return render_template(
            f"{task}.html",
            position=position,
            total=total,
            title=written.get(title, title),
            text=written.get(text, text),
            original=column_text(item, "original"),
            has_image=bool(column_text(item, "image")),
            longest_reason=_LONGEST_REASON,
            problem=problem,
            given=request.form,
        )

    @app.get("/rate/<key>/")
    def show(key: str) -> str:
        return page(rater_with(key))

    @app.post("/rate/<key>/")
    def answer(key: str) -> ResponseReturnValue:
        rater = rater_with(key)
        position = request.form.get("position", type=int)
        if position is not None and position == answers.next_position(rater):
            verdict = request.form.get("verdict", "")
            reason = request.form.get("reason", "").replace("\r\n", "\n").strip()
            if verdict not in CHOICES[task]:
                return page(rater, "Choose one of the two answers."), 400
            if not reason and task == "verdict":
                return page(rater, "Give a reason, in a few words."), 400
            if len(reason) > _LONGEST_REASON:
                return page(rater, f"Shorten the reason to {_LONGEST_REASON:,} characters."), 400
            answers.add(rater, position, verdict, reason)
        return redirect("./", 303)

    @app.get("/rate/<key>/image/<int:position>")
    def image(key: str, position: int) -> Response:
        rater = rater_with(key)
        if position != answers.next_position(rater) or not (path := column_text(item_at(rater, position), "image")):
            abort(404)
        return Response(Path(path).read_bytes(), mimetype="image/jpeg")

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> ResponseReturnValue:
        if error.code == 500:
            text = "Your last answer was not saved; the earlier ones are. Open your link again, or tell the organiser."
            return render_template("notice.html", heading="Something went wrong", text=text), 500
        text = "Open the whole of the personal link that you were sent."
        return render_template("notice.html", heading="No stories here", text=text), error.code or 400

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


@contextmanager
def listening(app: Flask, host: str, port: int) -> Iterator[tuple[Any, str]]:
    """A bound server, to be `run()`, and its address."""
    name = f"[{host}]" if ":" in host else host
    try:
        # Browsers keep several connections each open.
        server = create_server(
            app,
            listen=f"{'127.0.0.1' if host == 'localhost' else name}:{port}",
            threads=8,
            connection_limit=900,
            asyncore_use_poll=True,
            max_request_body_size=_LARGEST_REQUEST,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot listen on {name}:{port} ({error}): choose another --port or --host") from error
    try:
        yield server, f"http://{name}:{getattr(server, 'effective_port', port)}"
    finally:
        server.close()


def links(study: Study, address: str) -> dict[str, str]:
    return {rater: f"{address.rstrip('/')}/rate/{key}/" for rater, key in study.keys().items()}
