"""tensor2tensor's real files, and altered copies of them."""

import json
import shutil

from app import commands
from app.config.general import LocationOptions
from app.importing.t2t.folders import DATA_FLAGS, ImportOptions
from app.importing.t2t.importing import import_all
from tests.corpora import shared_data

PROBLEM = "translate_m30k"
DEV_SHARD = f"{PROBLEM}-dev-00000-of-00001"
VOCABULARY = f"vocab.{PROBLEM}.1024.subwords"


def original(name=""):
    return shared_data("tensor2tensor") / name


def expected():
    return json.loads(original("expected.json").read_text())


def lines(path):
    return path.read_text(encoding="utf-8").split("\n")[:-1]


def copy_of(name, folder):
    """A writable copy of `data` or `train`."""
    (folder / name).mkdir()
    for file in original(name).iterdir():
        shutil.copyfile(file, folder / name / file.name)
    return folder / name


def import_t2t(**flags):
    _, settings = commands.parser().parse([f"--{name}={value}" for name, value in flags.items()])
    given = {name: value for name, value in settings.given.items() if name in DATA_FLAGS}
    return import_all(settings.section(ImportOptions), settings.section(LocationOptions), given)


def read_shard(path):
    import tensorflow as tf

    examples = map(tf.train.Example.FromString, tf.compat.v1.io.tf_record_iterator(str(path)))
    return [[each.features.feature[name].int64_list.value[:] for name in ("inputs", "targets")] for each in examples]


def write_shard(path, pairs):
    import tensorflow as tf

    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for pair in pairs:
            example = tf.train.Example()
            for name, ids in zip(("inputs", "targets"), pair, strict=True):
                example.features.feature[name].int64_list.value.extend(ids)
            writer.write(example.SerializeToString())


def original_variables():
    import tensorflow as tf

    reader = tf.train.load_checkpoint(str(original("train/model.ckpt-1500")))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def write_checkpoint(prefix, variables):
    import tensorflow as tf

    names, tensors = list(variables), list(variables.values())
    tf.raw_ops.SaveV2(prefix=str(prefix), tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors)
