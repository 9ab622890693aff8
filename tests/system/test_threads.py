"""Threads that meet on one name or on lazypatch's own imports, and forks in the middle of that.

``LONG_TESTS=1`` runs twenty times as many rounds.

The time limit is only there to end a hang, so it is generous. Free-threaded Python stops all
threads to set a function's name, and on a busy machine that turns four seconds into a minute.
"""

import os

import pytest

from tests.support import M

SCALE = 20 if os.environ.get("LONG_TESTS") else 1
FILES = {"m.py": M, "u.py": "from m import f", "v.py": "from u import f as g"}
PRELUDE = """
    import faulthandler, os, sys, threading, time
    faulthandler.dump_traceback_later(3000 if os.environ.get("LONG_TESTS") else 600, exit=True)
    sys.setswitchinterval(1e-5)
    import lazypatch
    threading.excepthook = lambda failure: (sys.excepthook(*failure[:3]), os._exit(1))

    def start(*tasks):
        threads = [threading.Thread(target=task) for task in tasks]
        for thread in threads:
            thread.start()
        return threads

    def finish(threads):
        for thread in threads:
            thread.join()

    def plus(amount):
        return lambda wrapped, *_: wrapped() + amount
"""


def run(project, program):
    project.write(FILES)
    return project.code(PRELUDE + program, timeout=None)


def test_two_threads_on_one_name(project):
    """Each sees its own patch in every copy when the call returns, and no longer after undo."""
    program = f"""
    import m, u, v
    original = m.f

    def churn(target, bit):
        def task():
            for _ in range({300 * SCALE}):
                with lazypatch.around(target, plus(bit), aliases=True):
                    assert m.f() & u.f() & v.g() & bit
                assert not (m.f() | u.f() | v.g()) & bit
        return task

    finish(start(churn("m:f", 2), churn("m:f", 4), churn("v:g", 8)))
    print(m.f is u.f is v.g is original)
    """
    assert run(project, program) == "True\n"


def test_search_for_copies_does_not_ask_the_garbage_collector(project):
    """On free-threaded Python each question stops all other threads."""
    program = """
    import gc, m, u, v
    asked = []
    sys.addaudithook(lambda event, _: event.startswith("gc.") and asked.append(event))
    with lazypatch.around("m:f", plus(2)):
        print(v.g(), len(sys.modules) > 32)
    gc.get_objects()
    print(v.g(), asked)
    """
    assert run(project, program) == "3 True\n1 ['gc.get_objects']\n"


def test_two_threads_undo_one_replacement_while_a_third_imports(project):
    count = 150 * SCALE
    project.write({f"w{n}.py": "from two import f, h\nfrom fast import g" for n in range(count)})
    project.write({"two.py": M + "\ndef h(): return 1", "fast.py": "def g(): return 2"})
    program = f"""
    import fast, two
    stop = threading.Event()

    def churn(target):
        def task():
            while not stop.is_set():
                lazypatch.replace(target, fast.g).undo()
        return task

    threads = start(churn("two:f"), churn("two:h"))
    users = [__import__(f"w{{n}}") for n in range({count})]
    stop.set()
    finish(threads)
    print({{(user.f is two.f, user.h is two.h, user.g is fast.g) for user in users}})
    """
    assert run(project, program) == "{(True, True, True)}\n"


