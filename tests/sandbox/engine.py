"""The stand-in engine: vLLM's HTTP API and its habits, with no model behind it.

It runs in the caller's event loop, or alone as `python -m tests.sandbox.engine`.
"""

import argparse
import asyncio
import collections
import contextlib
import functools
import itertools
import json
import signal
import ssl
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from aiohttp import web

from tests.sandbox.processes import Port

KEEP_ALIVE_SECONDS = 5
DEFAULT_MAX_TOKENS = 16

_WORDS = "This answer comes from a stand-in engine, which has no model and only counts out tokens."
_MAX_MODEL_LEN = 32768

Route = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Received:
    """A request as it reached the engine."""

    path: str
    headers: Mapping[str, str]
    body: bytes


class ApiError(Exception):
    """A request that is refused, with vLLM's error body."""

    def __init__(self, status: int, kind: str, message: str):
        super().__init__(message)
        error = {"message": message, "type": kind, "param": None, "code": status}
        self.response = web.json_response({"error": error}, status=status)


class Engine:
    """One engine on a loopback port. `name` is what it puts in `system_fingerprint`.

    Each chat message that is not in the prefix cache delays the first token by `prefill_seconds`.
    `has_metrics` and `has_get_load` let it report its load as SGLang does. `log` is given a line for each
    request to its API.
    """

    def __init__(
        self,
        name: str,
        models: Sequence[str],
        *,
        token_seconds: float = 0.02,
        tokens_per_step: int = 1,
        load_seconds: float = 0,
        shutdown_timeout: float = 0,
        prefill_seconds: float = 0,
        cache_size: int = 100,
        slots: int = 256,
        has_metrics: bool = True,
        has_get_load: bool = False,
        api_key: str = "",
        log: Callable[[str], None] = lambda line: None,
        tls: ssl.SSLContext | None = None,
        port: int = 0,
    ):
        self.name = name
        self.models = list(models)
        self.requests: collections.deque[Received] = collections.deque(maxlen=100)
        self.running = self.waiting = self.answered = 0
        self.connections: set[asyncio.Transport] = set()
        self.closed_as_idle = 0  # connections that the engine closed before its client did
        self._token_seconds = token_seconds
        self._tokens_per_step = tokens_per_step
        self._load_seconds = load_seconds
        self._shutdown_timeout = shutdown_timeout
        self._prefill_seconds = prefill_seconds
        self._cache_size = cache_size
        self._prefixes: collections.OrderedDict[int, None] = collections.OrderedDict()
        self._slots = asyncio.Semaphore(slots)
        self._prompt_tokens = self._generated_tokens = 0
        self._idle = asyncio.Event()
        self._idle.set()
        self._api_key = api_key
        self._log = log
        self._tls = tls
        self._reserved = None if port else Port()
        self.port = port or self._reserved.number
        self._server: asyncio.Server | None = None
        self._routes: dict[tuple[str, str], Route | None] = {
            ("GET", "/health"): self._health,
            ("GET", "/metrics"): self._metrics if has_metrics else None,
            ("GET", "/get_load"): self._load if has_get_load else None,
            ("GET", "/v1/models"): self._models,
            ("POST", "/v1/chat/completions"): functools.partial(self._complete, chat=True),
            ("POST", "/v1/completions"): functools.partial(self._complete, chat=False),
            ("POST", "/v1/embeddings"): self._embed,
        }

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_) -> None:
        self.kill()

    async def start(self) -> None:
        """Load, and then listen. Like vLLM, it refuses connections until it has loaded."""
        await asyncio.sleep(self._load_seconds)
        http = web.Server(
            self._handle, access_log=None, keepalive_timeout=KEEP_ALIVE_SECONDS, handler_cancellation=True
        )
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _Connection(self, http()), "127.0.0.1", self.port, ssl=self._tls, backlog=2048
        )

    async def terminate(self) -> None:
        """Handle SIGTERM: take no new connection, and abort what still runs after the shutdown timeout."""
        if self._server:
            self._server.close()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._shutdown_timeout):
                await self._idle.wait()
        self.kill()

    def kill(self) -> None:
        """Handle SIGKILL: drop every connection."""
        if self._server:
            self._server.close()
        if self._reserved:
            self._reserved.release()
        self.abort_requests()

    def abort_requests(self) -> None:
        for connection in list(self.connections):
            connection.abort()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if not (route := self._routes.get((request.method, request.path))):
            return web.json_response({"detail": "Not Found"}, status=404)
        if not request.path.startswith("/v1/"):
            return await route(request)
        try:
            if self._api_key and request.headers.get("Authorization") != f"Bearer {self._api_key}":
                raise ApiError(401, "AuthenticationError", "Unauthorized")
            response = await route(request)
        except ApiError as error:
            response = error.response
        self._log(f'INFO: "{request.method} {request.path} HTTP/1.1" {response.status} {response.reason}')
        return response

    async def _health(self, request: web.BaseRequest) -> web.Response:
        return web.Response()

    async def _metrics(self, request: web.BaseRequest) -> web.Response:
        labels = f'{{engine="0",model_name={json.dumps(self.models[0])}}}'
        series = {
            "num_requests_running": self.running,
            "num_requests_waiting": self.waiting,
            "prompt_tokens_total": self._prompt_tokens,
            "generation_tokens_total": self._generated_tokens,
            "request_success_total": self.answered,
        }
        lines = [
            f"# TYPE vllm:{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
            f"vllm:{name}{labels} {float(value)}\n"
            for name, value in series.items()
        ]
        return web.Response(text="".join(lines))

    async def _load(self, request: web.BaseRequest) -> web.Response:
        counts = {"num_reqs": self.running + self.waiting, "num_waiting_reqs": self.waiting}
        return web.json_response([{"dp_rank": 0, **counts, "num_tokens": 0}])

    async def _models(self, request: web.BaseRequest) -> web.Response:
        card = {"object": "model", "created": int(time.time()), "owned_by": "vllm"}
        return web.json_response({"object": "list", "data": [{"id": name, **card} for name in self.models]})

    async def _read(self, request: web.BaseRequest, required: str) -> dict:
        raw = await request.content.read()
        self.requests.append(Received(request.path, request.headers, raw))
        try:
            body = json.loads(raw)
        except ValueError as error:
            raise ApiError(400, "BadRequestError", f"JSON decode error: {error}") from None
        if not isinstance(body, dict) or not isinstance(body.get(required), str | list):
            raise ApiError(400, "BadRequestError", f"Field required: {required}")
        if body.get("model") and body["model"] not in self.models:
            raise ApiError(404, "NotFoundError", f"The model `{body['model']}` does not exist.")
        if body.get("stream_options") and not body.get("stream"):
            raise ApiError(400, "BadRequestError", "Stream options can only be defined when `stream=True`.")
        return body

    async def _embed(self, request: web.BaseRequest) -> web.Response:
        given = (await self._read(request, "input"))["input"]
        inputs = [given] if isinstance(given, str) else given
        data = [
            {"object": "embedding", "index": index, "embedding": [len(str(text)) / 100] * 8}
            for index, text in enumerate(inputs)
        ]
        tokens = _count_tokens(inputs)
        self.answered += 1
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return web.json_response(self._envelope("embd", "list") | {"data": data, "usage": usage})

    async def _complete(self, request: web.BaseRequest, *, chat: bool) -> web.StreamResponse:
        field = "messages" if chat else "prompt"
        body = await self._read(request, field)
        prompt = [body[field]] if isinstance(body[field], str) else body[field]
        count = body.get("max_completion_tokens") or body.get("max_tokens") or DEFAULT_MAX_TOKENS
        if not isinstance(count, int) or not 0 < count <= _MAX_MODEL_LEN:
            raise ApiError(400, "BadRequestError", f"max_tokens must be from 1 to {_MAX_MODEL_LEN}.")
        read = _count_tokens(prompt)
        usage = {"prompt_tokens": read, "completion_tokens": count, "total_tokens": read + count}
        async with self._slot():
            self._prompt_tokens += read
            tokens = self._generate(prompt, count)
            if body.get("stream"):
                wants_usage = (body.get("stream_options") or {}).get("include_usage")
                return await self._stream(request, tokens, usage if wants_usage else None, chat=chat)
            text = "".join([token async for token in tokens])
        content = {"message": {"role": "assistant", "content": text}} if chat else {"text": text}
        envelope = self._envelope("cmpl", "chat.completion" if chat else "text_completion")
        choice = {"index": 0, **content, "finish_reason": "length"}
        return web.json_response(envelope | {"choices": [choice], "usage": usage})

    async def _stream(
        self, request: web.BaseRequest, tokens: AsyncIterator[str], usage: dict | None, *, chat: bool
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
        envelope = self._envelope("cmpl", "chat.completion.chunk" if chat else "text_completion")

        async def send(**fields: object) -> None:
            await response.write(f"data: {json.dumps(envelope | fields)}\n\n".encode())

        async def send_text(text: str, finish_reason: str | None = None) -> None:
            content = {"delta": {"role": "assistant", "content": text}} if chat else {"text": text}
            await send(choices=[{"index": 0, **content, "finish_reason": finish_reason}])

        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            async for token in tokens:
                await send_text(token)
            await send_text("", "length")
            if usage:
                await send(choices=[], usage=usage)
            await response.write_eof(b"data: [DONE]\n\n")
        return response

    @contextlib.asynccontextmanager
    async def _slot(self) -> AsyncIterator[None]:
        """Count a request as waiting, and then as running."""
        self._idle.clear()
        self.waiting += 1
        started = False
        try:
            async with self._slots:
                started = True
                self.waiting, self.running = self.waiting - 1, self.running + 1
                yield
                self.answered += 1
        finally:
            self.waiting, self.running = self.waiting - (not started), self.running - started
            if not self.waiting and not self.running:
                self._idle.set()

    async def _generate(self, prompt: list, count: int) -> AsyncIterator[str]:
        if self._prefill_seconds:
            await asyncio.sleep(self._prefill_seconds * self._cache(prompt))
        for index, word in enumerate(itertools.islice(itertools.cycle(_WORDS.split()), count)):
            if index % self._tokens_per_step == 0:
                await asyncio.sleep(self._token_seconds * min(self._tokens_per_step, count - index))
            self._generated_tokens += 1
            yield f"{word} "

    def _cache(self, messages: list) -> int:
        """Put each prefix of the messages in the cache, and return how many were not there."""
        misses = key = 0
        for message in messages:
            key = hash((key, json.dumps(message)))
            misses += key not in self._prefixes
            self._prefixes[key] = None
            self._prefixes.move_to_end(key)
            if len(self._prefixes) > self._cache_size:
                self._prefixes.popitem(last=False)
        return misses

    def _envelope(self, prefix: str, kind: str) -> dict:
        return {
            "id": f"{prefix}-{uuid.uuid4().hex}",
            "object": kind,
            "created": int(time.time()),
            "model": self.models[0],
            "system_fingerprint": self.name,
        }


class _Connection(asyncio.Protocol):
    """Passes a connection on to aiohttp, and tells the engine which side closed it."""

    def __init__(self, engine: Engine, http: asyncio.Protocol):
        self._engine = engine
        self._http = http
        self._closed_by_client = False
        self._last_read = 0.0
        self.pause_writing, self.resume_writing = http.pause_writing, http.resume_writing

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._engine.connections.add(transport)
        self._http.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._last_read = time.monotonic()
        self._http.data_received(data)

    def eof_received(self) -> None:
        self._closed_by_client = True

    def connection_lost(self, error: Exception | None) -> None:
        self._engine.connections.discard(self._transport)
        was_idle = time.monotonic() - self._last_read >= KEEP_ALIVE_SECONDS
        self._engine.closed_as_idle += was_idle and not (self._closed_by_client or error)
        self._http.connection_lost(error)


def _count_tokens(parts: list) -> int:
    """Take four characters for a token."""
    texts = (part.get("content") if isinstance(part, dict) else part for part in parts)
    return sum(len(str(text)) // 4 + 1 for text in texts)


async def _main() -> None:
    parser = argparse.ArgumentParser(description="Run a stand-in engine on loopback.")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--name", default="stand-in")
    parser.add_argument("--served-model-name", dest="models", nargs="+", required=True)
    parser.add_argument("--token-seconds", type=float, default=0.02)
    parser.add_argument("--prefill-seconds", type=float, default=0)
    parser.add_argument("--shutdown-timeout", type=float, default=0)
    parser.add_argument("--max-num-seqs", dest="slots", type=int, default=256)
    parser.add_argument("--cache-size", type=int, default=100)
    terminated = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
    async with Engine(**vars(parser.parse_args())) as engine:
        await terminated.wait()
        await engine.terminate()


if __name__ == "__main__":
    asyncio.run(_main())
