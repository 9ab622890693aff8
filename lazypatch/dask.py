"""Patching the workers of a Dask cluster: ``client.register_plugin(lazypatch.dask.Plugin())``."""

import distributed.client
from distributed import WorkerPlugin

from lazypatch._clusters.dask import Delivery, adapt_client
from lazypatch._errors import PatchError
from lazypatch._jobs import is_disabled, sets

__all__ = ["Plugin"]


class Plugin(WorkerPlugin):  # type: ignore[misc]
    """Takes this process's patch sets to all workers, also to those that join later.

    Their findings become a part of this job's verdict. The patches are undone when the client
    closes. Raises PatchError if no set is loaded, or if the sets need over 16 MiB of files.
    """

    def __init__(self) -> None:
        if is_disabled():
            return
        if not (patch_sets := list(dict.fromkeys(each.patch_set for each in sets.loaded.values()))):
            raise PatchError(
                "there is no patch set to give the workers; start the program with "
                "`lazypatch -p SET`, or call lazypatch.install(SET)"
            )
        adapt_client(distributed.client)
        self._delivery = Delivery(patch_sets)
        self.name = self._delivery.topic

    def __reduce__(self) -> tuple[object, ...]:
        if not is_disabled():
            raise PatchError("lazypatch.dask.Plugin works only with client.register_plugin()")
        return WorkerPlugin, ()
