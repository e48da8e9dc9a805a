"""Compares `serve`, under callers who each send one sentence at a time, with `translate` on a file. Linux only.

    python -m tests.benchmarks.serving RUN [REQUESTS [CALLERS]]

The text is Multi30k's test set, repeated. The callers share the cores with the server, so they use bare sockets.
It then times a short request behind two of the worst that are allowed, and /healthz behind 1,000 silent connections.
"""

import asyncio
import json
import re
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time

import requests

from app.serving.connections import most_connections
from app.translation.streams import CHUNK_LINES
from data_gen.text.lines import read_lines
from tests.benchmarks.measuring import LOCKSTEP, MULTI30K
from tests.benchmarks.translate_streaming import resident_megabytes


def file_rate(run, lines, scratch):
    """Timed from the end of the first chunk, which leaves out the start-up."""
    scratch.writelines(f"{lines[number % len(lines)]}\n" for number in range(3 * CHUNK_LINES))
    scratch.flush()
    command = [*LOCKSTEP, "translate", f"--output_dir={run}", f"--input={scratch.name}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        found = [(time.perf_counter(), line.removesuffix("\n")) for line in process.stdout]
    rate = (len(found) - CHUNK_LINES) / (found[-1][0] - found[CHUNK_LINES - 1][0])
    return rate, [line for _, line in found[: len(lines)]]


async def load(port, lines, count, callers, progress=lambda done: None):
    """The seconds that each request took, and its translation."""
    numbers, answers = iter(range(count)), {}

    async def caller():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in numbers:
            body = json.dumps({"q": lines[number % len(lines)], "source": "en", "target": "de"}).encode()
            head = b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            sent = time.perf_counter()
            writer.write(b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body))
            length = int(re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[1])
            text = json.loads(await reader.readexactly(length))["translatedText"]
            answers[number] = time.perf_counter() - sent, text
            progress(len(answers))
        writer.close()

    await asyncio.gather(*(caller() for _ in range(callers)))
    return [answers[number] for number in range(count)]


async def behind_long_requests(port, lines):
    """The seconds that each of ten short requests took while two long ones ran."""
    words = " ".join(lines).split()
    worst = " ".join("%s" if number % 3 == 2 else word for number, word in enumerate(words))[:20_000]
    long = asyncio.create_task(load(port, [worst], 2, 2))
    await asyncio.sleep(0.3)
    short = [(await load(port, lines[number:], 1, 1))[0][0] for number in range(10) if not long.done()]
    return short, max(seconds for seconds, _ in await long)


def behind_silent_connections(port):
    """The slowest answer of /healthz, which is asked each second, and when the server had closed them all."""
    most_connections()
    silent = [socket.create_connection(("127.0.0.1", port)) for _ in range(1000)]
    started, slowest = time.perf_counter(), 0
    for connection in silent[::2]:
        connection.sendall(b"POST /translate HTTP/1.1\r\nHo")
    with selectors.DefaultSelector() as closed:
        for connection in silent:
            closed.register(connection, selectors.EVENT_READ)
        while len(closed.select(0)) < len(silent):
            response = requests.get(f"http://127.0.0.1:{port}/healthz")
            response.raise_for_status()
            slowest = max(slowest, response.elapsed.total_seconds())
            time.sleep(1)
    return slowest, time.perf_counter() - started


def main(run, count=20_000, callers=32):
    lines = list(read_lines(MULTI30K / "test_2016_flickr.en.gz"))
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as scratch:
        rate, expected = file_rate(run, lines, scratch)
    print(f"translate: {rate:.0f} sentences a second", flush=True)
    command = [*LOCKSTEP, "serve", f"--output_dir={run}", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(next(line for line in server.stderr if line.startswith("Ready")).rpartition(":")[2])

            def progress(done):
                if done % (count // 10) == 0:
                    print(f"{done:>7,} requests: {resident_megabytes(server.pid):.0f} MB", flush=True)

            started = time.perf_counter()
            answers = asyncio.run(load(port, lines, count, callers, progress))
            served = count / (time.perf_counter() - started)
            alone = asyncio.run(load(port, lines, 50, 1))
            short, long = asyncio.run(behind_long_requests(port, lines))
            print(f"behind two worst cases of {long:.1f} s, the slowest of {len(short)} took {max(short):.2f} s")
            slowest, gone = behind_silent_connections(port)
            print(f"1,000 silent connections: /healthz within {slowest:.2f} s; all closed after {gone:.0f} s")
        finally:
            server.terminate()
    differing = sum(text != expected[number % len(lines)] for number, (_, text) in enumerate(answers))
    print(f"serve: {served:.0f} sentences a second, {served / rate:.0%} of translate; {differing} texts differ")
    for name, found in ((f"{callers} callers", answers), ("one caller", alone)):
        print(f"median answer to {name}: {statistics.median(seconds for seconds, _ in found) * 1000:.0f} ms")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
