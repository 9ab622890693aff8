"""Originals that ran behind a patch's back, and those that only seem to."""

import pytest

from tests.calls.support import Run, needs_monitoring

pytestmark = needs_monitoring
LIBRARY = """
    import functools
    def logged(function):
        @functools.wraps(function)
        def wrapper(*args): return function(*args)
        return wrapper
    def f(*args): return 1
    @logged
    def decorated(): return 1
    @logged
    def sibling(): return 1
    async def later(): return 1
    def steps(): yield 1
    class C:
        def method(self): return 1
        @classmethod
        def made(cls): return 1
        @property
        def size(self): return 1
    class D(C): pass
    HELD = dict(f=f, decorated=decorated, later=later, steps=steps, C=C)
    HELD.update(method=C().method, made=C.made, size=C.size.fget)
    borrower, second = functools.wraps(f)(lambda: 2), f
    class Other: method = functools.wraps(C.method)(lambda self: 2)
    TWINS = [lambda n=n: n for n in range(2)]
    twin = TWINS[0]
    HELD.update(borrower=borrower, other=Other.method)
    def outer(): return HELD["f"]()
    def by_default(function=f): return function()
"""


@pytest.mark.parametrize("patch", ["z.around(target, through)", "z.replace(target, new)"])
@pytest.mark.parametrize(
    ("target", "call"),
    [
        ("m:f", "m.f(); m.HELD['f']()"),
        ("m:f", "[m.f() for _ in range(500)]; m.HELD['f']()"),
        ("m:decorated", "m.HELD['decorated']()"),
        ("m:steps", "list(m.HELD['steps']())"),
        ("m:C.method", "m.HELD['method']()"),
        ("m:C.made", "m.HELD['made']()"),
        ("m:C.size", "m.HELD['size'](m.C())"),
    ],
)
def test_holder_that_calls_is_named(project, patch, target, call):
    patches = f"import m\ntarget, new = {target!r}, lambda *args: 2\n{patch}"
    run = Run(project, LIBRARY, patches, call)
    assert list(run.bypassed) == [target] and "job.py:2;" in run.bypassed[target]


@pytest.mark.parametrize(
    "call",
    [
        "m.by_default()",
        "import threading; t = threading.Thread(target=m.HELD['f']); t.start(); t.join()",
        "import asyncio; asyncio.run(m.HELD['later']())",
        "m.f.__wrapped__()",
    ],
)
def test_other_ways_past_a_patch(project, call):
    patches = "for name in ('f', 'later'): z.around(f'm:{name}', through, early=False)"
    assert len(Run(project, LIBRARY, patches, call).bypassed) == 1


def test_old_class_is_a_bypass_but_what_the_new_one_inherits_is_not(project):
    patches = """
        import m
        class New(m.C):
            def method(self): return super().method()
        z.replace("m:C", New)
    """
    assert not Run(project, LIBRARY, patches, "m.C().method(); m.C.made()").bypassed
    assert Run(project, LIBRARY, patches, "m.C().method(); m.HELD['C']().method()").bypassed


HELPERS = """
    from concurrent.futures import ThreadPoolExecutor
    import m, sched, sys
    original = m.f
    def helper(function): return function() + function()
    def by_name(): return original() + original()
    def in_thread(function, *args):
        thread = threading.Thread(target=function, args=args)
        thread.start()
        thread.join()
    def generator(function):
        yield function()
        yield function()
    async def coroutine(function):
        await asyncio.sleep(0)
        return function() + function()
    class Lazy:
        def __init__(self, function): self.function = function
        def __iter__(self): return iter([self.function(), self.function()])
    def in_pool(function):
        with ThreadPoolExecutor(2) as pool: return list(pool.map(function, range(9)))
"""


@pytest.mark.parametrize(
    ("body", "use"),
    [
        ("helper(f)", "{}"),
        ("z.original('m:f')() + z.original('m:f')()", "{}"),
        ("in_thread(f)", "{}"),
        ("in_thread(helper, f)", "{}"),
        ("in_thread(by_name)", "{}"),
        ("in_pool(f)", "{}"),
        ("generator(f)", "list({})"),
        ("(f() for _ in range(3))", "list({})"),
        ("map(f, range(3))", "list({})"),
        ("Lazy(f)", "list({})"),
        ("coroutine(f)", "asyncio.run({})"),
        ("asyncio.to_thread(helper, f)", "asyncio.run({})"),
        ("sys.modules['sched'].scheduler().enter(0, 0, f).action", "g = {}; g(); g()"),
        ("(f(), generator(f))[1]", "list({})"),
        ("functools.partial(f, 1)", "g = {}; g(); g()"),
    ],
)
def test_patch_may_call_its_original(project, body, use):
    patches = f"{HELPERS}\n    z.around('m:f', lambda f, *_: {body})"
    program = f"import asyncio\nfor _ in range(3): {use.format('m.f()')}"
    run = Run(project, LIBRARY, patches, program)
    assert run.last_line == "lazypatch: 1 of 1 patches ran" and not run.bypassed


