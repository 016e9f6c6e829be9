"""`xparse select`."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from more_itertools import partition

import xparse
from tests.helpers import FIXTURES, is_valid, parse_conll_text
from xparse import Confidence, selection
from xparse.formats.annotations import DOUBTFUL, has_misc_flag
from xparse.formats.tokens import build_sentence
from xparse.text.splitting import split_sentences

POOL = FIXTURES / "recipes.train.conllu"


@pytest.mark.slow
@given(st.lists(st.integers(1, 6), min_size=1, max_size=10), st.integers(1, 30), st.integers(0, 99))
def test_lazy_greedy_cover_matches_naive_greedy_search(lengths, budget, seed):
    generator = torch.Generator().manual_seed(seed)
    # Small integers, so that gains are exact.
    weights, coverage, *rows = torch.randint(8, (len(lengths) + 2, 9), generator=generator).float()
    similarities = torch.stack(rows).half().numpy()
    actual = selection.select_greedy_cover(
        similarities, lengths, budget, weights.numpy(), coverage.numpy()
    )

    expected = []
    while gains := {
        index: (rows[index].maximum(coverage) - coverage).dot(weights).item() / length
        for index, length in enumerate(lengths)
        if length <= budget and index not in expected
    }:
        expected.append(best := max(gains, key=gains.get))
        budget, coverage = budget - lengths[best], rows[best].maximum(coverage)
    assert actual == expected


def test_similarity_is_a_power_of_the_maximum_cosine(monkeypatch):
    monkeypatch.setattr(selection, "_WORDS_PER_BATCH", 5)
    sentences, domain = [torch.randn(size, 4) for size in (2, 1, 7, 3)], torch.randn(6, 4)
    mean = domain.mean(0)
    expected = [
        [
            max(0, *(torch.cosine_similarity(row - mean, word - mean, 0) for row in rows)) ** 4
            for word in domain
        ]
        for rows in sentences
    ]
    actual = selection.compute_similarity([rows.numpy() for rows in sentences], domain.numpy())
    assert torch.allclose(torch.tensor(actual).float(), torch.tensor(expected), atol=1e-3)


def test_states_do_not_depend_on_the_batch(kind, parsers):
    sentences = list(xparse.read_conll(POOL))
    for sentence, states in zip(sentences, parsers[kind].encode_sentences(sentences), strict=True):
        [unbatched_states] = parsers[kind].encode_sentences([sentence])
        assert len(states) == len(sentence) + 1
        assert abs(states - unbatched_states).max() < 1e-4


def test_uncertain_sentence_is_selected_unless_already_annotated(parsers):
    parser = parsers["trees"]
    parses = parser.parse(xparse.read_conll(POOL))
    candidates = [parse for parse in parses if len(parse) == len(parses[0])][:3]
    assert len(candidates) == 3
    for uncertain in candidates:
        for parse in candidates:
            for word in parse:
                word.confidences = (Confidence(float(parse is not uncertain), 1.0),)
        assert selection.select_sentences(parser, candidates, len(uncertain)) == [uncertain]
        selected = selection.select_sentences(
            parser, candidates, len(uncertain), [replace(uncertain)]
        )
        assert selected != [uncertain]


def test_candidates_are_distinct_unannotated_and_sampled_from_the_whole_input(monkeypatch):
    raw = split_sentences(["他来了。", "我看 书。", "他来了。"], "text")
    [candidate] = selection.sample_candidates(
        raw, 100, [build_sentence(["我", "看书", "。"], None)]
    )
    assert candidate.normalized_units == list("他来了。")

    monkeypatch.setattr(selection, "_POOL_WORD_COUNT", 100)
    pool = [build_sentence([str(number), "。"], None) for number in range(1000)]
    numbers = [int(sentence.forms[0]) for sentence in selection.sample_candidates(pool, 1)]
    assert len(numbers) == 50
    assert min(numbers) < 200
    assert max(numbers) > 800
    assert len(selection.sample_candidates(pool, 40)) == 100


def test_random_sample_stops_at_the_first_sentence_that_does_not_fit():
    parses = [build_sentence(["字"] * length) for length in (11, 4, 5, 3, 1)]
    assert list(map(len, selection.take_within_budget(parses, 10))) == [4, 5]
    assert selection.take_within_budget(parses[:1], 10) == []


def test_random_sample_depends_on_the_seed_and_can_be_excluded(cli, tmp_path):
    pool, dev = tmp_path / "pool", tmp_path / "dev"
    pool.write_text("".join(f"# sent_id = {key}\n第 {key} 章\n" for key in range(60)), "utf-8")

    def select_ids(*options):
        output = cli("select", pool, "--tokens", *options)[1]
        return [int(parse.get_comment("sent_id")) for parse in parse_conll_text(output)]

    cli("select", pool, "--tokens", "--random", "--words", 31, "--output", dev)
    dev_ids = [int(parse.get_comment("sent_id")) for parse in xparse.read_conll(dev)]
    assert len(dev_ids) == 10
    assert min(dev_ids) < 20 < 40 < max(dev_ids)
    assert select_ids("--random", "--words", 31) == dev_ids
    assert set(select_ids("--random", "--words", 31, "--seed", 2)) != set(dev_ids)
    assert sorted(select_ids("--words", 1000, "--exclude", dev) + dev_ids) == list(range(60))


@pytest.mark.parametrize("mode", [[], ["--random"]])
def test_select_applies_the_raw_text_options(mode, cli, tmp_path):
    text, dictionary = tmp_path / "text", tmp_path / "dictionary"
    text.write_text("学生们在图书馆阅读小说。", "utf-8")
    dictionary.write_text("阅读小说\n", "utf-8")
    select = ["select", text, "--words", 20, *mode]
    for options in (["--dictionary", dictionary], ["--whole-words"], ["--merge-affixes"]):
        [selected] = parse_conll_text(cli(*select, "--text", "--offsets", *options)[1])
        [expected] = parse_conll_text(cli("parse", text, "--text", *options)[1])
        assert selected.forms == expected.forms
        assert {"阅读小说", "图书馆"} & set(selected.forms)
        assert all("ArcConfidence" in word.misc and "TokenRange" in word.misc for word in selected)
        assert "requires --text" in cli(*select, *options)[2]
    options = ["--text", "--dictionary", dictionary, "--force", "--output", dictionary]
    assert "would overwrite" in cli(*select, *options)[2]


def test_select_respects_word_budget_and_flags_uncertain_words(kind, archives, parsers, cli):
    output = cli("select", POOL, "-m", archives[kind], "--words", 20)[1]
    selected = parse_conll_text(output, parsers[kind].layout)
    assert 15 < sum(map(len, selected)) <= 20
    assert all(map(is_valid, selected))
    words = [word for parse in parsers[kind].parse(selected) for word in parse]
    flagged, unflagged = partition(lambda word: not has_misc_flag(word, DOUBTFUL), words)
    flagged_confidences = [word.confidence for word in flagged]
    assert len(flagged_confidences) == math.ceil(len(words) / 3)
    assert max(flagged_confidences) <= min(word.confidence for word in unflagged) + 1e-5


def test_two_rounds_partition_the_pool(archives, cli, tmp_path):
    select, first = ["select", POOL, "-m", archives["trees"]], tmp_path / "first"
    cli(*select, "--words", 30, "-o", first)
    second = parse_conll_text(cli(*select, "--words", 10_000, "--annotated", first)[1])
    selected = [tuple(tree.forms) for tree in [*xparse.read_conll(first), *second]]
    assert sorted(selected) == sorted({tuple(tree.forms) for tree in xparse.read_conll(POOL)})
    assert "would overwrite" in cli(*select, "--words", 30, "--annotated", first, "-o", first)[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--words", 1], "no sentence of at most 1"),
        (["--words", 50, "--annotated", POOL], "no new sentence"),
        (["--words", 50, "--annotated", "missing"], "missing: No such file"),
    ],
)
def test_empty_selection_prints_one_error_line(options, message, archives, cli):
    status, output, errors = cli("select", POOL, "-m", archives["trees"], *options)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors
