"""``lazypatch edit TARGET --from COPY``: finding the two definitions, and what the copy misses."""

import ast
import sys
from typing import Any

from lazypatch._cli.diffs import Project
from lazypatch._effects.sources import Installed
from lazypatch._engine import refs
from lazypatch._errors import PatchError, Refusal
from lazypatch._source import upstream_spec
from lazypatch._target import parse_module, parse_path
from lazypatch._text import Series, copying, syntax, undefined
from lazypatch._text.fingerprint import fingerprints
from lazypatch._text.names import Definition, Meaning, Module, Unknown, absolute_name, is_accessory
from lazypatch._text.scopes import Scope


class Library:
    """The modules as the diffs leave them."""

    _original: Definition
    _copy: Definition

    def __init__(self, project: Project, series: Series) -> None:
        self._folders = [each.folder for each in project.plan.sets]
        self._texts: dict[str, Module | None] = {
            name: None if text is None else Module(name, text, _is_package(name))
            for name, text in series.texts.items()
        }
        self._names = Installed(self._texts)

    def module_of(self, word: str) -> str:
        """The module of this name, or the one that defines this target."""
        if ":" not in word.removesuffix(":"):
            name = parse_module(word.removesuffix(":")).text
            if "." not in name or name in self._texts or self._names.module(name):
                return name
            if not self._names.module(name.partition(".")[0]) or self._is_package(
                name.rpartition(".")[0]
            ):
                return name
        return self._definition(word).module.name

    def with_copy(self, target: str, copy: str, has_conflict: bool) -> bytes:
        try:
            if has_conflict:
                raise Refusal(
                    "the diff has a conflict in that module; mend that first, without --from"
                )
            for folder in self._folders:
                refs.extend_path(parse_path(copy, "copy"), folder)
            self._original, self._copy = self._definition(target), self._definition(copy)
            if self._original.is_class != self._copy.is_class:
                raise Refusal("only one of the two is a class")
            self._first_text = copying.with_copy(self._original, self._copy)
        except (Refusal, ValueError) as error:
            raise PatchError(f"cannot put {copy} in the place of {target}: {error}") from None
        sys.stderr.writelines(self._notes(self._first_text))
        return self._first_text

    def name_lacking_globals(self, text: bytes) -> None:
        """Once more, if the user has been at work: the editor may have hidden the first time."""
        if text != self._first_text:
            sys.stderr.writelines(self._notes(text))

    def _is_package(self, name: str) -> bool:
        return getattr(self._names.module(name), "is_package", False)

    def _definition(self, text: str) -> Definition:
        target = parse_path(text, "target")
        found = self._names.at(target)
        definitions = [
            e for e in found if isinstance(e, Definition) and isinstance(e.node, syntax.DEFINITIONS)
        ]
        definitions = [e for e in definitions if not is_accessory(e.node)]
        if not definitions:
            why = f": {found[0].why}" if isinstance(found[0], Unknown) else ""
            raise Refusal(f"the source shows no def or class for {text}{why}")
        first = definitions[0]
        if len(definitions) > 1:
            places = " and ".join(
                f"line {e.node.lineno} of {e.module.name}" for e in definitions[:2]
            )
            raise Refusal(f"{text} is defined at {places}; edit the module without --from")
        if first.owner and first.owner not in self._names.find(target.parts[:-1], target.split):
            raise Refusal(f"{text} is inherited; name {first.module.name}:{'.'.join(first.path)}")
        return first

    def _notes(self, text: bytes) -> list[str]:
        home, path = self._original.module, list(self._original.path)
        module = Module(home.name, text, home.is_package)
        names = Installed({**self._texts, home.name: module})
        if not module.tree or module.error:
            return []
        rows = {
            row + 1
            for node in syntax.definition(module.tree, path)
            for row in syntax.lines_of(node)
        }
        words = undefined.words_in(text.split(b"\n")[row - 1] for row in rows)
        code = syntax.compile_quietly(module.tree)
        lacking = {
            name for name, line in undefined.lacking(names, module, code, words) if line in rows
        }
        notes = [
            f"{home.name} lacks {name}, which the copy uses{self._way_to(name)}"
            for name in sorted(lacking)
        ]
        for name in sorted(
            {name for name, line in undefined.globals_read(code, words) if line in rows} - lacking
        ):
            ours, theirs = (names.global_name(each, name) for each in (self._copy.module, module))
            if _differ(ours, theirs) and name != path[-1]:
                one, other = _homes(ours)[0], _homes(theirs)[0]
                notes.append(f"{name} is {one} for the copy, but {other} in {home.name}")
        if "super" in words and self._copy.owner and self._original.owner:
            notes.append(f"super() now means the bases of {path[-2]}, and not the class itself")
        old = _parameters(self._original.node)
        for new in map(_parameters, syntax.definition(module.tree, path)[:1]):
            notes += [f"the copy takes ({new}), and the original ({old})"] * (new != old)
        return [f"lazypatch: {note}\n" for note in notes]

    def _way_to(self, name: str) -> str:
        module = self._copy.module
        for node in (each.statement for each in Scope.of(module.tree).bindings.get(name, ())[-1:]):
            if not isinstance(node, (ast.Import, ast.ImportFrom)):
                return f": from {module.name} import {name}"
            aliases = [e for e in node.names if (e.asname or e.name.partition(".")[0]) == name]
            start = (
                f"from {absolute_name(module, node)} " if isinstance(node, ast.ImportFrom) else ""
            )
            return f": {start}import {ast.unparse(aliases[0])}"
        return ""


def _is_package(name: str) -> bool:
    return getattr(upstream_spec(name), "submodule_search_locations", None) is not None


def _homes(found: list[Meaning]) -> list[str]:
    return [str(each) for each in found if isinstance(each, (Module, Definition))]


def _differ(one: list[Meaning], other: list[Meaning]) -> bool:
    """Each module may have the same statement of its own, as for a logger."""
    marks = [
        {*_homes(found), *(fingerprints([e.node])[0] for e in found if isinstance(e, Definition))}
        for found in (one, other)
    ]
    return all(marks) and marks[0].isdisjoint(marks[1])


def _parameters(function: Any) -> str:
    return ", ".join(
        each.arg
        for each in ast.iter_child_nodes(getattr(function, "args", function))
        if isinstance(each, ast.arg)
    )