KEEPERS = """
    import m
    original, m.kept = m.f, []
    def call_and_keep(function):
        m.kept.append(function)
        return function()
    def call(function): return function()
    def keep_by_name(): m.kept.append(original)
    def ask_once():
        function = z.original("m:f")
        m.kept.append(function)
        return function()
    class Keeper:
        def __init__(self): self.function = original
        def __call__(self): return self.function(), m.kept.append(self.function)
"""


@pytest.mark.parametrize(
    "patch",
    [
        "z.around('m:f', lambda f, *_: (f(), m.kept.append(f)))",
        "z.around('m:f', lambda f, *_: (f(), m.kept.append(functools.partial(f))))",
        "z.around('m:f', lambda f, *_: call_and_keep(f))",
        "z.around('m:f', lambda f, *_: (call(f), m.kept.append(f)))",
        "z.around('m:f', lambda f, *_: (f(), keep_by_name()))",
        "z.wrap('m:f', lambda f: lambda: (f(), m.kept.append(f)))",
        "z.replace('m:f', lambda: (original(), keep_by_name()))",
        "z.replace('m:f', ask_once)",
        "z.replace('m:f', lambda: (z.original('m:f')(), m.kept.append(z.original('m:f'))))",
        "z.replace('m:f', Keeper())",
        "z.around('m:C.method', lambda f, *_: (f(), m.kept.append(f))); m.f = m.C().method",
        "z.around('m:decorated', lambda f, *_: (f(), m.kept.append(f))); m.f = m.decorated",
    ],
)
def test_patch_may_call_its_original_and_keep_it_for_later(project, patch):
    program = "for _ in range(3): m.f(), m.kept.pop()()"
    assert not Run(project, LIBRARY, f"{KEEPERS}\n    {patch}", program).bypassed


@pytest.mark.parametrize(
    "body",
    ["[(list(f()), f())[1]]", "[f(), f()]", "[f() for _ in 'ab']", "map(lambda _: f(), 'ab')"],
)
@pytest.mark.parametrize(
    "verb", ["z.around('m:steps', lambda f, *_:", "z.wrap('m:steps', lambda f: lambda:"]
)
def test_one_call_of_a_patch_may_make_several_generators(project, verb, body):
    program = "for each in m.steps(): list(each)\nfor each in m.steps(): next(each)"
    assert not Run(project, LIBRARY, f"{verb} {body}, early=False)", program).bypassed


@pytest.mark.parametrize(
    ("patch", "call"),
    [
        ("z.wrap('m:f', lambda f: functools.wraps(f)(lambda: f()))", "{}['f']()"),
        ("z.around('m:f', lambda f, *_: (f(), f.__name__, f'{f.__qualname__}'))", "{}['f']()"),
        ("old = m.f; z.replace('m:f', lambda: old() + 1)", "{}['f']()"),
        ("z.replace('m:f', lambda: z.original('m:f')() + 1)", "{}['f']()"),
        ("z.around('m:later', through)", "asyncio.run({}['later']())"),
        ("z.wrap('m:steps', lambda f: functools.wraps(f)(lambda: f()))", "list({}['steps']())"),
    ],
)
def test_bypass_is_seen_of_a_patch_that_keeps_its_original_to_itself(project, patch, call):
    calls = "import asyncio\nfor _ in 'ab': m.f(), list(m.steps()), asyncio.run(m.later())\n"
    assert not Run(project, LIBRARY, f"import m\n{patch}", calls).bypassed
    assert Run(project, LIBRARY, f"import m\n{patch}", calls + call.format("m.HELD")).bypassed


