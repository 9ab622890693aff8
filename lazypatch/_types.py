"""What the ``types`` module offers; a bare interpreter has not loaded that."""

import sys

__all__ = ["BuiltinFunctionType", "FunctionType", "MethodType", "ModuleType"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
else:
    BuiltinFunctionType = type(len)
    FunctionType = type(lambda: None)
    MethodType = type((lambda: None).__get__(0))
    ModuleType = type(sys)
