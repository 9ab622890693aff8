"""After any sequence of steps, every copy has what was last applied."""

import functools
import importlib
import random
import sys

import pytest

from lazypatch.mindspeed import MindSpeedPatchesManager as manager
from tests.mindspeed.support import a_wrapper, apply, b_decorator, c_wrapper, register
from tests.support import M, two

pytestmark = pytest.mark.forked


def three(*args):
    """Defined here, because a copy in a replacement's own module is a special case."""
    return 3


@pytest.mark.parametrize("seed", range(8))
def test_any_history_gives_what_is_registered(project, seed):
    files = {"m.py": M, "lib.py": M, "spec.py": "from lib import f as impl"}
    files |= {f"u{index}.py": "from m import f\nfrom spec import impl" for index in range(8)}
    project.write(files)
    choose = random.Random(seed).choice
    homes = {"m.f": "f", "spec.impl": "impl"}
    in_force = dict.fromkeys(homes, 1)
    for _ in range(150):
        name = choose(list(homes))
        step = choose(["wrap", "wrap", "replace", "unwrap", "import", "apply", "apply", "remove"])
        if step == "wrap":
            register(name, choose([a_wrapper, b_decorator, c_wrapper]))
        elif step == "replace":
            register(name, choose([two, three]), force_patch=True)
        elif step == "unwrap" and name in manager.patches_info:
            manager.remove_wrappers(name, choose(["a_wrapper", "b_decorator"]), False)
        elif step == "import":
            module = importlib.import_module(f"u{choose(range(8))}")
            globals()[homes[name]] = getattr(module, homes[name])  # a copy where we register
        elif step == "remove":
            manager.remove_patches()
            in_force = dict.fromkeys(homes, 1)
        elif step == "apply":
            apply()
            for name, patch in manager.patches_info.items():
                value = patch.patch_func or (lambda: 1)
                in_force[name] = functools.reduce(lambda f, w: w(f), patch.wrappers, value)()
        for module in filter(
            None, map(sys.modules.get, [__name__, *(file[:-3] for file in files)])
        ):
            for name, last in homes.items():
                if last in vars(module):
                    expected = 1 if module.__name__ == "lib" else in_force[name]
                    assert getattr(module, last)() == expected
