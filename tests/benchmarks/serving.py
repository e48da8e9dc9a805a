"""Compares `serve`, under callers who each send one sentence at a time, with `translate` on a file. Linux only.

    python -m tests.benchmarks.serving RUN [REQUESTS [CALLERS]]

The text is Multi30k's test set, repeated. The callers share the cores with the server, so they use bare sockets.
"""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time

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


async def load(port, lines, requests, callers, progress=lambda done: None):
    """The seconds that each request took, and its translation."""
    numbers, answers = iter(range(requests)), {}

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
    return [answers[number] for number in range(requests)]


def main(run, requests=20_000, callers=32):
    lines = list(read_lines(MULTI30K / "test_2016_flickr.en.gz"))
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as scratch:
        rate, expected = file_rate(run, lines, scratch)
    print(f"translate: {rate:.0f} sentences a second", flush=True)
    command = [*LOCKSTEP, "serve", f"--output_dir={run}", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(next(line for line in server.stderr if line.startswith("Ready")).rpartition(":")[2])

            def progress(done):
                if done % (requests // 10) == 0:
                    print(f"{done:>7,} requests: {resident_megabytes(server.pid):.0f} MB", flush=True)

            started = time.perf_counter()
            answers = asyncio.run(load(port, lines, requests, callers, progress))
            served = requests / (time.perf_counter() - started)
            alone = asyncio.run(load(port, lines, 50, 1))
        finally:
            server.terminate()
    differing = sum(text != expected[number % len(lines)] for number, (_, text) in enumerate(answers))
    print(f"serve: {served:.0f} sentences a second, {served / rate:.0%} of translate; {differing} texts differ")
    for name, found in ((f"{callers} callers", answers), ("one caller", alone)):
        print(f"median answer to {name}: {statistics.median(seconds for seconds, _ in found) * 1000:.0f} ms")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
