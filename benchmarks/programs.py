"""The same registrations, written for each tool."""

PRELUDES = {
    "lazypatch": "import lazypatch\nlazypatch.install()",
    "wrapt": "import wrapt",
    "importhook": "import importhook",
    "eager": "import eager",
}
REGISTRATIONS = {
    "lazypatch": "lazypatch.replace('{module}:{name}', new)",
    "wrapt": "wrapt.register_post_import_hook(lambda m: setattr(m, '{name}', new), '{module}')",
    "importhook": "importhook.on_import('{module}', lambda m: setattr(m, '{name}', new))",
    "eager": "eager.replace('{module}', '{name}', new)",
}
MODULES, FUNCTIONS = 50, 10
LIBRARY = {
    "library/__init__.py": "",
    **{
        f"library/part{part}.py": "".join(f"def f{n}(): pass\n" for n in range(FUNCTIONS))
        for part in range(MODULES)
    },
}
LIBRARY_TARGETS = [
    (f"library.part{part}", f"f{n}") for part in range(MODULES) for n in range(FUNCTIONS)
]


def patch_set(tool: str, targets: list[tuple[str, str]]) -> str:
    calls = [REGISTRATIONS[tool].format(module=module, name=name) for module, name in targets]
    return "\n".join([PRELUDES[tool], "def new(): return 'patched'", *calls, ""])