@pytest.mark.parametrize("had_a_patch", [False, True])
def test_other_thread_comes_or_goes_with_the_same_replacement_at_each_step(project, had_a_patch):
    """The race above without luck: in round n, the other thread runs as the nth call returns."""
    project.write({"two.py": M + "\ndef h(): return 1", "fast.py": "def g(): return 2"})
    program = f"""
    import _imp, importlib, itertools, pathlib, fast, two
    others = []

    def toggle():
        if others:
            others.pop().undo()
        else:
            others.append(lazypatch.replace("two:h", fast.g))

    def interrupt(frame, event, _):
        global left
        if event == "return" and not _imp.lock_held() and (left := left - 1) == 0:
            finish(start(toggle))

    lazypatch.replace("two:f", fast.g).undo()
    for step in itertools.count(1):
        if {had_a_patch}:
            toggle()
        pathlib.Path(f"w{{step}}.py").write_text("from two import f, h; from fast import g")
        importlib.invalidate_caches()
        left = step
        sys.setprofile(interrupt)
        patch = lazypatch.replace("two:f", fast.g)
        sys.setprofile(None)
        user = __import__(f"w{{step}}")
        patch.undo()
        if others:
            toggle()
        assert (user.f, user.h, user.g) == (two.f, two.h, fast.g), step
        del sys.modules[user.__name__]
        if left > 0:
            break
    print(step > 20)
    """
    assert run(project, program) == "True\n"


@pytest.mark.parametrize(
    ("step", "how"),
    [("patch", "__import__('u')"), ("undo", "__import__('u')"), ("patch", "importlib.reload(u)")],
)
def test_module_that_importlib_is_moving_to_the_end_of_sys_modules(project, how, step):
    """importlib takes the module out and puts it back, and the thread can lose its turn between."""
    program = f"""
    import functools, importlib, m
    is_out = threading.Event()

    class Pause:  # in C, and after `hold` has returned, so that importlib's frame is the innermost
        __del__ = staticmethod(functools.partial(time.sleep, 0.3))

    def hold(frame, event, _):
        if event == "c_return" and "u" not in sys.modules and frame.f_locals.get("module"):
            if hasattr(frame.f_locals["module"], "f"):
                sys.setprofile(None)
                is_out.set()
                return Pause()

    lazypatch.around("m:f", plus(2)).undo()
    if "reload" in {how!r}:
        import u
    if {step == "undo"}:
        patch = lazypatch.around("m:f", plus(2))
    threads = start(lambda: (sys.setprofile(hold), {how}))
    is_out.wait()
    time.sleep(0.05)
    patch.undo() if {step == "undo"} else lazypatch.around("m:f", plus(2))
    finish(threads)
    print(sys.modules["u"].f is m.f)
    """
    assert run(project, program) == "True\n"


def test_verify_blames_no_patch_that_is_on_its_way(project):
    program = f"""
    import m, u

    def churn():
        for _ in range({200 * SCALE}):
            lazypatch.around("m:f", plus(2)).undo()
            lazypatch.around((m, "f"), plus(2)).undo()

    threads = start(churn)
    while threads[0].is_alive():
        report = lazypatch.verify()
        assert report.ok, report
    print("ok")
    """
    assert run(project, program) == "ok\n"


LATE = {
    "_ast": "lazypatch.replace('m:TABLE', {})",
    "gc": "lazypatch.verify()",
    "_operator": "lazypatch.around('m:f', plus(2))",
    "hashlib": "lazypatch.fingerprint('m:f')",
    "packaging": "lazypatch.around('m:f', plus(2), requires='wrapt')",
    "wrapt": "lazypatch.around('m:cached', plus(2))",
}


@pytest.mark.parametrize("module", LATE)
def test_thread_that_imports_what_lazypatch_imports_late(project, module):
    """That thread holds the module's lock, and needs the interpreter's import lock to go on."""
    program = f"""
    import m
    m.TABLE, m.cached = {{}}, type("C", (), {{"__call__": print}})()
    inside = threading.Event()

    class Slow:
        def find_spec(self, name, path, target):
            if name == {module!r} and not inside.is_set():
                import _imp
                _imp.release_lock()
                inside.set()
                time.sleep(0.3)
                _imp.acquire_lock()

    sys.modules.pop({module!r}, None)
    sys.meta_path.insert(0, Slow())
    threads = start(lambda: __import__({module!r}))
    inside.wait()
    {LATE[module]}
    finish(threads)
    print("done")
    """
    assert run(project, program) == "done\n"


