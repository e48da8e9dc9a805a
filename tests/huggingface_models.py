"""Small models of each Hugging Face family, built by transformers with the published configurations' values."""

import io
import json

import sentencepiece

from data_gen.download import demo

PAIRS = list(demo.generate(400, seed=3))
_T5 = {"d_model": 16, "d_ff": 24, "num_layers": 2, "num_decoder_layers": 1, "num_heads": 3, "d_kv": 4}
_LAYERS = {"d_model": 16, "scale_embedding": True, "encoder_layers": 1, "decoder_layers": 2} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in (("ffn_dim", 24), ("attention_heads", 2))
}
_FAIRSEQ = ["<s>", "<pad>", "</s>", "<unk>"]


def _learn(path, sides, rules="nmt_nfkc", **options):
    """Writes a SentencePiece model of those sides of `PAIRS`, and returns its pieces."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(text for pair in PAIRS for text in [*pair[sides], "translate English to German: <tag>"]),
        model_writer=model,
        normalization_rule_name=rules,
        **{"vocab_size": 200, "hard_vocab_limit": False, "num_threads": 1, "minloglevel": 2, **options},
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return processor.id_to_piece(list(range(len(processor))))


def _write_ids(path, pieces):
    path.write_text(json.dumps({piece: token for token, piece in enumerate(pieces)}))
    return str(path)


def _t5(folder, kind, **config):
    """As mT5 is published: with a SentencePiece model and no tokenizer.json."""
    import transformers

    symbols = ["<2de>", "<2fr>"] if kind == "madlad" else []
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    pieces = _learn(folder / "spiece.model", slice(2), user_defined_symbols=symbols, **ids)
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "T5Tokenizer", "extra_ids": 4}))
    name = "MT5" if kind == "mt5" else "T5"
    config = getattr(transformers, f"{name}Config")(
        **_T5, vocab_size=len(pieces) + 7, decoder_start_token_id=0, **config
    )
    return getattr(transformers, f"{name}ForConditionalGeneration")(config)


def _marian(folder, kind, rules="nmt_nfkc"):
    import transformers

    source, target = (
        _learn(folder / f"{side}.spm", slice(n, n + 1), rules)[3:] for n, side in enumerate(["source", "target"])
    )
    files = {"source_spm": str(folder / "source.spm"), "target_spm": str(folder / "target.spm")}
    if separate := kind == "marian_separate":
        source, target = (["</s>", "<unk>", "<pad>", *pieces] for pieces in (source[:-5], target))
        files["target_vocab_file"] = _write_ids(folder / "target_vocab.json", target)
    else:
        source = target = ["</s>", "<unk>", ">>deu<<", ">>fra<<", *sorted({*source, *target}), "<pad>"]
    files["vocab"] = _write_ids(folder / "vocab.json", source)
    languages = {"source_lang": "eng", "target_lang": "deu" if separate else "ine"}
    transformers.MarianTokenizer(**files, **languages, separate_vocabs=separate).save_pretrained(folder)
    pad = target.index("<pad>")
    config = transformers.MarianConfig(
        **_LAYERS,
        vocab_size=len(source),
        decoder_vocab_size=len(target),
        share_encoder_decoder_embeddings=not separate,
        activation_function="gelu" if separate else "swish",
        max_position_embeddings=512,
        pad_token_id=pad,
        decoder_start_token_id=pad,
        forced_eos_token_id=None,
    )
    model = transformers.MarianMTModel(config)
    model.generation_config.bad_words_ids = [[pad]]
    return model


def _m2m_100(folder, kind):
    import transformers

    pieces = _learn(folder / "sentencepiece.bpe.model", slice(2), model_type="bpe")[3:]
    if kind == "m2m_100":
        vocab = _write_ids(folder / "vocab.json", _FAIRSEQ + sorted(pieces))
        languages = transformers.models.m2m_100.tokenization_m2m_100.FAIRSEQ_LANGUAGE_CODES["m2m100"]
        tokenizer = transformers.M2M100Tokenizer(
            vocab,
            str(folder / "sentencepiece.bpe.model"),
            additional_special_tokens=[f"__{code}__" for code in languages],
        )
        size = len(pieces) + 4 + 100 + 8
    else:
        # As transformers 5 saves it: tokenizer.json alone.
        from transformers.convert_slow_tokenizer import generate_merges

        from data_gen.vocabulary.sentence_piece import parse_model

        rules = parse_model((folder / "sentencepiece.bpe.model").read_bytes()).normalizer_spec.precompiled_charsmap
        (folder / "sentencepiece.bpe.model").unlink()
        vocab = {piece: token for token, piece in enumerate(_FAIRSEQ + pieces)}
        merges = generate_merges(vocab, {piece: -token for piece, token in vocab.items()})
        tokenizer = transformers.NllbTokenizer(vocab, merges, _spm_precompiled_charsmap=rules)
        size = len(tokenizer) + 2
    tokenizer.save_pretrained(folder)
    return transformers.M2M100ForConditionalGeneration(transformers.M2M100Config(**_LAYERS, vocab_size=size))


_GATED = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
BUILDERS = {
    "t5": _t5,
    "mt5": lambda folder, kind: _t5(folder, kind, **_GATED),
    "madlad": lambda folder, kind: _t5(folder, kind, **_GATED),
    "marian": _marian,
    "marian_separate": _marian,
    "m2m_100": _m2m_100,
    "nllb": _m2m_100,
}


def build(folder, kind, **options):
    """Every weight is random, biases and norms too, so that a misplaced one shows."""
    import torch

    folder.mkdir()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = BUILDERS[kind](folder, kind, **options)
    if kind in ("mt5", "madlad"):
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "embed_positions" not in name:
                is_scale = "norm" in name and name.endswith("weight")
                weight.normal_(float(is_scale), 0.1 if "norm" in name else 0.5)
        if kind == "t5":  # With a table as large as the layers' output, it would only repeat its start token.
            model.shared.weight *= 0.2
            model.shared.weight[model.config.eos_token_id] *= 0.1  # Nor should it end at once.
            model.decoder.final_layer_norm.weight *= 20
        if kind.startswith("marian"):
            model.final_logits_bias.normal_(0, 0.5)
            model.final_logits_bias[0, model.config.pad_token_id] = 9  # It would be chosen if it were not banned.
    # One family in several shards.
    model.save_pretrained(folder, max_shard_size="20KB" if kind == "m2m_100" else "1GB")
    (folder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    return folder


class Judge:
    """What transformers makes of a model, from English to German."""

    def __init__(self, folder, prefix=""):
        import transformers

        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).eval()
        self.prefix, self.forced = prefix, {}
        if codes := {"M2M100": ("en", "de", "__de__"), "Nllb": ("eng_Latn", "deu_Latn", "deu_Latn")}.get(
            type(self.tokenizer).__name__.partition("Tokenizer")[0]
        ):
            self.tokenizer.src_lang, self.tokenizer.tgt_lang, token = codes
            self.forced = {"forced_bos_token_id": self.tokenizer.convert_tokens_to_ids(token)}

    def ids(self, sources, targets):
        found = self.tokenizer([self.prefix + text for text in sources], text_target=list(targets))
        return found["input_ids"], found["labels"]

    def log_probabilities(self, sources, targets):
        """Of each target's tokens, after its language token."""
        import torch

        texts = [self.prefix + text for text in sources]
        batch = self.tokenizer(texts, text_target=list(targets), padding=True, return_tensors="pt")
        with torch.no_grad():
            scores = self.model(**batch).logits.log_softmax(-1).gather(2, batch["labels"][:, :, None])[:, :, 0]
        return [
            row[len(self.forced) : len(ids)].numpy()
            for row, ids in zip(scores, self.ids(sources, targets)[1], strict=True)
        ]

    def greedy(self, sources):
        """With Lockstep's default limit for each line."""
        batch = self.tokenizer([self.prefix + text for text in sources], padding=True, return_tensors="pt")
        limits = (2 * batch["attention_mask"].sum(1) + 11 + len(self.forced)).tolist()
        rows = self.model.generate(**batch, num_beams=1, max_length=max(limits), **self.forced)
        texts = (self.tokenizer.decode(row[:n], skip_special_tokens=True) for row, n in zip(rows, limits, strict=True))
        return [" ".join(text.split()) for text in texts]
