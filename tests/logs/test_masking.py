import itertools
import random

from node_agent.jobs.log.masking import Mask

KEYS = [b"sk-abcabc", b"sk-abcabc-longer", b"token-sk-1"]


def masked(chunks):
    mask = Mask(KEYS)
    return b"".join(map(mask.feed, chunks)) + mask.flush()


def test_keys_become_stars_of_the_same_length():
    assert masked([b"a sk-abcabc-longer b sk-abcabc c sk-ab"]) == (
        b"a **************** b ********* c sk-ab"
    )


def test_where_the_chunks_end_changes_nothing():
    chance = random.Random(1)
    for _ in range(2000):
        pieces = [*KEYS, b"sk-", b"abc", b"token-", b" ", b"s"]
        text = b"".join(chance.choices(pieces, k=8))
        cuts = [0, *sorted(chance.choices(range(len(text)), k=6)), len(text)]
        result = masked([text[a:b] for a, b in itertools.pairwise(cuts)])
        assert result == masked([text])
        assert len(result) == len(text)
        assert not any(key in result for key in KEYS)


def test_only_what_may_start_a_key_is_held_back():
    assert Mask(KEYS).feed(b"ready> sk-ab") == b"ready> "
    assert Mask([]).feed(b"ready> sk-ab") == b"ready> sk-ab"
