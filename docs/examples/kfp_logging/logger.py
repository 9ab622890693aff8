"""The part that runs in the container. Its source is copied there, so it imports for itself."""


def with_call_log(func):
    import functools
    import inspect

    @functools.wraps(func)
    def logged(*args, **kwargs):
        call = inspect.signature(func).bind(*args, **kwargs)
        call.apply_defaults()
        for name, value in call.arguments.items():
            hint = func.__annotations__.get(name, "Any")
            print(f"[{func.__name__}] {name}: {getattr(hint, '__name__', hint)} = {value!r}")
        result = func(*args, **kwargs)
        print(f"[{func.__name__}] returned {result!r}")
        return result

    return logged
