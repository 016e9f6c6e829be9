"""Scores, alignment, the bootstrap and treebank statistics."""

import io
import itertools
import json
import random

import pytest
from udtools import udeval

from tests.helpers import INPUTS, build_graph, build_tree, enumerate_trees
from tests.treebanks import build_annotated_tree, set_deps, write_treebank
from xparse import InputError, Layout, read_conll
from xparse.scoring.alignment import align_sentences, pair_by_sentence_id
from xparse.scoring.bootstrap import run_paired_bootstrap
from xparse.scoring.confusions import count_label_confusions
from xparse.scoring.counts import Counts, ScoringOptions, count_passage, sum_counts
from xparse.scoring.entities import score_entities
from xparse.scoring.scores import compute_all_scores, score_by_label, score_by_length
from xparse.scoring.statistics import compute_statistics, has_crossing_arcs


def score_sentences(gold, system, **options):
    graphs = gold[0].layout is not Layout.TREE
    scoring_options = ScoringOptions.create_official(graphs=graphs, **options)
    counts = sum_counts(
        count_passage(passage, scoring_options) for passage in align_sentences(gold, system)
    )
    return compute_all_scores(counts, graphs=graphs)


def run_official_scorer(gold, system):
    files = (io.StringIO("".join(map(str, sentences))) for sentences in (gold, system))
    return udeval.evaluate(*(udeval.load_conllu(file, "", {}) for file in files))


def test_tree_scores_match_official_ud_scorer():
    shapes, forms = enumerate_trees(4), ["甲", "，", "乙", "。"]
    labels = ["obl", "obl:tmod", "nmod", "nmod:tmod"]
    gold, system = (
        [build_tree(random.choice(shapes), random.choices(labels, k=4), forms) for _ in range(200)]
        for _ in range(2)
    )
    expected = run_official_scorer(gold, system)
    actual = score_sentences(gold, system)
    assert 0 < actual["LAS"] < actual["UAS"] < 100
    assert actual["LAS"] == pytest.approx(100 * expected["LAS"].f1)
    assert actual["UAS"] == pytest.approx(100 * expected["UAS"].f1)


def sample_tree(text, shapes):
    """Return a tree of `text` with random words, one of the `shapes` and every column."""
    boundaries = sorted(random.sample(range(1, len(text)), random.randint(1, 3)))
    forms = [text[start:end] for start, end in itertools.pairwise([0, *boundaries, len(text)])]
    labels = random.choices(["obl", "obl:tmod", "nmod"], k=len(forms))
    tree = build_tree(random.choice(shapes[len(forms)]), labels, forms)
    features = ["_", "Typo=Yes", "Number=Plur", "Number=Plur|Person=1", "Person=1|Number=Plur|X=1"]
    heads, paths = ["0", "1", "2", "1.1"], ["obl", "obl:在", "conj:和>obl", "conj>obl:在", "conj"]
    arcs = list(map(":".join, itertools.product(heads, paths)))
    for word in tree:
        word.xpos, word.lemma, word.feats = map(random.choice, ("AB_", "ab_", features))
        word.unused_columns = ("|".join(random.sample(arcs, random.randint(0, 4))) or "_",)
    return tree


def test_scores_with_different_segmentation_match_official_ud_scorer(cli, tmp_path):
    shapes = {size: enumerate_trees(size) for size in (2, 3, 4)}

    def sample_corpus():
        """Return trees with random word and sentence boundaries."""
        text, sentences = "甲乙，乙甲丙" * 200, []
        while text:
            size = random.randint(4, 6) if len(text) > 9 else len(text)
            sentences.append(sample_tree(text[:size], shapes))
            text = text[size:]
        return sentences

    gold, system = sample_corpus(), sample_corpus()
    paths = write_treebank(tmp_path / "gold", *gold), write_treebank(tmp_path / "system", *system)
    actual, expected = (
        json.loads(cli("score", *paths, "--json")[1]),
        run_official_scorer(gold, system),
    )
    assert 0 < actual["LAS"] < actual["UAS"] < actual["Words"] < 100 > actual["Sentences"] > 0
    assert 0 < actual["ELAS"] < actual["EULAS"]
    for name in actual.keys() - {"LM", "UM"}:
        assert actual[name] == pytest.approx(100 * expected[name].f1)
    assert {"XPOS", "UFeats", "Lemmas"} < actual.keys()


def test_optional_scores_need_their_annotation_in_both_files(cli, tmp_path):
    tree = set_deps(build_annotated_tree("她/PRON/0/root/NE=B-PER"), "0:root")
    tree.words[0].xpos, tree.words[0].lemma, tree.words[0].feats = "PRP", "她", "Person=3"
    full = write_treebank(tmp_path / "full", tree)
    basic = write_treebank(tmp_path / "basic", build_annotated_tree("她/PRON/0/root"))

    def list_last_columns(*arguments):
        return cli("score", *arguments)[1].split("\n")[0].partition("UPOS")[2].split()

    assert list_last_columns(full, full) == [
        "XPOS",
        "UFeats",
        "Lemmas",
        "ELAS",
        "EULAS",
        "Entities",
    ]
    assert list_last_columns(full, basic) == list_last_columns(basic, full) == []
    assert list_last_columns(full, full, "--compare", basic, "--samples", 2) == []


