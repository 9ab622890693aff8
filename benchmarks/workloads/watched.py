"""Seconds per call of a wrapped function that has run before, with and without a holder."""

import json
import sys
import time
import timeit
import types

import lazypatch

SOURCE = """
def free(x): return x
def held(x): return x
TABLE = [held]
"""

module = sys.modules["library"] = types.ModuleType("library")
exec(SOURCE, vars(module))
found = {}
for name in ("free", "held"):
    lazypatch.around(f"library:{name}", lambda f, _, args, kwargs: f(*args, **kwargs), early=False)
    timer = timeit.Timer(f"it.{name}(1)", "it = module", time.process_time, {"module": module})
    found[name] = min(timer.repeat(20, 5_000)) / 5_000
print(json.dumps(found))