def test_user_code_does_not_run_under_the_import_lock(project):
    program = """
    import _imp, m, u
    held = []

    def spy(wrapped, instance, args, kwargs):
        held.append(_imp.lock_held())
        return wrapped(*args, **kwargs)

    for target in ("builtins:__import__", "_io:open_code", "os:stat"):
        lazypatch.around(target, spy, aliases=False)
    lazypatch.dummy("gone", version="1")
    lazypatch.replace("w:f", len, expect=lazypatch.fingerprint("m:f"))
    with lazypatch.replace("m:f", len):
        import v
        lazypatch.verify()
    print(len(held) > 10, any(held))
    """
    assert run(project, program) == "True False\n"


@pytest.mark.parametrize("attempt", range(SCALE))
@pytest.mark.posix
def test_uninstall_in_a_child_that_was_forked_meanwhile(project, attempt):
    """The first forks come while the other thread is still loading the engine."""
    program = """
    import signal, warnings, m, u, v
    warnings.simplefilter("ignore")
    original, stop = m.f, threading.Event()

    def churn():
        while not stop.is_set():
            with lazypatch.replace("m:f", lambda: 2), lazypatch.around("u:f", plus(4)):
                pass

    threads, statuses = start(churn), set()
    for number in range(60):
        time.sleep(number % 5 / 2000)
        if not os.fork():
            signal.alarm(20)
            lazypatch.uninstall()
            is_restored = m.f is u.f is v.g is original
            lazypatch.around("m:f", plus(8))
            os._exit(not (is_restored and v.g() == 9))
        statuses.add(os.waitstatus_to_exitcode(os.wait()[1]))
    stop.set()
    finish(threads)
    print(statuses)
    """
    assert run(project, program) == "{0}\n"


@pytest.mark.posix
def test_real_signal_never_leaves_the_import_lock_held(project):
    project.write({"m.py": "def f(): pass"})
    program = """
        import _imp, lazypatch, m, random, signal, sys
        random.seed(0); sys.unraisablehook = id; held = struck = 0
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        lazypatch.around("m:f", print).undo()
        while struck < 1500:
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 5e-4))
                while True: lazypatch.around("m:f", print).undo()
            except KeyboardInterrupt:
                struck += 1
            while _imp.lock_held():
                held += 1; _imp.release_lock()
            lazypatch.uninstall()
        print(held)
    """
    assert project.code(program) == "0\n"


@pytest.mark.posix
@pytest.mark.parametrize("target", ["m:f", "m:TABLE[0]"])
def test_uninstall_restores_all_after_ctrl_c_at_any_call(project, target):
    """Python looks for signals as a function begins, and after a call into C."""
    project.write(FILES)
    program = """
        import itertools, lazypatch, m, u, v, os, sys
        original, steps, chosen = m.f, itertools.count(), None
        m.TABLE, sys.unraisablehook = [1], id

        def interrupt(frame, event, _):
            is_start = event == "call" and not frame.f_code.co_flags & 0x20  # of no generator
            if (is_start or event == "c_return") and "lazypatch" in frame.f_globals["__name__"]:
                if next(steps) == chosen:
                    raise KeyboardInterrupt

        def work():
            sys.setprofile(interrupt)
            lazypatch.replace(os.environ["TARGET"], lambda: 2).undo()
            sys.setprofile(None)

        work()
        steps = itertools.count()
        work()
        count, statuses = next(steps), set()
        for chosen in range(count):
            if not os.fork():
                steps = itertools.count()
                try:
                    work()
                except KeyboardInterrupt:
                    lazypatch.uninstall()
                is_restored = m.f is u.f is v.g is original and m.TABLE == [1]
                lazypatch.replace("m:f", lambda: 3)
                os._exit(not (is_restored and v.g() == 3))
            statuses.add(os.waitstatus_to_exitcode(os.wait()[1]))
        print(count > 500, statuses)
    """
    assert project.code(program, env={"TARGET": target}) == "True {0}\n"
