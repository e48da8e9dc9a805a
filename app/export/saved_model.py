"""A SavedModel that takes strings and gives strings: tokenizer, batching and beam search are all in its graph."""

import errno
import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_text

from app.engines.batches import TOKENS_PER_SENTENCE
from app.export.source import Source, failed_check
from app.translation.translator import Splitter
from data_gen.text.directions import Task
from data_gen.vocabulary import tag_token

_TEXT = tf.TensorSpec([None], tf.string, name="text")
_TAG = tf.TensorSpec([], tf.string, name="tag")
_LANGUAGES = [tf.TensorSpec([], tf.string, name=name) for name in ("source_lang", "target_lang")]
_TIE = 1e-3
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_Outputs = dict[str, tf.Tensor]
_NORMALISATION = (
    (r"[\x00-\x08\x0e-\x1b\x1f\x7f-\x84\x86-\x9f]", ""),
    (r"[ \t-\r\x1c-\x1e\x85\x{2028}\x{2029}]+", " "),
    (r"^[ \x{feff}]+| $", ""),
)


class SavedModelExport:
    def __init__(self, source: Source, folder: Path) -> None:
        self._source = source
        self._translator = translator = source.translator()
        _save(_Graph(source, translator.splitter), _key(source.task), folder)
        self._loaded = tf.saved_model.load(str(folder))
        self.facts = {"piece_length": translator.splitter.longest}

    def translate(self, lines: Sequence[str], task: Task) -> list[str]:
        named = [tf.constant(str(each)) for each in (*task.direction, task.tag or "")]
        return [text for text, _ in _called(self._loaded.translate_between, lines, *named)]

    def check(self) -> str:
        """Compares the model as it was loaded back with `translate`'s own path, and says what was found."""
        probes = [source for source, _ in self._source.probes]
        piece_length = self._translator.splitter.longest
        long = " ".join(probes[:3] * piece_length)[: 12 * piece_length]
        lines = [*probes, "", " \t", f"\ufeff {probes[0]}\x00\u2028 ½ 😀\r", long]
        expected = self._translator.translate(lines)
        same = 0
        for line, (text, score), (ours, *_) in zip(
            lines, _called(self._loaded.translate, lines), expected, strict=True
        ):
            same += text == ours.text
            if not abs(score - ours.score) <= _TIE * ours.pieces:
                raise failed_check(f"it translates {line[:80]!r} as {text[:80]!r}, not {ours.text[:80]!r}")
        if same < 0.99 * len(lines):
            raise failed_check(f"it gives `translate`'s text on only {same} of {len(lines)} lines")
        return f"Loaded back, it gave the text of `translate` on {same} of {len(lines)} lines."


def _called(function: Callable[..., _Outputs], lines: Sequence[str], *arguments: tf.Tensor) -> list[tuple[str, float]]:
    found = function(tf.constant(list(lines), tf.string), *arguments)
    return list(zip(map(bytes.decode, found["translation"].numpy()), found["score"].numpy(), strict=True))


def _key(task: Task) -> str:
    return " ".join([*task.direction, task.tag or ""])


def _save(graph: "_Graph", default_key: str, folder: Path) -> None:
    # A bare module, so that nothing of Keras or of Lockstep is needed to load it.
    module = tf.Module()
    module.weights = [variable for model in graph.engine.models for variable in model.named_weights().values()]
    module.tokenizer = graph.tokenizer
    keyed = tf.function(graph.translate, [_TEXT, _TAG], autograph=False)

    def bare(tag: tf.Tensor) -> tf.Tensor:
        return tf.strings.regex_replace(tag, "^<|>$", "")

    def between(text: tf.Tensor, source_lang: tf.Tensor, target_lang: tf.Tensor, tag: tf.Tensor) -> _Outputs:
        return keyed(text, tf.strings.join([source_lang, target_lang, bare(tag)], " "))

    module.translate = tf.function(lambda text: keyed(text, tf.constant(default_key)), [_TEXT], autograph=False)
    module.translate_between = tf.function(between, [_TEXT, *_LANGUAGES, _TAG], autograph=False)
    signatures = {"serving_default": module.translate, "translate_between": module.translate_between}
    if graph.tags:
        tagged = tf.function(lambda text, tag: keyed(text, bare(tag)), [_TEXT, _TAG], autograph=False)
        module.translate_tagged = signatures["translate_tagged"] = tagged
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        tf.saved_model.save(module, str(folder), signatures, options)
    except tf.errors.OpError as error:  # It has the system's error only as text.
        if code := next((code for code in _NO_ROOM if os.strerror(code) in error.message), None):
            raise OSError(code, os.strerror(code), str(folder.parent)) from None
        raise


