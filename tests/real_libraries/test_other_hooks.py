"""The import hooks of jaxtyping, typeguard and ddtrace work beside ours."""

import pytest

from tests.support import M

pytestmark = pytest.mark.heavy

HOOKS = {
    "jaxtyping": (
        "from jaxtyping import install_import_hook as hook",
        "hook('m', 'typeguard.typechecked')",
    ),
    "typeguard": ("from typeguard import install_import_hook as hook", "hook('m')"),
}


@pytest.mark.parametrize("tool", HOOKS)
def test_type_checkers_hook_takes_effect_too(project, tool):
    project.write({"m.py": "def f(x: int = 0): return 1"})
    output = project.code(f"""
        import lazypatch
        {HOOKS[tool][0]}
        lazypatch.around("m:f", lambda f, _, args, kwargs: f(*args) + 10)
        with {HOOKS[tool][1]}:
            import m
        try:
            m.f("text")
        except Exception as error:
            print(m.f(), type(error).__name__)
    """)
    assert output == "11 TypeCheckError\n"


@pytest.mark.parametrize("order", [1, -1])
def test_ddtraces_hook_takes_effect_too(project, order):
    project.write({"m.py": M})
    output = project.code(f"""
        import lazypatch
        def theirs():
            from ddtrace.internal.module import ModuleWatchdog
            ModuleWatchdog.register_module_hook("m", lambda module: print("hooked"))
        def ours():
            lazypatch.around("m:f", lambda f, *_: f() + 10)
        for step in (theirs, ours)[::{order}]:
            step()
        import m
        print(m.f())
    """)
    assert output == "hooked\n11\n"
