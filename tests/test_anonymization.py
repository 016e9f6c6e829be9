"""Archives contain no contact details, identifiers or local paths."""

import base64
import json
import sys
import tarfile

import pytest
from allennlp.common import Params

import xparse
from tests.helpers import DEV, FIXTURES, ROOT, load_config, load_config_with, train_archive
from tests.test_pretrained import write_bert_encoder
from xparse.archives.files import TAGGER, VOCABULARY, repack_archive, unpack_archive
from xparse.builtin import BUILT_IN_FILES
from xparse.export import export_archive, export_if_possible
from xparse.features.feature_set import FeatureSet, Lookup
from xparse.features.tokens import Tokens
from xparse.features.vocabulary import Vocabulary, has_private_text, mask_private_text
from xparse.network.word_vectors import read_word_vectors

TRAIN = FIXTURES / "recipes.train.conllu"
PRIVATE_TOKENS = ["alice@example.com", "13812345678", "https://example.com/u/alice"]


def read_members(archive, prefix=""):
    """Return the content of each file in `archive` and in its embedded tagger, by name."""
    with unpack_archive(archive) as directory:
        paths = [path for path in directory.rglob("*") if path.is_file()]
        members = {f"{prefix}{path.relative_to(directory)}": path.read_bytes() for path in paths}
        if (directory / TAGGER).exists():
            members |= read_members(directory / TAGGER, "tagger/")
    return members


def find_leaks(archive, base_directory, tokens=()):
    """Return the (member, text) pairs for each of `tokens` or local path that is in `archive`."""
    with tarfile.open(archive) as file:
        owners = {(member.uid, member.gid, member.uname, member.gname) for member in file}
    assert owners == {(0, 0, "", "")}
    texts = [*tokens, f"{base_directory}/", f"{ROOT}/", f"{sys.prefix}/"]
    members = read_members(archive)
    return [(name, text) for name in members for text in texts if text.encode() in members[name]]


@pytest.fixture
def base_directory(tmp_path_factory):
    return tmp_path_factory.getbasetemp()


@pytest.fixture
def private_treebank(tmp_path):
    sentences = list(xparse.read_conll(TRAIN))
    for index, sentence in enumerate(sentences):
        sentence.words[0].form = PRIVATE_TOKENS[index % len(PRIVATE_TOKENS)]
    path = tmp_path / "private.conllu"
    path.write_text("".join(map(str, sentences)), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ("alice.wu+x@example.com", "<EMAIL>"),
        ("ａｌｉｃｅ＠ｅｘａｍｐｌｅ．ｃｏｍ", "<EMAIL>"),
        ("张三@公司.中国", "<EMAIL>"),
        ("@example.org", "<EMAIL>"),
        ("13812345678@qq.com。", "<EMAIL>。"),
        ("见https://example.com/?id=7", "见<URL>"),
        ("WWW.EXAMPLE.COM", "<URL>"),
        ("alice.github.io", "<URL>"),
        ("example.de/alice", "<URL>"),
        ("13812345678", "<NUMBER>"),
        ("话１３８１２３４５６７８", "话<NUMBER>"),
        ("一三八一二三四五六七八", "<NUMBER>"),
        ("+86 (10) 1234-5678", "+<NUMBER>"),
        ("11010119900307123X", "<NUMBER>X"),
        ("6222-0212-3456-7890号", "<NUMBER>号"),
    ],
)
def test_private_text_is_replaced_by_its_class(item, expected):
    assert mask_private_text(item) == expected


@pytest.mark.parametrize(
    "item",
    ["2024年", "300000", "1,000,000", "3.14", "Node.js", "U.S.", "km/h", "１２３４", "@@UNKNOWN@@"],
)
def test_other_text_is_unchanged(item):
    assert mask_private_text(item) == item


def test_bigram_of_two_digit_groups_is_counted_as_its_class():
    features = FeatureSet({"bigrams": Lookup("bigrams", "bigrams")})
    pairs = features.iterate_vocabulary_items(Tokens(["6222", "0212", "号"]))
    assert [item for _, item in pairs] == ["<NUMBER>", "0212号", "号"]


def test_lookup_prefers_the_item_then_its_class_then_unknown():
    vocabulary = Vocabulary({"tokens": {"?": 1, "13812345678": 2, "<NUMBER>": 3}}, "?")
    items = ["13812345678", "13987654321", "alice@example.com", "猫"]
    assert vocabulary.get_ids("tokens", items) == [2, 3, 1, 1]