def build_entity_sentence(text):
    """Return a tree of `text`: words such as `王/B-PER`, or without a slash for no NE tag."""
    forms, _, tags = zip(*(word.partition("/") for word in text.split()), strict=True)
    tree = build_tree([0, *[1] * (len(forms) - 1)], forms=forms)
    for word, tag in zip(tree, tags, strict=True):
        word.misc = f"NE={tag}" if tag else "_"
    return tree


def test_entities_match_by_character_span_and_type():
    gold = ["王红/B-PER 在/O 苏州/B-LOC 买/O 阿司匹林/B-药品", "李明 来", "华山/B-LOC 高/O", "好/O"]
    system = [
        "王/B-PER 红/I-PER 在/O 苏/B-LOC 州买/O",
        "阿司/B-药品 匹林/I-药品 李明/B-PER 来/O 华山/B-ORG 高/O 好/B-PER",
    ]
    scores = score_entities(
        align_sentences(*(map(build_entity_sentence, side) for side in (gold, system)))
    )
    assert {label: list(row.values()) for label, row in scores.items()} == {
        "(all)": [4, 5, 40, 50, pytest.approx(400 / 9)],
        "LOC": [2, 1, 0, 0, 0],
        "PER": [1, 2, 50, 100, pytest.approx(200 / 3)],
        "药品": [1, 1, 100, 100, 100],
        "ORG": [0, 1, 0, 0, 0],
    }


def test_label_confusions_are_counted_with_their_heads(cli, tmp_path):
    gold = build_tree([0, 1, 1, 1, 1, 1], ["root", "obl", "obl", "obj", "nmod:tmod", "dep"])
    system = build_tree([0, 1, 2, 1, 1, 2], ["root", "nmod", "nmod", "iobj", "nmod", "dep"])
    paths = write_treebank(tmp_path / "gold", gold), write_treebank(tmp_path / "system", system)
    assert json.loads(cli("score", *paths, "--confusions", 9, "--json")[1])["confusions"] == [
        {"gold": "obl", "system": "nmod", "total": 2, "same_head": 1},
        {"gold": "obj", "system": "iobj", "total": 1, "same_head": 1},
    ]
    table = cli("score", *paths, "--confusions", 1)[1].split("\n\n")[1]
    assert table.split() == "gold -> system total same head obl -> nmod 2 1".split()  # noqa: SIM905


def test_graph_confusions_pair_arcs_by_head():
    passages = align_sentences(GOLD, SYSTEM)
    confusions = count_label_confusions(passages, ScoringOptions.create_official(graphs=True))
    assert confusions == [("ePurp", "eSucc", 1, 1)]


def test_overlapping_files_are_scored_by_sentence_id(cli, tmp_path):
    def write_batch(name, sentence_ids, label):
        texts = {
            key: f"{key}/X/0/root 了/X/1/{label if key == 'b' else 'aux'}" for key in sentence_ids
        }
        trees = itertools.starmap(build_annotated_tree, zip(texts.values(), texts, strict=True))
        return write_treebank(tmp_path / name, *trees)

    gold, system = write_batch("gold", "abc", "aux"), write_batch("system", "dcbe", "dep")
    assert "--pair-by-id" in cli("score", gold, system)[2]
    status, output, errors = cli("score", gold, system, "--pair-by-id", "--json")
    assert (status, json.loads(output)["LAS"]) == (0, 75)
    assert "gold: paired 2 of 3" in errors
    assert "system: paired 2 of 4" in errors

    options = ["--compare", write_batch("other", "ab", "aux"), "--samples", 2, "--json"]
    report = json.loads(cli("score", gold, system, "--pair-by-id", *options)[1])
    assert (report["LAS"], report["compared"]["LAS"]) == (50, 100)


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ([("甲", "1"), ("乙", None)], "no `# sent_id`"),
        ([("甲", "1"), ("甲", "1")], "sent_id '1' is already used"),
        ([("甲", "2")], "no sent_id in common"),
        ([("乙", "1")], "sentence '1' differs from gold: expected '甲', got '乙'"),
    ],
)
def test_pairing_rejects_unusable_sentence_ids(system, message):
    sentences = [build_annotated_tree(f"{form}/X/0/root", key) for form, key in system]
    with pytest.raises(InputError, match=message):
        pair_by_sentence_id([build_annotated_tree("甲/X/0/root", "1")], sentences)


def test_punctuation_and_subtype_options_change_tree_scores():
    forms = ["今天", "走", "吧", "！？"]
    gold = [build_tree([2, 0, 2, 2], ["obl:tmod", "root", "aux", "punct"], forms)]
    system = [build_tree([2, 0, 2, 3], ["obl", "root", "aux", "punct"], forms)]
    assert score_sentences(gold, system)["LAS"] == 75
    assert score_sentences(gold, system, punctuation=False)["LAS"] == 100
    assert score_sentences(gold, system, subtypes=True)["LAS"] == 50


