"""Race imports against registration and undo, and fork meanwhile. Run by test_races.py.

Arguments: the number of races and of forks. Each race has a package of its own, so that the forks
can meet any number of them half done. A hang ends the process with every thread's stack.
"""

import faulthandler
import importlib
import os
import random
import shutil
import signal
import sys
import threading
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lazypatch

PATIENCE = 60  # seconds
CORE = """
import time
time.sleep(0)
def f(): return ()
time.sleep(0)
class C:
    def method(self): return ()
"""


def label(name):
    return lambda wrapped, instance, args, kwargs: (*wrapped(*args, **kwargs), name)


def slow_label(name):
    def decorator(function):
        time.sleep(0)  # lets another thread change the stack while this layer is being built
        return lambda *args: (*function(*args), name)

    return decorator


def write_package(name):
    folder = Path(name)
    folder.mkdir()
    (folder / "__init__.py").write_text("")
    (folder / "core.py").write_text(CORE)
    (folder / "user.py").write_text(f"from {name}.core import f")
    importlib.invalidate_caches()


def together(pool, chance, *tasks):
    """Start the tasks at nearly the same moment, and return their results."""
    barrier = threading.Barrier(len(tasks))

    def run(task, delay):
        barrier.wait()
        time.sleep(delay)
        return task()

    delays = [chance.choice([0, chance.random() / 1000]) for _ in tasks]
    return list(pool.map(run, tasks, delays))


def import_module(name):
    try:
        return importlib.import_module(name)
    except KeyError as error:
        # CPython's own race: it pops a finished package from sys.modules and puts it back, while
        # another thread has just seen it there and looks it up again.
        innermost = traceback.extract_tb(error.__traceback__)[-1]
        if innermost.name != "_find_and_load_unlocked":
            raise
        return importlib.import_module(name)


def race(pool, number):
    chance, package = random.Random(number), f"race{number}"
    write_package(package)
    f, method = f"{package}.core:f", f"{package}.core:C.method"
    callbacks = []
    before = lazypatch.around(f, label("before"), order=0)
    doomed = lazypatch.wrap(f, slow_label("doomed"), order=1)

    def importer(module):
        def task():
            seen = import_module(f"{package}.{module}").f()
            assert seen.count("before") == 1 and len(set(seen)) == len(seen), seen

        return task

    def register():
        return [
            lazypatch.wrap(f, slow_label("during"), order=2),
            lazypatch.around(method, label("during")),
            lazypatch.on_import(f"{package}.core", callbacks.append),
        ]

    def come_and_go():
        doomed.undo()
        with lazypatch.group("fleeting") as group:
            lazypatch.around(f, label("fleeting"), order=3)
            lazypatch.wrap(method, slow_label("fleeting"))
        group.undo()

    during, *_ = together(pool, chance, register, come_and_go, importer("core"), importer("user"))
    core, user = sys.modules[f"{package}.core"], sys.modules[f"{package}.user"]
    seen = {"f": core.f(), "copy": user.f(), "method": core.C().method(), "calls": len(callbacks)}
    both = ("before", "during")
    assert seen == {"f": both, "copy": both, "method": ("during",), "calls": 1}, seen
    assert [patch.state for patch in (before, *during)] == ["applied"] * 4

    together(pool, chance, *(patch.undo for patch in (before, *during)))
    functions = {"f": core.f, "copy": user.f, "method": core.C.method}
    left = [name for name, held in functions.items() if held.__code__.co_filename != core.__file__]
    assert not left, f"undo left a wrapper on {left}"
    for name in (package, core.__name__, user.__name__):
        del sys.modules[name]
    shutil.rmtree(package)


def patch_in_child():
    """One patch that waits for its import and one that applies at once, from a new thread."""
    early = lazypatch.around("forked.core:f", label("early"))
    import forked.user

    late = lazypatch.wrap("forked.core:f", slow_label("late"))
    assert forked.user.f() == ("early", "late")
    early.undo()
    late.undo()
    assert forked.user.f() == ()


def fork():
    pid = os.fork()
    if pid == 0:
        status = 1
        try:
            signal.alarm(PATIENCE // 2)
            with ThreadPoolExecutor(1) as pool:
                pool.submit(patch_in_child).result()
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def main(races, forks):
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    faulthandler.register(signal.SIGALRM, chain=True)
    sys.path.insert(0, os.getcwd())
    sys.dont_write_bytecode = True
    sys.setswitchinterval(1e-5)
    write_package("forked")
    problems, forked = [], 0
    with ThreadPoolExecutor(5) as pool:
        for number in range(races):
            signal.alarm(PATIENCE)
            running = pool.submit(race, pool, number)
            if forked < forks * (number + 1) // races:
                time.sleep(random.Random(-number).random() / 250)
                forked += 1
                if status := fork():
                    problems.append(f"the child forked in race {number} ended with {status}")
            if error := running.exception():
                problems.append(f"race {number}: {''.join(traceback.format_exception(error))}")
                lazypatch.uninstall()
    if problems:
        sys.exit("\n".join([*problems[:5], f"{len(problems)} problems"]))
    print(f"{races} races, {forked} forks, {len(lazypatch.patches())} patches left")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
