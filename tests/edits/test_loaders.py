"""Edits and early patches under loaders that are not Python's own."""

import sys

import pytest

from tests.edits.support import BEFORE, prepare

PLUGIN = {
    "pkg/plugin.py": "",
    "pkg-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: pkg\nVersion: 1\n",
    "pkg-1.dist-info/entry_points.txt": "[pytest11]\npkg = pkg.plugin\n",
    "pkg-1.dist-info/RECORD": "".join(f"{name},,\n" for name in [*BEFORE, "pkg/early.py"]),
    "pkg/early.py": "def g(): return 1\nSEEN = g()\n",
    "early.py": "import lazypatch; lazypatch.replace('pkg.early:g', lambda: 2, early=True)",
    "test_it.py": """
        import pkg.a, pkg.early
        def test():
            assert type(pkg.a.__loader__).__name__ == "AssertionRewritingHook"
            assert (pkg.a.f(), pkg.early.SEEN) == (2, 2)
    """,
}


@pytest.mark.parametrize("way", ["launcher", "exec", "pytest"])
def test_library_that_ships_a_pytest_plugin(project, way):
    prepare(project)
    project.write(
        {**PLUGIN, "pyproject.toml": '[tool.lazypatch]\npatches = ["fix.patch", "early.py"]'}
    )
    before = {"launcher": ["-m", "lazypatch"], "exec": ["-m", "lazypatch", "exec", sys.executable]}
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""}
    assert "1 passed" in project.python(*before.get(way, []), "-m", "pytest", env=env).stdout


def test_loader_of_pytest_inside_that_of_another_hook(project):
    hook = """
        import sys
        [PYTEST] = [e for e in sys.meta_path if type(e).__name__ == "AssertionRewritingHook"]
        class Hook:
            def __init__(self, loader): self.loader = loader
            def create_module(self, spec): pass
            def exec_module(self, module):
                self.loader.exec_module(module)
                module.HOOKED = True
            @classmethod
            def find_spec(cls, name, path, target=None):
                if name == "pkg.a":
                    spec = PYTEST.find_spec(name, path)
                    spec.loader = cls(spec.loader)
                    return spec
        sys.meta_path.insert(0, Hook)
    """
    test = "import pkg.a\ndef test(): assert (pkg.a.f(), pkg.a.HOOKED) == (2, True)"
    prepare(project)
    project.write({**PLUGIN, "conftest.py": hook, "test_it.py": test})
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""}
    assert "1 passed" in project.lazypatch("-p", "fix.patch", "-m", "pytest", env=env).stdout


@pytest.mark.parametrize("patch", ["edit('m:f', '1', '2')", "replace('m:f', int, early=True)"])
def test_loader_that_runs_its_own_code_fails_the_patch(project, patch):
    project.write({"m.py": "def f(): return 1"})
    program = f"""
        import importlib.machinery, importlib.util, sys, lazypatch
        class Own(importlib.machinery.SourceFileLoader):
            def exec_module(self, module):
                exec(self.get_source(self.name), vars(module))
            @classmethod
            def find_spec(cls, name, *_):
                if name == "m": return importlib.util.spec_from_loader(name, cls(name, "m.py"))
        sys.meta_path.insert(0, Own)
        lazypatch.{patch}
        try: import m
        except lazypatch.PatchError as error: print(error)
    """
    assert "its loader, Own, has run code of its own making" in project.code(program)


def test_package_that_extends_its_path(project):
    top = "x = 1\n__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"
    prepare(
        project,
        {"ns/__init__.py": top.replace("1", "2"), "ns/m.py": "x = 2\n"},
        {"ns/__init__.py": top, "ns/m.py": "x = 1\n"},
    )
    (project.root / "more/ns").mkdir(parents=True)
    (project.root / "ns/m.py").rename(project.root / "more/ns/m.py")
    show = ("-p", "fix.patch", "-c", "import ns.m; print(ns.x, ns.m.x)")
    assert project.lazypatch(*show, env={"PYTHONPATH": "more"}).stdout == "2 2\n"
