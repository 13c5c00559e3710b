"""Polls the worklist as many clients would, each once a second: pollers.py PORT CLIENTS SECONDS."""

import asyncio
import os
import re
import sys
import time


async def client(port, offset_s, until):
    await asyncio.sleep(offset_s)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    request = b"GET /api/v1/worklist HTTP/1.1\r\nHost: a\r\n"
    request += b"Authorization: Bearer " + os.environb[b"TOKEN"] + b"\r\n"
    etag = b'""'
    while (started := time.monotonic()) < until:
        writer.write(request + b"If-None-Match: " + etag + b"\r\n\r\n")
        head = await reader.readuntil(b"\r\n\r\n")
        etag = re.search(rb'etag: (".*")', head)[1]
        if length := re.search(rb"content-length: (\d+)", head):
            await reader.readexactly(int(length[1]))
        await asyncio.sleep(started + 1 - time.monotonic())


async def main(port, clients, seconds):
    until = time.monotonic() + seconds
    await asyncio.gather(*(client(port, number / clients, until) for number in range(clients)))


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
