"""The rows that the page shows next. The server's threads and the training thread share it."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

import attrs

from lltk.core.errors import LltkError
from lltk.labelling.journal import Journal
from lltk.labelling.tracking import Request
from lltk.labelling.wide_form import WideForm

_UNDOABLE = 3  # the latest answers stay out of training, so that undoing them voids no test


@attrs.frozen
class _Card:
    """A row as the page shows it: its `cells`, and the titles of its `questions`."""

    request: str
    row: int
    cells: list[tuple[str, str]]
    questions: list[str]


class RowQueue:
    """Hands out the rows that are waited for, and then spare ones while the next round runs."""

    def __init__(self, form: WideForm, journal: Journal) -> None:
        self._form, self._journal, self._changed = form, journal, threading.Condition()
        self._needed, self._spare = list[_Card](), list[_Card]()
        self._shown: dict[str, _Card] = {}
        self._history: list[tuple[_Card, dict[str, str]]] = []
        self._answered: set[tuple[str, str]] = set()  # requests, each with a title
        self._undone: list[tuple[_Card, dict[str, str]]] = []
        self._entered = 0  # how much of the history the latest round takes in
        self._counted = 0  # and how much of it the progress has counted
        self._progress: dict[str, Any] = {}
        self._status = "labelling"

    @property
    def closed(self) -> bool:
        return self._status != "labelling"

    def offer(self, waiting: list[Request]) -> None:
        """Take a round's requests and progress. Only the training thread may call it."""
        form, table = self._form, self._form.table
        needed, spare = self._cards(waiting), self._cards(form.tracker.spare())
        accounts = [form.ledger.accounts[name] for name in table.names]
        forecasts = [account.forecast for account in accounts if not account.certified]
        warnings = (account.certificate and account.certificate.warning for account in accounts)
        progress = {
            "goal": form.ledger.goal,
            "rows": table.rows,
            "read": form.effort()[0],
            "questions": len(accounts),
            "certified": sum(account.certified for account in accounts),
            "forecast": None if None in forecasts else max(filter(None, forecasts), default=0),
            "warnings": list(dict.fromkeys(filter(None, warnings))),
        }
        with self._changed:
            self._needed, self._spare, self._progress = needed, spare, progress
            self._counted = self._entered

    def wait_for_batch(self, seconds: float) -> int | None:
        """Once a round is due, how many of the latest answers it should leave. Else None."""
        with self._changed:
            self._changed.wait_for(lambda: self.closed or self._due() is not None, seconds)
            if (kept := self._due()) is not None:
                self._entered = len(self._history) - kept
            return kept

    def close(self, *, finished: bool = False) -> None:
        """Hand out no more rows."""
        with self._changed:
            self._status = "finished" if finished else "stopped"
            self._changed.notify_all()

    def view(self) -> dict[str, Any]:
        """All that the page shows, as JSON."""
        with self._changed:
            card, earlier = self._undone[-1] if self._undone else (self._next(), {})
            if card:
                self._shown[card.request] = card
            fresh, progress = len(self._history) - self._counted, dict(self._progress)
            progress["read"] = min(progress["read"] + fresh, progress["rows"])
            if progress["forecast"] is not None:
                progress["forecast"] = max(progress["forecast"] - fresh, 0)
            return {
                "status": self._status,
                "card": card and not self.closed and attrs.asdict(card) | {"answers": earlier},
                "options": self._form.table.options,
                "titles": list(self._form.table.titles.values()),
                "undo": bool(self._history),
                **progress,
            }

    def answer(self, request: str, answers: Mapping[str, str]) -> None:
        """Save a shown row's answers. They are on the disk when this returns."""
        with self._changed:
            card = self._shown.get(request)
            if card is None or sorted(answers) != sorted(card.questions):
                raise LltkError("This row was not asked so, or has been answered. Reload the page.")
            for text in answers.values():
                self._form.checker()(text)
            self._journal.add([(request, answers)])
            del self._shown[request]
            self._undone = [entry for entry in self._undone if entry[0].request != request]
            self._history.append((card, dict(answers)))
            self._answered |= {(request, title) for title in answers}
            self._changed.notify_all()

    def undo(self) -> None:
        """Take back the latest answers, and show their row again."""
        with self._changed:
            if self._history:
                card, answers = self._history[-1]
                self._journal.add([(card.request, dict.fromkeys(answers, ""))])
                self._undone.append(self._history.pop())
                self._answered -= {(card.request, title) for title in answers}
                self._entered = min(self._entered, len(self._history))

    def _due(self) -> int | None:
        if self._undone or any(map(self._left, self._needed)):
            return None
        if self._next() is None:
            return 0
        needed = {card.request for card in self._needed}
        latest = self._history[self._entered :][-_UNDOABLE:]
        ready = len(latest) == _UNDOABLE and needed.isdisjoint(card.request for card, _ in latest)
        return _UNDOABLE if ready else None

    def _next(self) -> _Card | None:
        return next(filter(None, map(self._left, (*self._needed, *self._spare))), None)

    def _left(self, card: _Card) -> _Card | None:
        """The card with the questions that have no answer yet, if there are any."""
        left = [title for title in card.questions if (card.request, title) not in self._answered]
        return attrs.evolve(card, questions=left) if left else None

    def _cards(self, requests: list[Request]) -> list[_Card]:
        file = self._form.file
        columns = file.visible([request.row for request in requests], features=not file.shown)
        return [
            _Card(
                r.id,
                r.row,
                [(title, own[i]) for title, own in columns.items()],
                self._form.titles(r),
            )
            for i, r in enumerate(requests)
        ]
