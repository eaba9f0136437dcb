"""Moves the worker from one device to the next."""

from collections.abc import Iterator

from bench.common import Bench
from harness.cluster import program, wait_for_worker

KINDS = ["cuda", "vulkan", "opencl", "cpu"]


def _switch(bench: Bench, device: str) -> None:
    pid = wait_for_worker(bench.db)
    if bench.db.value("SELECT device FROM pgexact_worker") == device:
        return
    bench.db.run(f"ALTER SYSTEM SET pgexact.device = {device}")
    bench.db.run("SELECT pg_reload_conf()")
    wait_for_worker(bench.db, other_than=pid)


def each_device(bench: Bench) -> Iterator[str]:
    """The worker's own device, and then those of --also. Each starts with no resident index."""
    yield bench.device
    for device in bench.other_devices:
        if bench.cluster.call(
            program("pgexact-worker"), "--check", f"--device={device}"
        ).returncode:
            print(f"skipped: the {device} device, which fails its check")
            continue
        _switch(bench, device)
        yield device
    _switch(bench, bench.device)
