"""Argument types, as TorchScript annotations and in MonkeyType's store."""
