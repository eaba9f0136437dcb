"""What only the vulkan device has: its choice of GPU, and its driver's failures."""

import json

import pytest

from conftest import vulkan_kind
from harness.cluster import Cluster, program, wait_for_worker, with_worker
from load import fallbacks, join, search, tables_in, worker
from scans import FORCE_INDEX


@pytest.fixture
def db(settings_for, monkeypatch):
    """Its worker's Vulkan calls go through the layer of test/faults."""
    cluster = Cluster(settings_for("vulkan") | {"pgexact.cards": "0"})
    layer = {
        "name": "VK_LAYER_PGEXACT_faulty",
        "type": "GLOBAL",
        "library_path": program("faulty_vulkan_layer.so"),
        "api_version": "1.3.0",
        "implementation_version": "1",
        "description": "fails on request",
    }
    manifest = cluster.folder / "layer.json"
    manifest.write_text(json.dumps({"file_format_version": "1.1.2", "layer": layer}))
    manifest.chmod(0o644)
    monkeypatch.setenv("VK_LAYER_PATH", str(cluster.folder))
    monkeypatch.setenv("VK_INSTANCE_LAYERS", layer["name"])
    with tables_in(cluster) as connection:
        wait_for_worker(connection)
        connection.run(f"{FORCE_INDEX}; SET pgexact.offload = always")
        yield connection


def set_fault(db, word):
    (db.cluster.data / "fault").write_text(word)


@pytest.mark.parametrize(("fault", "statement"), [("lost", join), ("lost_waiting", search)])
def test_lost_device_changes_no_answer_and_restarts_the_worker(db, fault, statement):
    pid = wait_for_worker(db)
    set_fault(db, fault)
    statement(db, 1)
    set_fault(db, "")
    assert fallbacks(db) == {"worker failed": 1}
    wait_for_worker(db, other_than=pid)
    assert "ErrorDeviceLost" in db.cluster.log.read_text()
    db.run("SET pgexact.offload = required")
    statement(db, 2)


def test_driver_out_of_memory_leaves_the_worker_running(db):
    set_fault(db, "full")
    search(db, 0)
    join(db, 1)
    assert fallbacks(db) == {"no device memory": 2}
    set_fault(db, "")
    db.run("SET pgexact.offload = required")
    join(db, 2)
    assert worker(db, "restarts") == 0


def test_wait_that_runs_out_of_memory_is_repeated(db):
    set_fault(db, "full_waiting")
    db.run("SET pgexact.offload = required")
    search(db, 0)
    join(db, 1)
    assert worker(db, "restarts") == 0


@pytest.mark.parametrize("has_driver", [True, False], ids=["software", "none"])
def test_auto_passes_over_vulkan_without_a_gpu(monkeypatch, has_driver):
    if vulkan_kind() is None or (has_driver and vulkan_kind() != "software"):
        pytest.skip("Vulkan is absent, or has a GPU")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    if not has_driver:
        monkeypatch.setenv("VK_DRIVER_FILES", "/nonexistent.json")
    with Cluster(with_worker("auto")) as cluster, cluster.connect() as db:
        db.run("CREATE EXTENSION pgexact")
        wait_for_worker(db)
        assert worker(db, "device") == "cpu"
        driver = db.value("SELECT detail FROM pgexact_check() WHERE name = 'driver'")
        assert f"Vulkan: no driver {'offers' if has_driver else 'is installed'}" in driver
