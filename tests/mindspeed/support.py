"""Short names for the manager's methods, and things to register with it."""

import functools

from lazypatch.mindspeed import MindSpeedPatchesManager as manager

register, apply = manager.register_patch, manager.apply_patches

CLASS = """
    class C:
        def method(self): return 1
        @staticmethod
        def static(): return 1
        @classmethod
        def of_class(cls): return 1
        class Inner:
            def method(self): return 1
"""


def tagging(label, suffix="wrapper"):
    def decorate(function):
        @functools.wraps(function)
        def tagged(*args, **kwargs):
            return f"{label}({function(*args, **kwargs)})"

        return tagged

    decorate.__name__ = f"{label}_{suffix}"
    return decorate


a_wrapper, b_decorator, c_wrapper = tagging("a"), tagging("b", "decorator"), tagging("c")


def three(*args):
    return 3
