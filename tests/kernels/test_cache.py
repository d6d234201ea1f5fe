import os
import subprocess
import sys
import time

from unstill.kernels.cache import prune_cache

PROGRAM = """
from probe.main import answer
print(answer(1), sum(answer.stats.cache_hits.values()))
"""


def write_helper(directory, addend):
    source = f"from unstill.kernels.jit import inline_kernel\n@inline_kernel\ndef add(x):\n    return x + {addend}\n"
    (directory / "probe" / "helper.py").write_text(source)


def run_program(directory, cache):
    environment = os.environ | {"UNSTILL_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=directory, env=environment, text=True).split()


def test_cache_is_reused_but_never_stale_damaged_or_required(tmp_path):
    (tmp_path / "probe").mkdir()
    imports = "from probe import helper\nfrom unstill.kernels.jit import kernel\n"
    (tmp_path / "probe" / "main.py").write_text(f"{imports}@kernel\ndef answer(x):\n    return helper.add(x)\n")
    write_helper(tmp_path, 1)
    cache = tmp_path / "cache"
    assert run_program(tmp_path, cache) == ["2", "0"]
    assert run_program(tmp_path, cache) == ["2", "1"]

    write_helper(tmp_path, 5)
    assert run_program(tmp_path, cache) == ["6", "0"]

    entry = max(cache.glob("probe.*"), key=lambda path: path.stat().st_mtime_ns)
    entry.write_bytes(entry.read_bytes()[:-100])
    assert run_program(tmp_path, cache) == ["6", "0"]
    assert run_program(tmp_path, entry / "cannot-be-made") == ["6", "0"]


def test_pruning_deletes_only_old_cache_entries(tmp_path):
    ages_in_days = {"unstill.a.f-" + "0" * 20: 31, "unstill.a.f-" + "1" * 20: 29, "notes.txt": 400}
    for name, age in ages_in_days.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - age * 86400,) * 2)
    prune_cache(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == set(list(ages_in_days)[1:])
