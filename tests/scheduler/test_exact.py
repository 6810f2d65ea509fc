from xxhash import xxh3_128_digest

from asynccrawl.scheduler.exact import ExactKeys


def test_it_holds_what_a_set_would():
    keys = [xxh3_128_digest(b"%d" % number) for number in range(100_000)]
    seen = ExactKeys()
    for key in keys[::2]:
        seen.add(key)
    assert [key for key in keys if key in seen] == keys[::2]
    seen.clear()
    assert keys[0] not in seen
