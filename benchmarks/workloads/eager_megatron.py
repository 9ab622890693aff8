"""The Megatron recipe the eager way: at its start, each process imports every target and asks
every module for a copy of it. lazypatch still builds the values, so both ways run the same code.
"""

import sys

import lazypatch
import lazypatch.recipes.megatron_cpu

for patch in lazypatch.patches():
    if patch.target.startswith(("torch", "megatron")):  # not the dummy
        try:
            __import__(patch.target.partition(":")[0])
        except ModuleNotFoundError:  # the dotted spelling, which ends in an attribute
            lazypatch.original(patch.target)
        name = patch.target.replace(":", ".").rpartition(".")[2]
        for module in list(sys.modules.values()):
            getattr(module, name, None)
