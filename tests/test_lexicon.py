"""Lexicon features: matching, reading a word list, and storage in an archive."""

import pytest
import torch
from allennlp.common.checks import ConfigurationError
from hypothesis import given
from hypothesis import strategies as st

import xparse
from tests.helpers import (
    FIXTURES,
    build_untrained_parser,
    get_model,
    load_config_with,
    train_archive,
)
from xparse import InputError
from xparse.export import export_if_possible
from xparse.features.dictionary import load_dictionary
from xparse.features.lexicon import Lexicon, LexiconMatches
from xparse.features.tokens import Tokens
from xparse.features.vocabulary import Vocabulary
from xparse.network.lexicon import read_word_list
from xparse.text.splitting import split_sentences

CHARACTERS = "天地𠮷"
TEXT = "小猫在院子里喝牛奶。"


def match_sentences(lexicon, sentences):
    vocabulary = Vocabulary({"lexicon": {lexicon.serialize(): 0}}, "unknown")
    batch = [Tokens(list(sentence)) for sentence in sentences]
    return LexiconMatches().encode(batch, vocabulary)["tokens"].tolist()


def write_word_list(directory, text, name="words.txt"):
    (directory / name).write_text(text, encoding="utf-8")
    return str(directory / name)


@given(
    st.dictionaries(st.text(CHARACTERS, min_size=2, max_size=7), st.integers(1, 255), min_size=1),
    st.lists(st.text(CHARACTERS, min_size=1, max_size=12), min_size=1, max_size=3),
)
def test_matching_agrees_with_substring_lookup(class_by_word, sentences):
    sentences.append("".join(class_by_word)[:30])
    expected = [[[0] * 8 for _ in range(max(map(len, sentences)))] for _ in sentences]
    for slots, sentence in zip(expected, sentences, strict=True):
        for length, slot in {2: 0, 3: 2, 4: 4, 5: 6, 6: 6, 7: 6}.items():
            for start in range(len(sentence) - length + 1):
                if word_class := class_by_word.get(sentence[start : start + length]):
                    slots[start][slot] = slots[start + length - 1][slot + 1] = word_class
    assert match_sentences(Lexicon.from_classes(class_by_word), sentences) == expected


def test_a_words_class_is_its_tag_and_frequency_magnitude(tmp_path):
    text = "\ufeff牛奶 20 n\r\n\r\n院子\t99\tn\r\n小貓 100 n\r\n睡觉 20 v\r\n苹果\r\nT恤 4 n\r\n"
    words = ["牛奶", "院子", "小猫", "睡觉", "苹果", "T恤"]
    matches = match_sentences(read_word_list(write_word_list(tmp_path, text)), words)
    milk, yard, *others, latin = (slots[0][0] for slots in matches)
    assert milk == yard
    assert len({0, milk, *others}) == 5
    assert latin == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [("牛奶\n牛 奶 3 n\n", r"words.txt.*2.*WORD"), ("milk\n", "no word has 2 to 7 Han")],
)
def test_unusable_word_list_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_word_list(write_word_list(tmp_path, text))


def test_adding_a_lexicon_to_a_trained_model_leaves_its_parses_unchanged(tmp_path):
    source = FIXTURES / "archives/export-1/joint.tar.gz"
    settings = f"source_archive:: '{source}', keep_scorer:: true"
    parser = build_untrained_parser(load_config_with(tmp_path, "text", settings))
    assert get_model(parser).tagger.lexicon is not None
    assert parser.parse_text(TEXT) == xparse.load(source, precision="fp32").parse_text(TEXT)


@pytest.mark.slow
def test_archive_contains_its_lexicon_and_transfer_keeps_it(tmp_path):
    word_list = write_word_list(tmp_path, "小猫 5 n\n牛奶 500 n\n")
    config = load_config_with(tmp_path, "text", f"lexicon:: '{word_list}'")
    archive, exported = train_archive(config, tmp_path / "run"), tmp_path / "exported.tar.gz"
    expected = read_word_list(word_list).serialize()
    write_word_list(tmp_path, "院子\n")
    assert export_if_possible(archive, exported)["status"] == "exported"
    on_torch = xparse.load(archive)
    assert torch.any(get_model(on_torch).tagger.lexicon.project.weight != 0)
    assert xparse.load(exported, precision="fp32").parse_text(TEXT) == on_torch.parse_text(TEXT)

    source = f"source_archive:: '{exported}'"
    transferred = build_untrained_parser(load_config_with(tmp_path, "text", source))
    assert list(transferred.word_encoder.runner.vocabulary["lexicon"])[2:] == [expected]
    with pytest.raises(ConfigurationError, match="another lexicon"):
        build_untrained_parser(
            load_config_with(tmp_path, "text", f"{source}, lexicon:: '{word_list}'")
        )


def test_dictionary_entry_and_its_tag_are_inputs_of_the_parser(built_in):
    dictionary = load_dictionary(["院子里 PROPN"])
    [sentence] = built_in.word_encoder.segment_words(
        list(split_sentences([TEXT], "text")), dictionary
    )
    names = list(built_in.word_encoder.runner.vocabulary["unit_labels"])
    labels = [names[index] if index >= 0 else None for index in sentence.units.input_labels]
    assert labels == [None] * 3 + ["B-PROPN", "M-PROPN", "E-PROPN"] + [None] * 4