@pytest.mark.parametrize(
    "start",
    [
        "old = m.f; threading.Thread(target=lambda: work(lambda: old()), daemon=True).start()",
        "old = m.f; threading.Thread(target=work, args=(old,), daemon=True).start()",
        "old = m.f; __import__('_thread').start_new_thread(work, (old,))",
        "threading.Thread(target=work, args=(z.original('m:f'),), daemon=True).start()",
    ],
)
def test_patch_may_leave_the_original_to_a_worker_that_it_shares_a_queue_with(project, start):
    patches = f"""
        import m, queue
        tasks = queue.Queue()
        def work(function):
            while True: tasks.get(), function(), tasks.task_done()
        {start}
        z.replace("m:f", lambda: (tasks.put(1), tasks.join()))
    """
    assert not Run(project, LIBRARY, patches, "m.f(), m.f()").bypassed


def test_watching_keeps_no_deleted_variable_alive(project):
    patches = """
        import weakref
        def decorator(f):
            def wrapper(given):
                own = set()
                references = weakref.ref(given), weakref.ref(own)
                f()
                del given, own
                print([each() for each in references])
            return wrapper
        for name in ("f", "decorated"): z.wrap(f"m:{name}", decorator, early=False)
    """
    run = Run(project, LIBRARY, patches, "m.f(set()), m.decorated(set())")
    assert run.result.stdout == "[None, None]\n" * 2


def test_holders_call_is_no_use_of_a_wrapper_in_c(project):
    run = Run(project, LIBRARY, "z.wrap('m:f', functools.cache, early=False)", "m.HELD['f']()")
    assert run.last_line == "lazypatch: 0 of 0 patches ran"


def test_bypass_by_recursion_through_a_table(project):
    library = "def walk(depth): return depth and TABLE[0](depth - 1)\nTABLE = [walk]"
    patches = "import m\nz.around('m:walk', through)"
    assert not Run(project, library, patches, "m.walk(0)").bypassed
    assert "m.py:1;" in Run(project, library, patches, "m.walk(1)").bypassed["m:walk"]


def test_patches_may_come_while_another_thread_runs_the_original(project):
    program = """
        import sys, threading, lazypatch as z
        sys.setswitchinterval(1e-6)
        def call():
            while thread.is_alive(): m.decorated()
        def patch():
            for _ in range(150): z.around("m:decorated", lambda f, *_: f()).undo()
        thread = threading.Thread(target=patch)
        thread.start()
        call()
    """
    Run(project, LIBRARY, "z.around('m:decorated', through, early=False)", program, status=0)


@pytest.mark.parametrize("body", ["helper(f)", "2", "in_thread(by_name)"])
def test_bypass_is_seen_after_the_patch_has_run(project, body):
    patches = f"{HELPERS}\n    z.around('m:f', lambda f, *_: {body})"
    assert Run(project, LIBRARY, patches, "m.f(); m.f(); m.HELD['f']()").bypassed


@pytest.mark.parametrize(
    "patch",
    [
        "z.around('m:f', lambda f, _, args, __: f(*args) if args else 2, early=False)",
        "z.wrap('m:f', lambda f: lambda *args: f(*args) if args else 2, early=False)",
    ],
)
def test_bypass_is_seen_after_a_call_that_had_no_need_of_the_original(project, patch):
    calls = "for _ in range(200): m.f(), m.f(1)\n"
    assert not Run(project, LIBRARY, patch, calls).bypassed
    assert Run(project, LIBRARY, patch, calls + "m.HELD['f']()").bypassed


def test_original_that_is_lent_further_down_is_no_bypass(project):
    library = """
        import functools, threading
        def in_thread(function):
            thread = threading.Thread(target=function)
            thread.start()
            thread.join()
        def background(function): return functools.wraps(function)(lambda: in_thread(function))
        def f(): pass
        def g(): pass
        HELD = f, g
        g = background(g)
    """
    patches = """
        import m
        z.around("m:f", lambda f, *_: m.in_thread(f), aliases=False)
        for target in ("m:f", "m:g"): z.around(target, through)
    """
    assert not Run(project, library, patches, "for _ in range(3): m.f(), m.g()").bypassed


def test_bypass_is_seen_under_two_wrappers_and_of_a_generator(project):
    patches = """
        for target in ("m:f", "m:decorated", "m:steps"):
            z.around(target, through, early=False)
            z.wrap(target, lambda old: lambda: old(), early=False)
    """
    calls = "m.f(), m.decorated(), list(m.steps())\n"
    assert not Run(project, LIBRARY, patches, calls * 2).bypassed
    calls += "m.HELD['f'](), m.HELD['decorated'](), list(m.HELD['steps']())"
    assert len(Run(project, LIBRARY, patches, calls).bypassed) == 3


