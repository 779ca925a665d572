"""The labelling page: one row at a time in the browser, while the model trains behind it."""

from __future__ import annotations

import logging
import secrets
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from importlib.util import find_spec

from lltk.core.errors import LltkError
from lltk.labelling.journal import Journal
from lltk.labelling.page.queue import RowQueue
from lltk.labelling.tracking import Request
from lltk.labelling.wide_form import WideForm

log = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
_TICK = 0.2  # seconds between looks at whether to stop
_FAREWELL = 1.5  # seconds in which the page, which asks twice as often, learns of the end


def require_flask() -> None:
    """Refuse before any work, if the page cannot be served."""
    if find_spec("flask") is None:
        raise LltkError("The labelling page needs flask: pip install 'lltk-lifelong[serve]'.")


def serve(
    form: WideForm,
    journal: Journal,
    waiting: list[Request],
    train: Callable[[int], list[Request]],
    stopping: Callable[[], bool],
) -> None:
    """Serve the page until no label is waited for, or the person stops.

    The server's threads touch only the queue and the journal. This thread runs `train(kept)`, which
    enters all but the journal's last `kept` lines, and returns the next requests.
    """
    from lltk.labelling.page.app import listen

    queue, token = RowQueue(form, journal), secrets.token_urlsafe(24)
    queue.offer(waiting)
    server = listen(_LOOPBACK, queue, token)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        address = f"http://{_LOOPBACK}:{server.port}/?token={token}"
        log.warning("Label at %s\nEach answer is saved at once. Ctrl-C stops.", address)
        if sys.stderr.isatty():
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        while waiting and not (stopping() or queue.closed):
            if (kept := queue.wait_for_batch(_TICK)) is not None:
                queue.offer(waiting := train(kept))
    finally:
        queue.close(finished=not waiting)
        time.sleep(_FAREWELL)
        server.shutdown()
