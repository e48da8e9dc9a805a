"""Makes hostile input. The fuzz tests ask for a right result or a `UserError`, and for nothing else.

`LOCKSTEP_FUZZ=50 pytest tests/fuzz` tries fifty times as many examples, and new ones on each run.
"""

import contextlib
import copy
import errno
import json

from hypothesis import strategies as st

from data_gen.base.errors import UserError

NUMBERS = ["0", "1", "2", "-1", "7", "0.5", "1e3", "1e999", "nan", "inf", "0x10", "1_0", "٣", "9" * 400, "9" * 5000]

# A string in a JSON value stands for this text, which `json.dumps` cannot write.
_RAW = {"DEEP": "[" * 5000 + "]" * 5000, "HUGE": "9" * 5000}
_ATOMS = [None, True, False, 0, 1, -1, 2, 10**30, 10**400, 1.5, float("inf"), float("nan"), "", "x", "1", "\0", *_RAW]
JSON_VALUES = st.sampled_from([*_ATOMS, [], {}, [None], ["x"], [[]], [{}], {"x": 1}, {"x": []}])


@contextlib.contextmanager
def may_refuse(valid=False):
    """Lets pass what `app.main` reports as the user's error, unless the input is known to be `valid`."""
    try:
        yield
    except UserError as error:
        assert str(error).strip() and not valid
    except OSError as error:
        assert error.errno == errno.ENAMETOOLONG and not valid


def jumble(fragments, most=12):
    """Text made of these fragments, in any order."""
    return st.lists(st.sampled_from(fragments), max_size=most).map("".join)


@st.composite
def damaged(draw, content, start=0):
    """The bytes, cut short or with one stretch replaced, from `start` on."""
    dice = draw(st.randoms(use_true_random=True))  # Hypothesis's own integers crowd at the ends.
    at = dice.randrange(min(start, len(content)), len(content) + 1)
    if dice.random() < 0.2:
        return content[:at]
    removed, added = dice.choice([(1, 1), (1, 1), (1, 0), (0, 1), (4, 4), (9, 0)])
    return content[:at] + dice.randbytes(added) + content[at + removed :]


def _places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@st.composite
def altered_json(draw, value):
    """The JSON text of a value in which one part, at any depth, is another value or is missing."""
    dice, root = draw(st.randoms(use_true_random=True)), [copy.deepcopy(value)]
    owner, key = dice.choice(list(_places(root)))
    if owner is not root and dice.random() < 0.2:
        del owner[key]
    else:
        owner[key] = draw(JSON_VALUES)
    text = json.dumps(root[0])
    for name, raw in _RAW.items():
        text = text.replace(f'"{name}"', raw)
    return text
