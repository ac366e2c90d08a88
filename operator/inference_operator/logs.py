"""Log lines for people or as JSON, each naming the object that it is about."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from inference_operator.settings import Settings

_subject: ContextVar[str] = ContextVar("subject", default="")


@contextmanager
def about(kind: str, name: str) -> Iterator[None]:
    """Name this object in every line that is logged inside the block."""
    token = _subject.set(f"{kind}/{name}")
    try:
        yield
    finally:
        _subject.reset(token)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "object": _subject.get(),
            "message": record.getMessage(),
            "exception": self.formatException(record.exc_info) if record.exc_info else "",
        }
        if self._as_json:
            return json.dumps({key: value for key, value in fields.items() if value}, ensure_ascii=False)
        subject = f"{fields['object']}: " if fields["object"] else ""
        line = f"{fields['time']} {fields['level']:<7} {subject}{fields['message']}"
        return f"{line}\n{fields['exception']}".rstrip()


def configure(settings: Settings) -> None:
    """Send all logs to standard error, in the format and at the level that the settings ask for."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=settings.log_format == "json"))
    # Libraries stay at warning whatever is asked for: at debug, the SDKs log credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("inference_operator").setLevel(settings.log_level.upper())
    logging.getLogger("kopf.objects").addFilter(_is_unexpected)


def _is_unexpected(record: logging.LogRecord) -> bool:
    """Filter out what Kopf logs at each retry of a teardown."""
    return "failed temporarily" not in record.getMessage()
