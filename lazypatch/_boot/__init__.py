"""Starting lazypatch in a child process. There are two ways in, and either is enough.

``lazypatch.pth`` lies in site-packages, and calls ``start`` if the job's variable is set, or if Ray
may be about to set it. That reaches a child whose PYTHONPATH is its own. ``sitecustomize.py`` is
put on PYTHONPATH by the parent. That reaches a Python which has lazypatch without having installed
it, and warns in one that lacks it.

Each start of Python compiles the line in ``lazypatch.pth``, so it has as few tokens as it can.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_VARIABLE = "_LAZYPATCH_PLAN"
_OURS_ON_RAY = {_VARIABLE, "_LAZYPATCH_RAY_PLAN", "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR"}
_RAYS_SETUP = "/ray/_private/workers/setup_worker.py"


def start() -> None:
    """Wait until every folder is on the path: that is when site looks for sitecustomize."""
    import site

    following = site.execsitecustomize

    def follow_plan() -> None:
        site.execsitecustomize = following
        following()  # first: the user's own may be what makes the patch sets importable
        from lazypatch import _start

        _start.install_in_child()

    if sys.argv[0].endswith(_RAYS_SETUP):
        _go_straight_to_rays_worker()
    if _VARIABLE in os.environ and not sys.flags.ignore_environment:
        site.execsitecustomize = follow_plan


def _go_straight_to_rays_worker() -> None:
    """Spare a worker the import of Ray in a second Python, which takes as long as its own start.

    For a job with a ``runtime_env``, Ray runs ``setup_worker.py --OPTIONS default_worker.py ...``.
    That sets the variables, and replaces itself with the worker. If the only variables are ours,
    the job would not have taken this way without lazypatch. In any other case Ray does the work.
    """
    own, prefix = "--language=PYTHON", "--serialized-runtime-env-context="
    given = [word for word in sys.argv if word.startswith(prefix) and _VARIABLE in word]
    if len(given) != 1 or own not in sys.argv:
        return
    context = _read_json(given[0].removeprefix(prefix))
    variables, python = context.pop("env_vars", {}), context.pop("py_executable", None)
    if variables.keys() == _OURS_ON_RAY and python == sys.executable:
        if not any(context.values()):
            words = [word for word in sys.argv[1:] if word not in (own, *given)]
            os.execve(python, [python, *words], os.environ | variables)


def _read_json(text: str) -> "dict[str, Any]":
    """With the C part of ``json`` alone. The package loads ``re``, which doubles this start."""
    from _json import make_scanner

    class Options:
        strict, object_hook, object_pairs_hook = True, None, None
        parse_int, parse_float, parse_constant = int, float, float

    return dict(make_scanner(Options)(text, 0)[0])  # type: ignore[arg-type]