def test_unannotated_words_are_skipped():
    gold = list(read_conll(INPUTS / "partial.conll"))
    assert (
        score_sentences(gold, [build_tree([2, 3, 0], ["nsubj", "x", "root"], gold[0].forms)])["LAS"]
        == 100
    )


GOLD = [build_graph("他=2:Agt,3:Agt 去=0:Root 买=2:ePurp +=3:Pat 。=2:mPunc")]
SYSTEM = [build_graph("他=2:Agt 去=0:Root 买=2:eSucc,1:Desc +=3:Pat 。=3:mPunc")]


def test_graph_scores_follow_semeval_rules():
    # Without 。: 5 gold and 5 system arcs, 4 with the correct head, 3 also with the correct label.
    # 他 has several heads in gold, and 买 in the system's: 3 arcs each, 2 and 1 of them correct.
    assert score_sentences(GOLD, SYSTEM) == pytest.approx(
        {"LF": 60, "LP": 60, "LR": 60, "UF": 80, "UP": 80, "UR": 80, "LM": 0, "UM": 0}
        | {"NLF": 100 / 3, "NUF": 200 / 3, "Sentences": 100, "Words": 100, "UPOS": 100}
    )
    assert score_sentences(GOLD, SYSTEM, punctuation=True)["LF"] == 50


def test_precision_and_recall_differ():
    scores = score_sentences([build_graph("a=0:r b=1:x")], [build_graph("a=0:r b=0:r,1:x")])
    assert (scores["LP"], scores["LR"], scores["LF"]) == pytest.approx((200 / 3, 100, 80))


def test_arc_to_headless_deps_word_lowers_precision():
    scores = score_sentences(
        [build_graph("a=0:r b", Layout.DEPS)], [build_graph("a=0:r b=1:x", Layout.DEPS)]
    )
    assert (scores["LP"], scores["LR"]) == (50, 100)


def test_text_mismatch_error_names_first_differing_sentence():
    same, long = build_tree([0]), build_tree([0, 1, 1])
    with pytest.raises(InputError, match="sentence 2 differs.*expected '3w1', got '好w1'"):
        align_sentences([same, long, same], [same, build_tree([0, 1], forms=["w1w2", "w好"]), same])
    with pytest.raises(InputError, match="sentence 2 is missing from the system"):
        align_sentences([same, same], [same])


def test_scores_are_grouped_by_label_and_by_length():
    labels = score_by_label(
        align_sentences(GOLD, SYSTEM), ScoringOptions.create_official(graphs=True)
    )
    assert labels["Agt"] == pytest.approx({"gold": 2, "system": 1, "P": 100, "R": 50, "F": 200 / 3})
    assert set(labels) == {"Agt", "Root", "ePurp", "Pat", "eSucc", "Desc"}

    correct, incorrect = Counts(1, 1, 1, 1), Counts(1, 1, 0, 1)
    assert score_by_length(
        [10, 1, 11, 400], [correct, incorrect, correct, incorrect], graphs=False
    ) == {
        "1-10": {"sentences": 2, "LAS": 50, "UAS": 100},
        "11-20": {"sentences": 1, "LAS": 100, "UAS": 100},
        "51+": {"sentences": 1, "LAS": 0, "UAS": 100},
    }


def test_bootstrap_matches_exhaustive_resampling():
    gains = [3, -1, 2, 0]
    first, second = [Counts(8, 8, 4, 8)] * 4, [Counts(8, 8, 4 + gain, 8) for gain in gains]
    sums = [sum(sample) for sample in itertools.product(gains, repeat=4)]
    exact = sum(abs(total - sum(gains)) >= sum(gains) for total in sums) / len(sums)
    result = run_paired_bootstrap(first, second, graphs=False, sample_count=4000, seed=1)
    assert result["LAS"]["difference"] == 12.5
    assert result["LAS"]["p"] == pytest.approx(exact, abs=0.02)
    assert result["UAS"] == {"difference": 0, "low": 0, "high": 0, "p": 1}


def test_crossing_arc_detection_matches_pairwise_check():
    for heads in enumerate_trees(5):
        spans = [sorted(pair) for pair in enumerate(heads, start=1)]
        crossing = any(a < c < b < d for (a, b), (c, d) in itertools.permutations(spans, 2))
        assert has_crossing_arcs(build_tree(heads)) == crossing


def test_statistics_count_words_with_several_heads():
    statistics = compute_statistics([*GOLD, build_graph("好=0:Root")])
    assert [statistics[name]["count"] for name in ("sentences", "words", "arcs")] == [2, 6, 7]
    assert statistics["sentences with a word of several heads"] == {"count": 1, "%": 50}
    assert statistics["arcs to words with several heads"]["count"] == 2
