"""Measures `translate`'s memory on a long pipe, and how soon it answers a single line. Linux only.

    python -m tests.benchmarks.translate_streaming RUN [LINES]

Give it a tiny run. The lines are short and all differ, and each translation is cut off after three tokens,
so that the time goes into streaming and not into the model.
"""

import os
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path


def start(run, *flags):
    command = [sys.executable, "-m", "app.main", "translate", f"--output_dir={run}", *flags]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def resident_megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def memory(run, count):
    short = ("--beam_size=1", "--max_length_ratio=0", "--extra_length=3", "--decode_batch_size=512")
    with start(run, *short) as process:
        writer = threading.Thread(target=lambda: (process.stdin.writelines(lines), process.stdin.flush()))
        lines = (b"A dog %d\n" % number for number in range(count))
        writer.start()
        for done in range(1, count + 1):
            assert process.stdout.readline()
            if done % (count // 10) == 0:
                print(f"{done:>11,} lines: {resident_megabytes(process.pid):.0f} MB", flush=True)
        writer.join()
        process.stdin.close()
        assert not process.stdout.read()


def latency(run):
    with start(run) as process:
        seconds = []
        for _ in range(21):
            sent = time.perf_counter()
            process.stdin.write(b"The old man sees a dog in the garden.\n")
            process.stdin.flush()
            assert process.stdout.readline()
            seconds.append(time.perf_counter() - sent)
    print(f"The first answer took {seconds[0]:.1f} s, and later ones {statistics.median(seconds[1:]) * 1000:.0f} ms.")


if __name__ == "__main__":
    if count := int(sys.argv[2]) if len(sys.argv) > 2 else 1_000_000:
        memory(sys.argv[1], count)
    latency(sys.argv[1])
