"""Log the inputs and the result of a Kubeflow Pipelines component, inside its container.

kfp builds a component's program from the function's source, less decorators and type hints.
``enable()`` patches kfp so that ``@log_calls`` and the hints that it logs get through.
"""

import ast
import functools
import inspect
import warnings

import lazypatch

from .logger import with_call_log

__all__ = ["enable", "log_calls"]

_KFP = "kfp.components._python_op"
_PREAMBLE = f"{inspect.getsource(with_call_log)}\n@{with_call_log.__name__}\n"
_group = None


def enable():
    """Patch kfp, now or when it is imported. Returns the group, whose ``undo()`` restores kfp."""
    global _group
    if _group is None or all(patch.state == "undone" for patch in _group.patches):
        with lazypatch.group("kfp logging", requires="kfp>=1.6.1,<2", on_failure=_warn) as _group:
            lazypatch.around(f"{_KFP}:create_component_from_func", _label_component)
            lazypatch.around(f"{_KFP}:_get_function_source_definition", _keep_decorator)
            lazypatch.around(f"{_KFP}:strip_type_hints", _keep_hints)
    return _group


def log_calls(func):
    """Log each call of a component's function. Does nothing unless kfp is, or will be, patched."""
    if not _is_on():
        return func
    logged = with_call_log(func)

    @functools.wraps(func)
    def component(*args, **kwargs):
        # kfp may be imported, and the group fall, after the function is decorated.
        return (logged if _is_on() else func)(*args, **kwargs)

    component.logs_calls = True
    return component


def _is_on():
    return _group is not None and all(
        patch.state in ("pending", "applied") for patch in _group.patches
    )


def _warn(error):
    warnings.warn(f"kfp logging is off: {error}", RuntimeWarning, stacklevel=1)


def _is_logged(func):
    return getattr(func, "logs_calls", False)


def _label_component(wrapped, instance, args, kwargs):
    """Mark the component, so that a log collector can tell which steps to read."""
    call = inspect.signature(wrapped).bind(*args, **kwargs)
    if _is_logged(call.arguments["func"]):
        given = call.arguments.get("annotations") or {}
        call.arguments["annotations"] = {"logs-calls": "true", **given}
    return wrapped(*call.args, **call.kwargs)


def _keep_decorator(wrapped, instance, args, kwargs):
    """The container has neither this package nor lazypatch, so the logger travels as source."""
    (func,) = (*args, *kwargs.values())
    source = wrapped(*args, **kwargs)
    return _PREAMBLE + source if _is_logged(func) else source


def _keep_hints(wrapped, instance, args, kwargs):
    """Quote the hints: the logger can read them, and the container need not import their names."""
    (source,) = (*args, *kwargs.values())
    if not source.startswith(_PREAMBLE):
        return wrapped(*args, **kwargs)
    tree = ast.parse(source)
    for node in ast.walk(tree):
        field = "annotation" if isinstance(node, ast.arg) else "returns"
        hint = getattr(node, field, None)
        if hint is not None and not isinstance(hint, ast.Constant):
            setattr(node, field, ast.Constant(ast.unparse(hint)))
    return ast.unparse(tree) + "\n"
