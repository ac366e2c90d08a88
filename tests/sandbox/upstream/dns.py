"""A name server inside a pod's namespace. It speaks TCP, the only kind of socket that the sandbox gets."""

import socket
import struct
from collections.abc import Callable, Sequence
from functools import partial

from tests.sandbox.network import Listener, Streams
from tests.sandbox.upstream.namespaces import PodNamespaces
from tests.sandbox.upstream.pod_inputs import write_file

Lookup = Callable[[str], Sequence[str]]

_HEADER_BYTES = 12
_ANSWER, _NO_SUCH_NAME = 0x8180, 3
_IPV4 = b"\x00\x01"
_TTL_SECONDS = 5


async def serve(namespaces: PodNamespaces, lookup: Lookup) -> None:
    """Resolve the pod's names to the IPv4 addresses that `lookup` gives."""
    write_file(namespaces.root / "etc/hosts", b"127.0.0.1 localhost\n")
    write_file(namespaces.root / "etc/resolv.conf", b"nameserver 127.0.0.1\noptions use-vc\n")
    await namespaces.serve(("127.0.0.1", 53), Listener(partial(_converse, lookup)))


async def _converse(lookup: Lookup, client: Streams) -> None:
    reader, writer = client
    while True:
        query = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
        answer = answer_to(query, lookup)
        writer.write(len(answer).to_bytes(2) + answer)


def answer_to(query: bytes, lookup: Lookup) -> bytes:
    """Return the answer to a query. It has no records of any type but A."""
    labels, end = [], _HEADER_BYTES
    while length := query[end]:
        labels.append(query[end + 1 : end + 1 + length].decode())
        end += 1 + length
    question, kind = query[_HEADER_BYTES : end + 5], query[end + 1 : end + 3]
    addresses = lookup(".".join(labels).lower())
    # Each record starts with a pointer to the name in the question.
    start = struct.pack("!HHHIH", 0xC000 | _HEADER_BYTES, 1, 1, _TTL_SECONDS, 4)
    records = [start + socket.inet_aton(address) for address in addresses if kind == _IPV4]
    flags = _ANSWER if addresses else _ANSWER | _NO_SUCH_NAME
    return query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0) + question + b"".join(records)
