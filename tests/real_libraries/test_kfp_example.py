"""The integration in docs/examples/kfp_logging, against real kfp. Nothing here has a cluster."""

import importlib.metadata
import importlib.util
import pathlib
import shutil
import textwrap

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.kfp

ENV = {"PYTHONPATH": str(ROOT / "docs" / "examples")}
TARGETS = ["create_component_from_func", "_get_function_source_definition", "strip_type_hints"]

PRELUDE = f"""
    import sys, warnings

    def refuse_network(event, arguments):
        if event in ("socket.connect", "socket.getaddrinfo"):
            raise SystemExit(f"{{event}}{{arguments}}")

    sys.addaudithook(refuse_network)

    import kfp_logging, lazypatch
    from kfp_logging import enable, log_calls

    TARGETS = {TARGETS}

    def add(a: int, b: int = 2) -> int:
        return a + b

    def program(component):
        return component.component_spec.implementation.container.command[-1]

    def generate(func):
        from kfp.components import func_to_container_op
        return program(func_to_container_op(func))
"""

START = {"kfp first": "import kfp\n", "enable first": ""}


def run(project, *parts):
    return project.code("".join(map(textwrap.dedent, (PRELUDE, *parts))), env=ENV)


def run_in_container(project, source, *arguments):
    """Like a container, this interpreter has the standard library and nothing else."""
    project.write({"component.py": source.encode()})
    return project.python("-I", "-S", "component.py", *arguments).stdout


def copy_kfp(project, version="1.8.22"):
    """A copy of the installed kfp that hides it, to be changed as a new release would."""
    project.write({f"kfp-{version}.dist-info/METADATA": f"Name: kfp\nVersion: {version}\n"})
    installed = pathlib.Path(importlib.util.find_spec("kfp").origin).parent
    return shutil.copytree(installed, project.root / "kfp")


def test_version():
    assert importlib.metadata.version("kfp") == "1.8.22"


def test_generated_program_logs(project):
    source = project.python("-m", "kfp_logging.demo", env=ENV).stdout
    log = run_in_container(project, source, "--a", "40", "----output-paths", "out/sum")
    assert log == "[add] a: int = 40\n[add] b: int = 2\n[add] returned 42\n"
    assert (project.root / "out/sum").read_text() == "42"
    assert log in (ROOT / "docs" / "integrations.md").read_text()


@pytest.mark.parametrize("start", START)
def test_hints_that_the_container_cannot_import(project, start):
    source = run(
        project,
        START[start],
        """
        enable()
        from typing import NamedTuple
        from kfp.components import InputPath, create_component_from_func

        def make():
            @create_component_from_func
            @log_calls
            def count(text_path: InputPath("Text")) -> NamedTuple("Outputs", [("words", int)]):
                with open(text_path) as file:
                    return (len(file.read().split()),)
            return count

        print(program(make()))
        """,
    )
    project.write({"text": "one two three"})
    log = run_in_container(project, source, "--text", "text", "----output-paths", "out/words")
    assert log == "[count] text_path: InputPath('Text') = 'text'\n[count] returned (3,)\n"
    assert (project.root / "out/words").read_text() == "3"


def test_enable_imports_no_kfp(project):
    code = """
        group = enable()
        print("kfp" in sys.modules, *(patch.state for patch in group.patches))
    """
    assert run(project, code) == "False pending pending pending\n"


def test_compiled_pipeline_has_the_logger_and_the_label(project):
    run(
        project,
        """
        enable()
        import kfp
        add_op = kfp.components.create_component_from_func(log_calls(add), annotations={"a": "b"})

        def pipeline():
            add_op(1)

        kfp.compiler.Compiler().compile(pipeline, "pipeline.yaml")
        """,
    )
    import yaml

    workflow = yaml.safe_load((project.root / "pipeline.yaml").read_text())
    (step,) = (each for each in workflow["spec"]["templates"] if each["name"] == "add")
    assert {"logs-calls": "true", "a": "b"}.items() <= step["metadata"]["annotations"].items()
    assert "@with_call_log\ndef add(" in step["container"]["command"][-1]


def test_other_components_are_untouched(project):
    code = """
        import kfp
        before = kfp.components.create_component_from_func(add).component_spec.to_dict()
        enable()
        print(kfp.components.create_component_from_func(add).component_spec.to_dict() == before)
    """
    assert run(project, code) == "True\n"


@pytest.mark.parametrize("start", START)
def test_enabling_twice_changes_nothing(project, start):
    code = """
        group = enable()
        assert enable() is group
        from kfp.components import _python_op
        once = dict(vars(_python_op)), generate(log_calls(add))
        assert enable() is group
        assert once == (vars(_python_op), generate(log_calls(add)))
        print(len(lazypatch.patches()), once[1].count("@with_call_log"), lazypatch.verify().ok)
    """
    assert run(project, START[start], code) == "3 1 True\n"


def test_undo_restores_kfp(project):
    code = """
        import kfp.components
        from kfp.components import _python_op

        def state():
            values = [getattr(_python_op, name) for name in TARGETS]
            return [*values, kfp.components.create_component_from_func]

        before, plain = state(), generate(add)
        group = enable()
        logged = log_calls(add)
        assert not set(before) & set(state())
        group.undo()
        assert state() == before and generate(logged) == plain
        assert logged(1) == 3 and log_calls(add) is add
        enable()
        print("@with_call_log" in generate(logged))
    """
    assert run(project, code) == "True\n"


@pytest.mark.parametrize("start", START)
@pytest.mark.parametrize("gone", TARGETS)
def test_one_target_gone_turns_everything_off(project, start, gone):
    for file in copy_kfp(project).rglob("*.py"):
        file.write_bytes(file.read_bytes().replace(gone.encode(), b"renamed_upstream"))
    code = """
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            enable()
            early = log_calls(add)
            import kfp.components
            enable()
            late = log_calls(add)
        for owner in (kfp.components, kfp.components._python_op):
            for name in set(TARGETS) & set(vars(owner)):
                assert getattr(owner, name).__code__.co_filename.endswith("_python_op.py")
        assert late is add and early(1) == 3
        assert generate(early) == generate(add)
        print(*(each.message for each in caught if each.category is RuntimeWarning), sep="\\n")
    """
    (warning,) = run(project, START[start], code).splitlines()
    assert warning.startswith("kfp logging is off: cannot patch")
    assert f"has no attribute {gone!r}" in warning


def test_other_release_is_left_alone(project):
    copy_kfp(project, "2.0.0")
    code = """
        warnings.simplefilter("error", RuntimeWarning)
        group = enable()
        import kfp
        print(log_calls(add) is add, *(patch.state for patch in group.patches))
    """
    assert run(project, code) == "True skipped skipped skipped\n"
