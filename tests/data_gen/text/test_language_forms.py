import langcodes
import pytest

from data_gen.text.languages import Language


@pytest.mark.parametrize(
    ("written", "tag", "gettext", "iso639"),
    [
        ("de", "de", "de", "de"),
        ("eng_Latn", "en", "en", "en"),
        ("German", "de", "de", "de"),
        ("日本語", "ja", "ja", "ja"),
        ("ger", "de", "de", "de"),
        ("pt_br", "pt-BR", "pt_BR", "pt"),
        ("Brazilian Portuguese", "pt-BR", "pt_BR", "pt"),
        ("de_DE.UTF-8", "de-DE", "de_DE", "de"),
        ("en_UK", "en-GB", "en_GB", "en"),
        ("es-419", "es-419", "es_419", "es"),
        ("zho_Hans", "zh-Hans", "zh_CN", "zh"),
        ("Chinese (Traditional)", "zh-Hant", "zh_TW", "zh"),
        ("zh-Hant-HK", "zh-Hant-HK", "zh_HK", "zh"),
        ("srp_Cyrl", "sr-Cyrl", "sr", "sr"),
        ("sr_RS@latin", "sr-Latn-RS", "sr_RS@latin", "sr"),
        ("ca@valencia", "ca-valencia", "ca@valencia", "ca"),
        ("kor_Hang", "ko", "ko", "ko"),
        ("arb_Arab", "ar", "ar", "ar"),
        ("pes_Arab", "fa", "fa", "fa"),
        ("nob_Latn", "nb", "nb", "nb"),
        ("twi_Latn", "tw-Latn", "tw", "tw"),
        ("tl", "tl", "tl", "tl"),
        ("bzd", "bzd", "bzd", "bzd"),
        ("en_orig", "en-x-orig", "en", "en"),
        ("formal", "x-formal", "", ""),
        ("tgt", "x-tgt", "", ""),
    ],
)
def test_a_language_has_the_form_that_each_standard_demands(written, tag, gettext, iso639):
    language = Language(written)
    assert (language.tag, language.gettext, language.iso639) == (tag, gettext, iso639)
    assert langcodes.tag_is_valid(tag)
    assert Language(tag).tag == tag
