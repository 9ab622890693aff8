"""The types in the signatures of the public functions. Only a type checker imports this file."""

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


class ModuleOptions(Guards, total=False):
    missing: Missing


class EditOptions(ModuleOptions, total=False):
    expect: str | tuple[str, ...] | list[str] | set[str] | frozenset[str] | None


class Options(EditOptions, total=False):
    aliases: bool | Literal["name"] | None
    follow: bool
    early: bool