def test_private_words_of_a_vector_file_are_skipped(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("猫 1 0\nalice@example.com 0 1\n茶 1 1\n", encoding="utf-8")
    assert read_word_vectors(str(path), 2, 10, ())[0] == ["猫", "茶"]


@pytest.mark.slow
def test_distilled_archive_has_classes_and_no_paths(cli, tmp_path, base_directory, monkeypatch):
    monkeypatch.setattr("xparse.training.configs._ADAPTATION_EPOCH_RANGE", (1, 1))
    text = tmp_path / "text.txt"
    lines = [f"{verb} {token} 吧。" for token in PRIVATE_TOKENS for verb in ("请用", "别用")]
    text.write_text("\n".join(lines), encoding="utf-8")
    files = ["--unlabeled", text, "--train", TRAIN, "--dev", DEV["trees"]]
    options = ["--config", FIXTURES / "text.jsonnet", "--epochs", 1, "-s", tmp_path / "out"]
    assert cli("distill", "builtin", *files, *options)[0] == 0
    archive = tmp_path / "out/model.tar.gz"
    assert find_leaks(archive, base_directory, PRIVATE_TOKENS) == []
    vocabulary = xparse.load(archive).word_encoder.runner.vocabulary
    assert {"<EMAIL>", "<NUMBER>", "<URL>"} <= vocabulary["tokens"].keys()
    assert {"用<NUMBER>", "<NUMBER>吧"} <= vocabulary["bigrams"].keys()


def test_adapted_archive_has_no_private_text_and_its_config_runs_again(
    archives, cli, private_treebank, tmp_path, base_directory
):
    options = ["--dev", FIXTURES / "recipes.dev.conllu", "--epochs", 12, "--learning-rate", 0.04]
    arguments = [archives["trees"], "--train", private_treebank, "-s", tmp_path / "out", *options]
    assert cli("adapt", *arguments)[0] == 0
    archive = tmp_path / "out/model.tar.gz"
    assert find_leaks(archive, base_directory, PRIVATE_TOKENS) == []
    assert "<EMAIL>" in xparse.load(archive).word_encoder.runner.vocabulary["tokens"]
    params = Params.from_file(tmp_path / "out/config.json", {"trainer.num_epochs": 1})
    assert train_archive(params, tmp_path / "again").exists()


@pytest.mark.slow
def test_inherited_private_items_are_removed_from_a_model_and_its_tagger(
    private_treebank, tmp_path, base_directory, monkeypatch
):
    overrides = {"train_data_path": str(private_treebank), "trainer.num_epochs": 1}
    with monkeypatch.context() as patch:  # as release 0.2.0 counted items
        patch.setattr("xparse.features.feature_set.mask_private_text", str)
        source, tagger = (
            train_archive(load_config(name, overrides), tmp_path / name)
            for name in ("trees", "text")
        )
    assert b"alice@example.com" in read_members(source)[f"{VOCABULARY}/tokens.txt"]
    assert b"alice@example.com" in read_members(tagger)[f"{VOCABULARY}/bigrams.txt"]
    result = export_if_possible(source, target := tmp_path / "result.tar.gz", tagger)
    assert result == {"status": "exported", "error": None}
    assert find_leaks(target, base_directory, PRIVATE_TOKENS) == []
    sentences = list(xparse.read_conll(DEV["trees"]))
    expected = xparse.load(source, tagger=tagger).parse(sentences)
    assert xparse.load(target).parse(sentences) == expected


@pytest.mark.slow
def test_export_removes_the_path_of_a_local_encoder(tmp_path, base_directory):
    settings = f"""
        pretrained:: '{write_bert_encoder(tmp_path / "encoder")}', word_dim:: 16,
        train_data_path: '{TRAIN},{DEV["trees"]}', validation_data_path: '{DEV["trees"]}',
        model+: {{ encoder+: {{ hidden_dim: 8 }}, scorer+: {{ arc_dim: 8, label_dim: 8 }} }},
        trainer+: {{ num_epochs: 1 }},
    """
    params = load_config_with(tmp_path, ROOT / "training_configs/stack_pointer_bert", settings)
    repack_archive(
        train_archive(params, tmp_path / "run"), {}, source := tmp_path / "source.tar.gz"
    )
    assert (f"{VOCABULARY}/encoder.txt", f"{base_directory}/") in find_leaks(source, base_directory)
    export_archive(source, target := tmp_path / "exported.tar.gz")
    assert find_leaks(target, base_directory) == []
    saved_config = json.loads(read_members(target)["config.json"])
    assert saved_config["train_data_path"] == "recipes.train.conllu,trees.dev.conllu"


@pytest.mark.parametrize("name", BUILT_IN_FILES)
@pytest.mark.slow
def test_built_in_archives_have_no_private_items_or_paths(name):
    members = read_members(name)
    assert b'": "/' not in members["config.json"]
    encoder_record = members.pop(f"{VOCABULARY}/encoder.txt", b"")
    assert b'"_name_or_path": "/' not in encoder_record
    # The lexicon is hashes in Base64, some of which look like numbers or paths.
    base64.b64decode(members.pop(f"{VOCABULARY}/lexicon.txt").split()[-1], validate=True)
    vocabulary_files = [members[path] for path in members if path.startswith(f"{VOCABULARY}/")]
    items = b"".join(vocabulary_files).decode().split("\n")
    assert list(filter(has_private_text, items)) == []
