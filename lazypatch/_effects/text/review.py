"""What ``lazypatch check`` alone asks of an edit or a diff."""

import ast
import sys
from collections import Counter
from collections.abc import Iterator

from lazypatch._cpython import namespace
from lazypatch._effects import Finding
from lazypatch._effects.facts import Facts, of_file, of_target
from lazypatch._effects.sources import Sources
from lazypatch._effects.text import Draft, Text, patches_for
from lazypatch._engine.turn import NO_ANSWER, WHEN_IS_FALSE, Event
from lazypatch._errors import Missing, Refusal, suggest
from lazypatch._text import syntax, undefined
from lazypatch._text.fingerprint import fingerprints
from lazypatch._text.names import Module
from lazypatch._text.scopes import Scope

_MOST_NAMED = 5
_drafts: dict[str, Draft] = {}  # by module, with the patches that when= skips


def review(patch: Text, sources: Sources) -> Iterator[Finding]:
    if _is_for_another_machine(patch):
        if problem := _misfit(patch):
            yield (
                "unchecked",
                f"{patch.record.problem}; where it is true, the patch fails: {problem}",
            )
    elif patch.record.state == "applied" and patch.draft and patch.draft.code:
        module = sources.patched.module(patch.draft.name)
        lacks = list(dict.fromkeys(_lacks(patch, patch.draft, module, sources))) if module else []
        lacks[_MOST_NAMED:] = [f"and {len(lacks) - _MOST_NAMED} more"] * (len(lacks) > _MOST_NAMED)
        yield from [("undefined", "\n".join(lacks))] * bool(lacks)


def facts(patch: Text, sources: Sources) -> Facts | None:
    draft = patch.draft
    if draft is None or not (path := patch.path_in(draft.name)):
        return of_file(draft.name, draft.upstream) if draft else None
    statements = syntax.definition(Module(draft.name, draft.upstream or b"").tree, path)
    return of_target(sources, patch.target).add_live(
        fingerprints(statements)[0] if statements else None
    )


def _is_for_another_machine(patch: Text) -> bool:
    record = patch.record
    return record.state == "skipped" and record.problem.startswith((WHEN_IS_FALSE, NO_ANSWER))


def _misfit(patch: Text) -> str:
    """It may build on others that are skipped here, or take the place of one that is not."""
    if patch.record.is_for_program:
        return ""
    name = patch.module
    if name not in _drafts:
        patches = patches_for(name)
        wanted = [e for e in patches if e.record.state == "applied" or _is_for_another_machine(e)]
        _drafts[name] = Draft(name, None, wanted, Event())
    outcome = _drafts[name].outcomes.get(patch)
    if isinstance(outcome, Refusal) and not isinstance(
        Draft(name, None, [patch], Event()).outcomes[patch], Refusal
    ):
        return ""
    is_excused = isinstance(outcome, Missing) and patch.record.missing == "skip"
    return outcome.in_full() if isinstance(outcome, Refusal) and not is_excused else ""


def _lacks(patch: Text, draft: Draft, module: Module, sources: Sources) -> Iterator[str]:
    """A name may also be lacking because the patch has taken its import away."""
    assert draft.code is not None
    for _, before, after in (step for step in draft.history() if step[0] is patch):
        old, new = Counter(before.splitlines()), Counter(after.splitlines())
        suspects = undefined.words_in([*(new - old), *(old - new)])
        suspects -= {*namespace(sys.modules.get(draft.name))}
        lacking = dict(reversed(undefined.lacking(sources.patched, module, draft.code, suspects)))
        for name in sorted(
            lacking.keys() - _lacking_upstream(draft, set(lacking), sources),
            key=lacking.__getitem__,
        ):
            hint = suggest(name, Scope.of(module.tree).bindings)
            yield f"the edited line {lacking[name]} uses {name!r}, which the module lacks{hint}"
        added, lines = new - old, module.text.splitlines()
        if any(b"import " in line or line.endswith(b",") for line in added):
            for node in _untried_imports(module.tree):
                is_new = any(lines[row] in added for row in syntax.lines_of(node))
                if is_new and (lack := sources.patched.lack_of_import(module, node)):
                    yield f"the import at line {node.lineno} of the edited text fails: {lack}"


def _lacking_upstream(draft: Draft, names: set[str], sources: Sources) -> set[str]:
    """Upstream may count on a name that its own code puts there."""
    module = sources.upstream.module(draft.name) if names else None
    if module is None or not module.tree or module.error:
        return set()
    code = syntax.compile_quietly(module.tree)
    return {name for name, _ in undefined.lacking(sources.upstream, module, code, names)}


def _untried_imports(scope: ast.AST) -> Iterator[ast.stmt]:
    """One under an `if` or a `try` may be optional, and is left out."""
    for node in getattr(scope, "body", ()):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            yield node
        elif isinstance(node, (*syntax.DEFINITIONS, ast.With, ast.For)):
            yield from _untried_imports(node)
