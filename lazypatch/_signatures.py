"""The types in the signatures of the public functions. Starting does not import this file."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

T = TypeVar("T")
AnyTarget: TypeAlias = str | tuple[object, str]
Missing: TypeAlias = Literal["error", "skip", "add", "dummy"]
Decorator: TypeAlias = Callable[[Any], object]
Wrapper: TypeAlias = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], object]
D = TypeVar("D", bound=Decorator)
W = TypeVar("W", bound=Wrapper)


class Guards(TypedDict, total=False):
    requires: str | None
    when: Callable[[], object] | None
    reason: str | None
    origin: str


class PatchOptions(Guards, total=False):
    key: str | None


class DiffOptions(Guards, total=False):
    missing: Missing


class ModuleOptions(DiffOptions, PatchOptions, total=False):
    pass


class _Expectation(DiffOptions, total=False):
    expect: str | tuple[str, ...] | list[str] | set[str] | frozenset[str] | None


class EditOptions(_Expectation, PatchOptions, total=False):
    pass


class GroupOptions(_Expectation, total=False):
    aliases: bool | Literal["name"] | None
    follow: bool
    early: bool | None
    in_place: bool


class Options(GroupOptions, PatchOptions, total=False):
    pass
