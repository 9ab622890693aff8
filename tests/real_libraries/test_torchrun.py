"""Patches reach every process of a torchrun job."""

import json

import pytest

from tests.recipes.megatron_cpu.support import torchrun


@pytest.mark.heavy
def test_ranks_and_their_data_loader_workers_are_patched_exactly_once(project):
    project.write(
        {
            "m.py": "def f(): return 0",
            "count.py": """
                import lazypatch

                lazypatch.wrap("m:f", lambda f: lambda: f() + 1)
            """,
            "train.py": """
                import json, os, pathlib
                import lazypatch
                import torch
                from m import f

                def probe():
                    return f(), len(lazypatch.patches()), os.getpid()

                class Probes(torch.utils.data.Dataset):
                    def __len__(self):
                        return 1

                    def __getitem__(self, index):
                        return probe()

                if __name__ == "__main__":
                    seen = [probe()]
                    for start in ("fork", "spawn", "forkserver"):
                        seen += torch.utils.data.DataLoader(
                            Probes(), batch_size=None, num_workers=1, multiprocessing_context=start
                        )
                    pathlib.Path("rank" + os.environ["RANK"]).write_text(json.dumps(seen))
            """,
        }
    )
    torchrun(project, 2, "train.py", patches="count.py")
    seen = [probe for path in project.root.glob("rank?") for probe in json.loads(path.read_text())]
    assert len({pid for _, _, pid in seen}) == 8
    assert [(calls, patches) for calls, patches, _ in seen] == [(1, 1)] * 8
