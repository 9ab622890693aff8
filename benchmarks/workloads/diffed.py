"""Importing megatron.core with a diff of 20 files, at import or on the disk.

``prepare FOLDER`` makes two copies of the package there, and the diff. ``diff FOLDER`` and ``disk
FOLDER`` each print the seconds of one import. torch is imported before the clock starts.
"""

import difflib
import json
import shutil
import sys
import time
from importlib import import_module
from pathlib import Path

FILES, HUNKS = 20, 3


def prepare(folder: Path) -> None:
    root = Path(import_module("megatron.core").__file__).parents[2]
    names = [name for name in sys.modules if name.startswith("megatron.core.")]
    files = [Path(sys.modules[name].__file__ or "") for name in names]
    files = sorted(filter(Path.is_file, files), key=lambda file: -file.stat().st_size)[:FILES]
    for copy in ("diff", "disk"):
        shutil.copytree(root / "megatron", folder / copy / "megatron")
    diff = []
    for file in files:
        old, path = file.read_text().splitlines(keepends=True), file.relative_to(root)
        new = [*old, "PATCHED = True\n"]
        for hunk in range(1, HUNKS):
            new[len(old) * hunk // HUNKS] += "\n"
        new = "".join(new).splitlines(keepends=True)
        (folder / "disk" / path).write_text("".join(new))
        diff += difflib.unified_diff(old, new, f"a/{path}", f"b/{path}")
    (folder / "fix.patch").write_text("".join(diff))


def measure(copy: str, folder: Path) -> float:
    import_module("torch")
    sys.path.insert(0, str(folder / copy))
    start = time.process_time()
    if copy == "diff":
        import_module("lazypatch").apply_diff(folder / "fix.patch")
    import_module("megatron.core")
    seconds = time.process_time() - start
    modules = [module for name, module in sys.modules.items() if name.startswith("megatron.")]
    assert sum("PATCHED" in vars(module) for module in modules) == FILES
    return seconds


if __name__ == "__main__":
    action, folder = sys.argv[1], Path(sys.argv[2])
    print(json.dumps(prepare(folder) if action == "prepare" else measure(action, folder)))
