"""The page's web application. Every request that reads or changes a row needs the token."""

from __future__ import annotations

import logging
import secrets

from flask import Flask, Response, abort, jsonify, request
from werkzeug.serving import BaseWSGIServer, make_server

from lltk.core.errors import LltkError
from lltk.labelling.page.queue import RowQueue

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_LARGEST_REQUEST = 1_000_000  # bytes


def listen(host: str, queue: RowQueue, token: str) -> BaseWSGIServer:
    """A server on a free port of this host, yet to be started."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # its lines would show the token
    return make_server(host, 0, application(host, queue, token), threaded=True)


def application(host: str, queue: RowQueue, token: str) -> Flask:
    """The page, its script and style, and the four calls that the script makes."""
    app = Flask(__name__)
    app.config.update(TRUSTED_HOSTS=[host, "localhost"], MAX_CONTENT_LENGTH=_LARGEST_REQUEST)

    @app.before_request
    def require_token() -> None:
        given = request.args.get("token") if request.path == "/" else request.headers.get("X-Token")
        if request.endpoint != "static" and not secrets.compare_digest(
            (given or "").encode(), token.encode()
        ):
            abort(403, "Open the address that lltk printed, with its token.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(LltkError)
    def refuse(error: LltkError) -> tuple[Response, int]:
        return jsonify(error=str(error)), 409

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("page.html")

    @app.get("/view")
    def view() -> Response:
        return jsonify(queue.view())

    @app.post("/answer")
    def answer() -> Response:
        match request.get_json():
            case {"request": str(id_), "answers": dict(answers)} if all(
                isinstance(text, str) for text in answers.values()
            ):
                queue.answer(id_, answers)
            case _:
                abort(400)
        return view()

    @app.post("/undo")
    def undo() -> Response:
        queue.undo()
        return view()

    @app.post("/stop")
    def stop() -> Response:
        queue.close()
        return view()

    return app
