import pytest

from asynccrawl import BloomFilter


@pytest.mark.parametrize("added", [2000, 40_000])
def test_the_error_rate_holds_at_and_far_beyond_the_capacity(added):
    seen = BloomFilter(2000, 0.01)
    for number in range(added):
        seen.add(b"old %d" % number)
    assert all(b"old %d" % number in seen for number in range(added))
    assert 0 < sum(b"new %d" % number in seen for number in range(100_000)) <= 1050


@pytest.mark.parametrize("arguments", [(0,), (10, 0.0), (10, 1.0), (10, "1%"), (1e6,)])
def test_bad_arguments_are_named(arguments):
    with pytest.raises((ValueError, TypeError), match=r"capacity|error_rate"):
        BloomFilter(*arguments)
