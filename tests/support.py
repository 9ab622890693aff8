"""Small patches whose effect shows in a result: the original ``f`` returns 1."""

M = "def f(): return 1"


def plus(amount):
    def wrapper(wrapped, instance, args, kwargs):
        return wrapped(*args, **kwargs) + amount

    return wrapper


def tag(label):
    """A decorator that records its place in the stack."""

    def decorator(function):
        return lambda *args, **kwargs: f"{label}({function(*args, **kwargs)})"

    return decorator


def two(*args):
    return 2


def spy(calls):
    def wrapper(wrapped, instance, args, kwargs):
        calls.append((instance, args, kwargs))
        return wrapped(*args, **kwargs)

    return wrapper
