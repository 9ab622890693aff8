"""The names that annotations need, without importing the modules that have them.

A bare interpreter has not loaded ``typing``, ``types`` or ``__future__``, and any module that we
import may be a target that is only half run. So annotations are quoted, and only a type checker
sees the real things. The four files that every start loads do the same for themselves.
"""

# mypy: implicit-reexport
# ruff: noqa: F401

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from types import CodeType, FrameType, TracebackType
    from typing import Any, Literal, NoReturn, TypeAlias, TypeVar

    T = TypeVar("T")
else:
    from _frozen_importlib import ModuleSpec

    Callable = Collection = Container = Iterable = Iterator = Sequence = None
    CodeType = FrameType = TracebackType = Any = Literal = NoReturn = TypeAlias = T = None
