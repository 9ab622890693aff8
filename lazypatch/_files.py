"""Writing a file so that a reader sees the old one or the new one, never half of it."""

import os


def write_atomically(path: str, text: str, newer_than: "float | None" = None) -> None:
    if os.path.exists(path) and not os.path.isfile(path):  # /dev/stderr, or a pipe
        with open(path, "w", encoding="utf-8") as stream:
            stream.write(text)
        return
    path = os.path.realpath(path)
    draft = f"{path}.{os.getpid()}.tmp"
    try:
        with open(draft, "w", encoding="utf-8") as stream:
            stream.write(text)
        if newer_than is not None and os.path.getmtime(draft) < newer_than + 1:
            os.utime(draft, (newer_than + 1, newer_than + 1))
        os.replace(draft, path)
    finally:
        if os.path.exists(draft):
            os.unlink(draft)
