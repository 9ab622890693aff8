import lazypatch


@lazypatch.around("statistics:mean")
def logged(wrapped, instance, args, kwargs):
    print("mean of", *args)
    return wrapped(*args, **kwargs)
