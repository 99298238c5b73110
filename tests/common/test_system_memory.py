"""The memory that is available, in containers and under ulimit."""

import subprocess
import sys

import psutil
import pytest

from mklearn.common.memory import available_memory

V1 = {"memory.limit_in_bytes": 5000, "memory.usage_in_bytes": 3000}
V2 = {"memory.max": 5000, "memory.high": "max", "memory.current": 3000}


@pytest.mark.parametrize(
    ("line", "folder", "files", "expected"),
    [
        ("0::/job/step", "job", V2, 2000),
        (
            "0::/job",
            "job",
            V2 | {"memory.stat": "inactive_file 500\nactive_file 2000\nanon 9"},
            4500,
        ),
        ("0::/job", "job", V2 | {"memory.max": "max", "memory.high": 4000}, 1000),
        ("0::/job", "job", V2 | {"memory.high": 2000}, 0),
        ("4:memory:/job", "memory/job", V1, 2000),
        ("4:memory:/docker/0123", "memory", V1 | {"memory.stat": "total_active_file 700"}, 2700),
        ("4:cpu,memory:/", "cpu,memory", V1, 2000),
    ],
)
def test_a_container_limits_it(tmp_path, line, folder, files, expected):
    assert available_memory(tmp_path) > 10**7
    contents = {f"sys/fs/cgroup/{folder}/{name}": value for name, value in files.items()}
    for path, value in {"proc/self/cgroup": line, **contents}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{value}\n")
    assert available_memory(tmp_path) == expected


PROGRAM = """
import resource, numpy as np, psutil
from mklearn import MKLRidge
from mklearn.kernels import Gaussian

X = np.random.RandomState(0).randn(8000, 2)
model = MKLRidge([Gaussian(columns=0), Gaussian(columns=1)], memory_limit={limit})
model.fit(X[:300], X[:300, 0])  # BLAS has now mapped its buffers.
cap = psutil.Process().memory_info().vms + 300 * 2**20  # One n x n matrix would take 512 MB.
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
print(model.fit(X, np.sin(X[:, 0])).duality_gap_ <= 1e-4)
try:
    Gaussian()(X)
except MemoryError as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux enforces a limit on address space")
@pytest.mark.parametrize("limit", [None, 1e12])
def test_a_fit_keeps_within_ulimit(limit):
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM.format(limit=limit)], text=True
    )
    assert printed.startswith("True\nThat Gram matrix needs 1,024 MB, but only")
