"""What `Translator` does to text in Python, as graph operations that a SavedModel can hold."""

import tensorflow as tf

from app.translation.splitting import Splitter

_NORMALISATION = (
    (r"[\x00-\x08\x0e-\x1b\x1f\x7f-\x84\x86-\x9f]", ""),
    (r"[ \t-\r\x1c-\x1e\x85\x{2028}\x{2029}]+", " "),
    (r"^[ \x{feff}]+| $", ""),
)


def normalise(texts: tf.Tensor) -> tf.Tensor:
    """As `data_gen.base.lines.normalise`. Bytes that are not UTF-8 become U+FFFD."""
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="replace")
    for pattern, replacement in _NORMALISATION:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts


class GraphSplitter(Splitter):
    def pieces(self, lines: tf.RaggedTensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Cuts each row of ids where `Splitter` would. Returns the pieces and the row of each; a blank has none."""
        ids, longest = lines.values, self._longest
        offsets = tf.range(longest, longest // 4, -1, dtype=tf.int64)
        ends_sentence, starts_word = tf.constant(self._ends_sentence), tf.constant(self._starts_word)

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
