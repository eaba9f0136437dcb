"""The source keeps to the layers that docs/internals/architecture.md lists."""

import re
from pathlib import Path

REPO = Path(__file__).parents[2]
SOURCES = {
    str(path.relative_to(REPO / "src")): path.read_text()
    for path in (REPO / "src").rglob("*")
    if path.suffix in (".h", ".cc", ".cu", ".cuh", ".cl", ".comp", ".glsl")
}
LAYERS = re.findall(
    r"^\| `src/([\w/]+)` \|", (REPO / "docs/internals/architecture.md").read_text(), re.M
)


def layer_of(file):
    """The place in the list of the longest folder that holds the file."""
    return LAYERS.index(max((name for name in LAYERS if file.startswith(f"{name}/")), key=len))


def includes_of(file):
    return [name for name in re.findall(r'#include "(.*)"', SOURCES[file]) if name in SOURCES]


def files_with(pattern, outside):
    return [f for f in SOURCES if re.search(pattern, SOURCES[f]) and not f.startswith(outside)]


def test_includes_point_up_the_list():
    wrong = [(f, i) for f in SOURCES for i in includes_of(f) if layer_of(i) > layer_of(f)]
    assert len(SOURCES) > 100 and wrong == []


def test_the_backend_includes_nothing_of_the_worker_or_a_gpu():
    gpu = r'#include "(worker|device/(cuda|vulkan|opencl))/'
    assert files_with(gpu, ("worker/", "device/cuda/", "device/vulkan/", "device/opencl/")) == []


def test_only_storage_knows_the_page_format():
    assert files_with(r'format::|"format/', ("format/", "extension/index/storage/")) == []


def test_only_codecs_and_devices_know_a_representation():
    assert files_with(r'"codec/\w+/|RowCoefficients', ("codec/", "device/", "jobs/")) == []


def test_only_the_pg_folder_tests_the_server_version():
    assert files_with("PG_VERSION_NUM|PGEXACT_HAS_READ_STREAMS", "extension/pg/") == []


def test_every_header_opens_with_a_comment():
    assert [f for f in SOURCES if f.endswith(".h") and not SOURCES[f].startswith("//")] == []