@pytest.mark.parametrize("patch", ["z.around(e, through", "z.wrap(e, lambda f: lambda: f()"])
def test_wrapper_that_another_patch_shares_is_no_excuse(project, patch):
    patches = f"for e in ('m:f', 'm:outer'): {patch}, early=False)"
    assert list(Run(project, LIBRARY, patches, "m.outer()").bypassed) == ["m:f"]


def test_coroutines_and_generators_that_start_after_the_patch_has_returned(project):
    patches = "for name in ('later', 'steps'): z.around(f'm:{name}', through, early=False)"
    program = """
        import asyncio
        async def main(): await asyncio.gather(*[m.later() for _ in range(200)])
        asyncio.run(main())
        for each in [m.steps() for _ in range(200)]: list(each)
    """
    assert not Run(project, LIBRARY, patches, program).bypassed


@pytest.mark.parametrize(
    ("patches", "program"),
    [
        ("z.around('m:decorated', through, early=False)", "m.sibling()"),
        ("z.around('m:steps', through)", "list(m.HELD['steps']())"),
        (
            "import m; made = m.steps(); z.around('m:steps', through)",
            "import lazypatch_set_s as s; list(s.made)",
        ),
        ("z.around('m:f', through, in_place=True)", "m.HELD['f']()"),
        ("z.around('m:D.method', through)", "m.C().method()"),
        ("z.around(\"m:HELD['f']\", through)", "m.f()"),
        ("z.around('m:f', through, early=False)", "import lazypatch; lazypatch.original('m:f')()"),
        (
            "patch = z.around('m:f', through, early=False)",
            "import lazypatch_set_s as s; s.patch.undo(); m.f()",
        ),
        (
            "z.around('m:later', through, early=False)",
            "import asyncio, lazypatch; asyncio.run(lazypatch.original('m:later')())",
        ),
        ("z.around('m:borrower', through, early=False)", "m.f()"),
        ("z.around('m:second', through, early=False)", "m.f()"),
        ("z.around('m:Other.method', through, early=False)", "m.C().method()"),
        ("z.around('m:twin', through, early=False)", "m.TWINS[1]()"),
        (
            "z.around('m:f', through, early=False)\n"
            "for e in ('m:second', 'm:HELD[\"f\"]'): z.around(e, lambda f, *_: f(), early=False)",
            "m.second(); m.HELD['f']()",
        ),
        ("z.wrap('m:f', functools.cache, early=False)", "m.f()"),
        ("z.around('m:f', through, early=False)", "import importlib; importlib.reload(m).f()"),
    ],
)
def test_original_that_may_run(project, patches, program):
    assert not Run(project, LIBRARY, patches, program).bypassed


def test_replacement_runs_unwatched_while_its_original_is_still_watched(project):
    program = """
        import sys
        for _ in range(500): m.f()
        print(sys.monitoring.get_local_events(4, m.f.__code__))
        m.HELD['f']()
    """
    run = Run(project, LIBRARY, "import m\nz.replace('m:f', lambda: 2)", program)
    assert (run.result.stdout, list(run.bypassed)) == ("0\n", ["m:f"])


STACKED = {
    "around": "z.around('m:f', lambda f, _, args, kwargs: f(*args) + 1)",
    "replace": "z.replace('m:f', lambda: 5)",
    "in place": "z.around('m:f', through, in_place=True)",
    "edit": "z.edit('m:f', 'return 1', 'return 2')",
}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("other", ["replace", "in place", "edit"])
def test_bypass_of_one_among_several_patches(project, other, step):
    patches = "\n".join(["import m", *[STACKED["around"], STACKED[other]][::step]])
    assert not Run(project, LIBRARY, patches, "for _ in range(200): m.f()").bypassed
    assert list(Run(project, LIBRARY, patches, "m.f(); m.HELD['f']()").bypassed) == ["m:f"]


def test_wrapper_may_lend_the_original_once_the_replacement_under_it_is_gone(project):
    program = """
        import lazypatch as z
        patch = z.replace("m:f", lambda: 5)
        z.around("m:f", lambda f, *_: f)
        for _ in range(200): m.f()
        patch.undo()
        m.f()()
    """
    assert not Run(project, LIBRARY, "z.replace('m:later', len)", program).bypassed
