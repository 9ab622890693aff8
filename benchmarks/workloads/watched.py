"""Seconds per call of a patched function that has run before, with and without a holder."""

import json
import sys
import time
import timeit
import types

import lazypatch

SOURCE = """
def free(x): return x
def held(x): return x
def replaced(x): return x
TABLE = [held, replaced]
"""

module = sys.modules["library"] = types.ModuleType("library")
exec(SOURCE, vars(module))
for name in ("free", "held"):
    lazypatch.around(f"library:{name}", lambda f, _, args, kwargs: f(*args, **kwargs), early=False)
lazypatch.replace("library:replaced", lambda x: x, early=False)
found = {}
for name in ("free", "held", "replaced"):
    timer = timeit.Timer(f"it.{name}(1)", "it = module", time.process_time, {"module": module})
    found[name] = min(timer.repeat(20, 5_000)) / 5_000
print(json.dumps(found))
