"""An index of three times the worker's memory, beside the same index when it fits."""

import ctypes
import os
import statistics
import time
from pathlib import Path

from bench.clients import searches
from bench.common import Bench, duration, heading, row, seconds
from bench.devices import each_device
from bench.embeddings import load_resident
from bench.index import load_indexed, top_ten
from harness.cluster import wait_for_worker

COLD_SEARCHES = 9
PROCESS_MADVISE, MADV_PAGEOUT = 440, 21  # the same on x86 and Arm
REQUIRED = "pgexact.offload=required"


def _set_limits(bench: Bench, device_mb: int, host_mb: int) -> None:
    pid = wait_for_worker(bench.db)
    bench.db.run(f"ALTER SYSTEM SET pgexact.device_memory = {device_mb}")
    bench.db.run(f"ALTER SYSTEM SET pgexact.host_memory = {host_mb}")
    bench.db.run("SELECT pg_reload_conf()")
    wait_for_worker(bench.db, other_than=pid)


def _drop_cached_file(bench: Bench) -> bool:
    """Takes the spill file out of the page cache. False if there is none, or no right to."""
    pid, prefix = wait_for_worker(bench.db), f"{bench.cluster.data}/#"
    maps = [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if prefix in line]
    files = [fd for fd in Path(f"/proc/{pid}/fd").iterdir() if prefix in os.path.realpath(fd)]
    if not maps or os.geteuid() != 0:
        return False
    start, end = (int(address, 16) for address in maps[0].split()[0].split("-"))
    with open(files[0], "rb") as file, open(os.pidfd_open(pid), "rb") as process:
        os.fsync(file)
        for first in range(start, end, 1 << 30):  # a call takes less than 2 GB
            span = (ctypes.c_size_t * 2)(first, min(1 << 30, end - first))
            call = PROCESS_MADVISE, process.fileno(), span, 1, MADV_PAGEOUT, 0
            if ctypes.CDLL(None).syscall(*call) < 0:
                return False
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return True


def _wait_for_all_parts(bench: Bench) -> None:
    """An index that is on a GPU and the host gets its short codes a part at a time."""
    held = -1
    while (now := bench.db.value("SELECT short_code_bytes FROM pgexact_resident")) != held:
        held = now
        time.sleep(1.5)


def _cold_time(bench: Bench, metric: str) -> str:
    times = []
    for query in range(COLD_SEARCHES):
        if not _drop_cached_file(bench):
            return ""
        times.append(seconds(bench.statement(top_ten(metric, query), "required")))
    return duration(statistics.median(times))


def beyond_memory(bench: Bench) -> None:
    vectors = load_indexed(bench, 1_000_000)
    third = bench.db.value("SELECT pg_relation_size('exact')") // 3 >> 20
    columns = "one client", "against fitting", "32 clients, a second", "cold file", "short codes"
    heading(f"Top 10 of {vectors.name}, by the worker's memory", "device", "limit", *columns)
    sql = top_ten(vectors.metric, ":n")
    for device in each_device(bench):
        limits = {"it fits": (0, 0), f"{third} MB": (third, third)}
        if device != "cpu":
            limits[f"{third} MB, and the host's memory"] = third, 0
        fitting = 0.0
        for name, (device_mb, host_mb) in limits.items():
            if device_mb:
                _set_limits(bench, device_mb, host_mb)
            short_codes = load_resident(bench).split(", ")[-1]
            _wait_for_all_parts(bench)
            alone = searches(bench, f"-c {REQUIRED}", 1, 100, sql).mean
            crowd = searches(bench, f"-c {REQUIRED}", 32, 20, sql).rate
            fitting = fitting or alone
            cells = duration(alone), f"{alone / fitting:.2f}×", f"{crowd:,.0f}"
            row(device, name, *cells, _cold_time(bench, vectors.metric), short_codes)
        _set_limits(bench, 0, 0)
