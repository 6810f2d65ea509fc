from hypothesis import strategies as st


def one_of(*choices):
    return st.sampled_from(choices)


def joined(*pieces, least=0, most=8):
    """Text made of a syntax's own tokens, which reaches its corners far sooner than random characters do."""
    return st.lists(st.sampled_from(pieces), min_size=least, max_size=most).map("".join)


def in_order(*parts):
    return st.tuples(*(st.just(part) if isinstance(part, str) else part for part in parts)).map("".join)
