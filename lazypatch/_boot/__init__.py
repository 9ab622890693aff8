"""Starting lazypatch in a child process. There are two ways in, and either is enough.

``lazypatch.pth`` lies in site-packages, and calls ``start`` if the job's variable is set. That
reaches a child whose PYTHONPATH is its own. ``sitecustomize.py`` is put on PYTHONPATH by the
parent. That reaches a Python which has lazypatch without having installed it, and warns in one
that lacks it.

Each start of Python compiles the line in ``lazypatch.pth``, so it has as few tokens as it can.
"""

import sys


def start() -> None:
    """Wait until every folder is on the path: that is when site looks for sitecustomize."""
    import site

    following = site.execsitecustomize

    def follow_plan() -> None:
        site.execsitecustomize = following
        following()  # first: the user's own may be what makes the patch sets importable
        from lazypatch import _start

        _start.install_in_child()

    if not sys.flags.ignore_environment:
        site.execsitecustomize = follow_plan
