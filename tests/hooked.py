"""What the tests of the hooks share."""

LANGUAGES = ["C++", "Python"]


def outcome_of(call):
    """A result, or the error's text."""
    try:
        return call()
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        return str(error).splitlines()[0]


def assert_same(torch, ours, theirs, **tolerance):
    if isinstance(theirs, str):
        assert ours == theirs
        return
    torch.testing.assert_close(ours, theirs, equal_nan=True, **tolerance)
    steps = [
        [s for s, size in zip(x.stride(), x.shape, strict=True) if size > 1] for x in (ours, theirs)
    ]
    assert steps[0] == steps[1]
