import ctypes
import os
import re
import shutil
import subprocess
import uuid
from collections import defaultdict
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from harness.cluster import (
    Cluster,
    create_extensions,
    has_pgvector,
    on_demand,
    program,
    wait_for_worker,
    wait_until,
    with_worker,
)
from reference import assert_no_trouble

OPENCL_VENDORS = Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors"))
DEVICES = ["cpu", "cuda", "vulkan", "opencl"]
# A software renderer is slow, so of the tests that run on each device it gets only these.
ON_SOFTWARE_VULKAN = {
    "test_check_agrees_from_sql_and_from_a_shell[vulkan]",
    "test_every_metric_type_and_width_matches_seq_scan[vulkan-real[]]",
    "test_extreme_magnitudes_match_seq_scan[vulkan-real[]]",
    "test_every_listed_condition_runs_inside_the_pass[vulkan]",
    "test_whole_blocks_restrict_the_pass[vulkan]",
    "test_index_returns_the_rows_of_the_table[vulkan-1024-900-jaccard]",
    "test_index_loads_once_and_follows_changed_pages[vulkan]",
    "test_new_rows_are_found_at_once[vulkan]",
    "test_every_metric_on_every_type_matches_numpy[vulkan-float8[]]",
    "test_pairs_and_groups_for_every_metric_and_type[vulkan-real[]]",
    "test_kmeans_is_the_same_in_any_place_and_memory[vulkan]",
}


def has_gpu():
    tool = shutil.which("nvidia-smi")
    return bool(tool) and b"GPU" in subprocess.run([tool, "-L"], capture_output=True).stdout


# For long tests. Without a GPU they skip OpenCL, as they do Vulkan.
QUICK_DEVICES = [
    *DEVICES[:-1],
    pytest.param("opencl", marks=pytest.mark.skipif(not has_gpu(), reason="no NVIDIA GPU")),
]


def has_opencl():
    try:
        ctypes.CDLL("libOpenCL.so.1")
    except OSError:
        return False
    return any(OPENCL_VENDORS.glob("*.icd"))


@cache
def vulkan_kind():
    """Returns "gpu", "software" or None. A device that fails its check still counts."""
    command = [program("pgexact-worker"), "--check", "--device=vulkan"]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    if re.search("built without Vulkan|Vulkan: (no driver|libvulkan)", report):
        return None
    return "software" if re.search("llvmpipe|SwiftShader", report) else "gpu"


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Comes before the fixtures, which would start a cluster."""
    on_vulkan = hasattr(item, "callspec") and "vulkan" in item.callspec.id.split("-")
    is_chosen = "PGEXACT_ALL_ON_VULKAN" in os.environ or item.name in ON_SOFTWARE_VULKAN
    if on_vulkan and not is_chosen and vulkan_kind() == "software":
        pytest.skip("Vulkan has no GPU, and PGEXACT_ALL_ON_VULKAN is not set")


def pytest_terminal_summary(terminalreporter):
    """Ends the output with each reason for skipping, and the files that it applied to."""
    files = defaultdict(list)
    for report in terminalreporter.stats.get("skipped", []):
        name = Path(report.nodeid.split("::")[0]).stem.removeprefix("test_")
        files[report.longrepr[2].removeprefix("Skipped: ")].append(name)
    if files:
        terminalreporter.section("skipped")
    for reason, names in sorted(files.items(), key=lambda item: -len(item[1])):
        terminalreporter.line(f"{len(names)} skipped, because: {reason}")
        terminalreporter.line(f"    in {', '.join(sorted(set(names)))}")


@pytest.fixture(scope="session")
def settings_for():
    """A place is "backend", with no preload, or a device of a worker that must do all the work."""
    gpu, opencl = has_gpu(), has_opencl()

    def settings(place):
        if place == "cuda" and not gpu:
            pytest.skip("no NVIDIA GPU")
        if place == "vulkan" and vulkan_kind() is None:
            pytest.skip("no Vulkan loader or driver, or a worker built without it")
        if place == "opencl" and not opencl:
            pytest.skip("no OpenCL loader or driver")
        if place == "backend":
            return {}
        return with_worker(place) | {"pgexact.offload": "required", "pgexact.threads": 2}

    return settings


@pytest.fixture(params=[dict, on_demand], ids=["preloaded", "on_demand"])
def mode(request):
    """Adapts a worker's settings to each way in which it can be started."""
    return request.param


@pytest.fixture(scope="session")
def clusters(settings_for):
    """Returns the running cluster of a place, which all tests share."""
    started = {}

    def cluster_for(place):
        if place not in started:
            started[place] = Cluster(settings_for(place)).__enter__()
            with started[place].connect() as admin:
                admin.run("CREATE DATABASE ready")
            with started[place].connect("ready") as template:
                create_extensions(template)
        return started[place]

    yield cluster_for
    for cluster in started.values():
        cluster.remove()


@contextmanager
def fresh_database(cluster):
    name = f"test_{uuid.uuid4().hex}"
    with cluster.connect() as admin:
        admin.run(f"CREATE DATABASE {name} TEMPLATE ready STRATEGY file_copy")
        with cluster.connect(name) as db:
            db.cluster, db.name = cluster, name
            db.another = lambda: cluster.connect(name)
            if cluster.settings:
                wait_for_worker(db)
            db.run("SELECT pgexact_stats_reset()")
            yield db
        try:
            admin.run(f"DROP DATABASE {name} (FORCE)")
        finally:
            wait_until(cluster.accepts_connections, "the server, if it has crashed")
            assert_no_trouble(cluster)


@pytest.fixture(params=["backend", *DEVICES])
def place(request):
    return request.param


@pytest.fixture
def db(clusters, place):
    """An empty database with the extensions, in each place."""
    with fresh_database(clusters(place)) as connection:
        yield connection


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture
def worker_db(clusters, device):
    with fresh_database(clusters(device)) as connection:
        yield connection


@pytest.fixture
def backend_db(clusters):
    with fresh_database(clusters("backend")) as connection:
        yield connection


@pytest.fixture
def with_pgvector(clusters):
    with clusters("backend").connect() as connection:
        if not has_pgvector(connection):
            pytest.skip("pgvector is not installed")


@pytest.fixture(params=["real[]", "float8[]", "vector", "halfvec"])
def sql_type(request):
    if not request.param.endswith("[]"):
        request.getfixturevalue("with_pgvector")
    return request.param
