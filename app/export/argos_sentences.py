"""A rule for the ends of sentences, in the form of the ONNX model that Argos takes from a package.

Without one, Argos downloads a model when it first translates. Its library, MiniSBD, gives the model an id and some
features for each character, and takes the likeliest of five classes, of which the third ends a sentence.
"""

import json

import onnx.helper
import onnx.parser

_OTHER, _SPACE, _STOP, _FULL_STOP, _WIDE_STOP = range(1, 6)
_KINDS = {" ": _SPACE, ".": _FULL_STOP, **dict.fromkeys("!?", _STOP), **dict.fromkeys("。！？।؟", _WIDE_STOP)}
_CLASSES = 5

# A stop ends a sentence before a space and a capital. A full stop must also follow three other characters that are
# no spaces, which spares initials, `Dr.` and `1.`. Joining two sentences harms a translation less than cutting one.
_GRAPH = f"""
<ir_version: 8, opset_import: ["" : 13]>
sentences (int64[rows, length] units, float[rows, length, 1] features) => (float[rows, length, {_CLASSES}] classes)
<
    int64 other = {{{_OTHER}}}, int64 space = {{{_SPACE}}}, int64 stop = {{{_STOP}}},
    int64 full_stop = {{{_FULL_STOP}}}, int64 wide_stop = {{{_WIDE_STOP}}},
    int64[4] margins = {{0, 3, 0, 2}}, int64[1] along = {{1}}, int64[1] last = {{2}},
    int64[1] at0 = {{0}}, int64[1] at1 = {{1}}, int64[1] at2 = {{2}}, int64[1] at4 = {{4}}, int64[1] at5 = {{5}},
    int64[1] to0 = {{-5}}, int64[1] to1 = {{-4}}, int64[1] to2 = {{-3}}, int64[1] to4 = {{-1}},
    int64[1] to5 = {{2147483647}},
    float[{_CLASSES}] ends = {{0, 0, 1, 0, 0}}, float[{_CLASSES}] goes_on = {{1, 0, 0, 0, 0}}
>
{{
    kinds = Pad (units, margins)
    plain = Equal (kinds, other)
    third = Slice (plain, at0, to0, along)
    second = Slice (plain, at1, to1, along)
    first = Slice (plain, at2, to2, along)
    two = And (first, second)
    after_word = And (two, third)
    spaces = Equal (kinds, space)
    space_follows = Slice (spaces, at4, to4, along)
    capitals = Squeeze (features, last)
    padded_capitals = Pad (capitals, margins)
    capital = Slice (padded_capitals, at5, to5, along)
    capital_follows = Cast <to = 9> (capital)
    before_start = And (space_follows, capital_follows)
    is_stop = Equal (units, stop)
    is_full_stop = Equal (units, full_stop)
    is_wide_stop = Equal (units, wide_stop)
    no_abbreviation = And (is_full_stop, after_word)
    may_end = Or (is_stop, no_abbreviation)
    narrow_end = And (may_end, before_start)
    is_end = Or (narrow_end, is_wide_stop)
    choice = Unsqueeze (is_end, last)
    classes = Where (choice, ends, goes_on)
}}
"""


def sentence_model() -> bytes:
    model = onnx.parser.parse_model(_GRAPH)
    vocabulary = {"_unit2id": {"<PAD>": 0, "<UNK>": _OTHER, **_KINDS}}
    settings = {"config": json.dumps({"feat_funcs": ["capitalized"]}), "vocab": json.dumps(vocabulary)}
    onnx.helper.set_model_props(model, settings)
    return model.SerializeToString()
