"""A caller who is slow to read."""

import asyncio
import contextlib
import socket

from inference_operator.gateway.fleet.config import MIB
from tests.support.fleet_gateway import LOOPBACK, TEAM_KEY


@contextlib.asynccontextmanager
async def unread_speech(gateway, scripted, mebibytes):
    """Ask for an answer that the sockets cannot hold, and yield its reader."""
    scripted.headers, scripted.chunks = {"Content-Length": str(mebibytes * MIB)}, [b"." * (mebibytes * MIB)]
    body = '{"model":"team/speech"}'
    reader, writer = await asyncio.open_connection(LOOPBACK, gateway.base.port, ssl=gateway.trust)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    headers = f"Host: x\r\nx-api-key: {TEAM_KEY}\r\nConnection: close\r\nContent-Length: {len(body)}"
    writer.write(f"POST /v1/audio/speech HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
    with contextlib.closing(writer):
        yield reader