class _Graph:
    """The steps of `Translator.translate`, one for one."""

    def __init__(self, source: Source, splitter: Splitter) -> None:
        record, directions, self.engine = source.run.record, source.run.directions, source.engine
        self._splitter, self.tags, self._directions = splitter, record.source_tags, directions
        self.tokenizer = tensorflow_text.SentencepieceTokenizer(model=source.vocabulary.content)
        # A caller names a task by a tag alone, or by its languages and its corpus's tag.
        sets = (each.task for each in source.sets)
        tags = dict.fromkeys([None, source.task.tag, *(each.tag for each in (*record.tasks, *sets))])
        self._tasks = {tag: directions.task_of(tag) for tag in ("", *self.tags)}
        self._tasks |= {_key(task): task for task in itertools.starmap(Task, itertools.product(directions, tags))}
        searches = (source.searches[task.direction] for task in self._tasks.values())
        self._steerings = [self.engine.towards(source.vocabulary, search).steering for search in searches]

    def translate(self, text: tf.Tensor, key: tf.Tensor) -> _Outputs:
        number, tags = self._number(key), map(self._directions.source_tag, self._tasks.values())
        written = tf.gather([f"{tag_token(tag)} " if tag else "" for tag in tags], number)
        sources, owners = self._sources(normalise(text), written)
        steering = [tf.gather(np.stack(part), number) for part in zip(*self._steerings, strict=True)]
        texts, scores = self._search(sources, steering)
        lines = tf.size(text, tf.int64)
        by_line = tf.RaggedTensor.from_value_rowids(texts, owners, lines, validate=False)
        return {
            "translation": normalise(tf.strings.reduce_join(by_line, axis=1, separator=" ")),
            "score": tf.math.unsorted_segment_sum(scores, owners, lines),
        }

    def _number(self, key: tf.Tensor) -> tf.Tensor:
        matches = tf.constant(list(self._tasks)) == key
        known = ["Known tags:", ", ".join(self.tags), "Directions:", str(self._directions)]
        with tf.control_dependencies(
            [tf.debugging.Assert(tf.reduce_any(matches), ["Unknown tag or direction", key, *known])]
        ):
            return tf.argmax(matches)

    def _sources(self, text: tf.Tensor, tag: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """The ids of each piece, with its tag but without EOS, and the line that it belongs to."""
        pieces, owners = split(self._splitter, self.tokenizer.tokenize(tf.where(text == "", text, tag + text)))
        follows = owners == tf.pad(owners, [[1, 0]], constant_values=-1)[:-1]
        return tf.concat([self.tokenizer.tokenize(tf.where(follows, normalise(tag), "")), pieces], axis=1), owners

    def _search(self, sources: tf.RaggedTensor, steering: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """The text and score of each piece. Batches are the engine's own, so any request fits in memory."""
        lengths, eos = tf.cast(sources.row_lengths(), tf.int32) + 1, self.engine.vocabulary.eos_id
        order, most = tf.argsort(-lengths, stable=True), self.engine.options.decode_batch_size

        def next_batch(texts: tf.Tensor, scores: tf.Tensor) -> list[tf.Tensor]:
            done = tf.size(scores)
            batch = order[done : done + tf.clip_by_value(most * TOKENS_PER_SENTENCE // lengths[order[done]], 1, most)]
            # EOS also pads, which the model's mask hides.
            ids = tf.pad(tf.gather(sources, batch).to_tensor(eos), [[0, 0], [0, 1]], constant_values=eos)
            ids = tf.ensure_shape(ids, [None, None])
            found = self.engine.search_batch(ids, tf.gather(lengths, batch), tf.zeros_like(batch), *steering)
            best = self.tokenizer.detokenize(tf.RaggedTensor.from_tensor(found.ids[:, 0], found.lengths[:, 0]))
            return [tf.concat([texts, normalise(best)], axis=0), tf.concat([scores, found.scores[:, 0]], axis=0)]

        results = tf.while_loop(
            lambda _texts, scores: tf.size(scores) < tf.size(order),
            next_batch,
            [tf.zeros([0], tf.string), tf.zeros([0])],
            shape_invariants=[tf.TensorShape([None])] * 2,
            parallel_iterations=1,
        )
        return [tf.gather(part, tf.math.invert_permutation(order)) for part in results]


def normalise(texts: tf.Tensor) -> tf.Tensor:
    """As `data_gen.text.lines.normalise`. Bytes that are not UTF-8 become U+FFFD."""
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="replace")
    for pattern, replacement in _NORMALISATION:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts


def split(splitter: Splitter, lines: tf.RaggedTensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """Cuts each row of ids where `splitter` would. Returns the pieces and the row of each; a blank has none."""
    ids, longest = lines.values, splitter.longest
    offsets = tf.range(longest, longest // 4, -1, dtype=tf.int64)
    ends_sentence, starts_word = tf.constant(splitter.ends_sentence), tf.constant(splitter.starts_word)

    def too_long(starts: tf.Tensor, ends: tf.Tensor) -> list[tf.Tensor]:
        return [tf.boolean_mask(part, ends - starts > longest) for part in (starts, ends)]

    def cut_once(found: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> list[tf.Tensor]:
        places = starts[:, None] + offsets  # [long rows, candidates], the furthest first.
        after_sentence = tf.gather(ends_sentence, tf.gather(ids, places - 1))
        before_word = tf.gather(starts_word, tf.gather(ids, places))
        merit = tf.where(after_sentence, 2, tf.cast(before_word, tf.int32))
        cuts = tf.gather(places, tf.argmax(merit, axis=1), batch_dims=1)
        return [tf.concat([found, cuts], axis=0), *too_long(cuts, ends)]

    firsts = tf.boolean_mask(lines.row_starts(), lines.row_lengths() > 0)
    starts, _, _ = tf.while_loop(
        lambda _found, starts, _ends: tf.size(starts) > 0,
        cut_once,
        [firsts, *too_long(lines.row_starts(), lines.row_limits())],
        shape_invariants=[tf.TensorShape([None])] * 3,
    )
    starts = tf.sort(starts)
    return tf.RaggedTensor.from_row_starts(ids, starts, validate=False), tf.gather(lines.value_rowids(), starts)
