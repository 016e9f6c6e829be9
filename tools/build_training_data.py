"""Write the built-in models' training file: GSDSimp with entities, speech, and our sentences."""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import xparse
from xparse import Sentence, Word
from xparse.formats.annotations import GUESSED, set_misc_flag
from xparse.formats.entities import build_entity_tags, iterate_entity_spans, set_entity_tag
from xparse.formats.sentence import BLANK, NO_SPACE
from xparse.text.normalization import normalize_script

MODEL_LABELLED_DIRECTORY = Path(__file__).parent / "data"
MODEL_LABELLED_COPIES = 2
# The labels that the other treebanks use as GSDSimp does, in a sentence of one clause.
SHARED_LABELS = {"root", "nsubj", "obj", "aux", "punct", "discourse", "discourse:sp", "vocative"}
# Headlines and messages often have no sentence terminator.
TERMINATOR_DROP_PROBABILITY = 0.08


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="contains ud-gsd-2026/, uner/ and ud-chinese/")
    parser.add_argument("output", type=Path, help="the directory of the three output files")
    args = parser.parse_args()
    gsdsimp = read_gsdsimp(args.data, "train")
    hk, cfl = (
        list(xparse.read_conll(args.data / "ud-chinese" / f"{name}.train.conllu"))
        for name in ("hk", "cfl")
    )
    speech = list(filter_compatible_sentences(hk + cfl, gsdsimp))
    paths = sorted(MODEL_LABELLED_DIRECTORY.glob("*.conllu"))
    model_labelled = [sentence for path in paths for sentence in xparse.read_conll(path)]
    generator = random.Random(1)
    sentences = [
        drop_terminator(sentence) if generator.random() < TERMINATOR_DROP_PROBABILITY else sentence
        for sentence in gsdsimp + speech
    ]
    args.output.mkdir(parents=True, exist_ok=True)
    splits = {"train": sentences + MODEL_LABELLED_COPIES * model_labelled}
    splits |= {split: read_gsdsimp(args.data, split) for split in ("dev", "test")}
    for split, content in splits.items():
        (args.output / f"{split}.conllu").write_bytes("".join(map(str, content)).encode())
    print(f"GSDSimp: {len(gsdsimp)}, speech: {len(speech)}, model-labelled: {len(model_labelled)}")


def read_gsdsimp(data_directory: Path, split: str) -> list[Sentence]:
    """Return GSDSimp's `split` under `data_directory`, with UNER's entities and no transliteration.

    The two corpora are joined by sentence order and character offset. A sentence in which an
    entity ends inside a word gets no entity tags.
    """
    sentences = list(xparse.read_conll(data_directory / f"ud-gsd-2026/gsdsimp.{split}.conllu"))
    blocks = (
        (data_directory / f"uner/gsdsimp.{split}.iob2").read_text("utf-8").strip().split("\n\n")
    )
    for sentence, block in zip(sentences, blocks, strict=True):
        rows = [line.split("\t") for line in block.splitlines() if not line.startswith("#")]
        offsets = list(accumulate((len(row[1]) for row in rows), initial=0))
        word_offsets = list(accumulate(map(len, sentence.forms), initial=0))
        tags: list[str | None] = [None] * len(sentence)
        with suppress(ValueError):  # an offset is no word boundary
            spans = [
                (word_offsets.index(offsets[start]), word_offsets.index(offsets[end]), label)
                for start, end, label in iterate_entity_spans(row[2] for row in rows)
            ]
            tags = [*build_entity_tags(spans, len(sentence))]
        for word, tag in zip(sentence, tags, strict=True):
            word.misc = set_entity_tag(NO_SPACE if NO_SPACE in word.misc else BLANK, tag)
    return sentences


def filter_compatible_sentences(
    sentences: list[Sentence], gsdsimp: list[Sentence]
) -> Iterator[Sentence]:
    """Yield the single-clause `sentences` whose segmentation is compatible with `gsdsimp`.

    Lemmas, XPOS, FEATS and each tag that may conflict with `gsdsimp` are removed. An arc
    whose label is not in `SHARED_LABELS` loses its label and is flagged as guessed.
    """
    tags_by_form: dict[str, set[str]] = defaultdict(set)
    for word in (word for sentence in gsdsimp for word in sentence):
        tags_by_form[normalize_script(word.form)].add(word.upos)

    def remove_conflicts(word: Word) -> Word:
        word = replace(word, lemma=BLANK, xpos=BLANK, feats=BLANK)
        known_tags = tags_by_form.get(normalize_script(word.form), {word.upos})
        if known_tags != {word.upos} and word.upos != "PART":
            word = replace(word, upos=BLANK)
        if word.label not in SHARED_LABELS:
            word = word.with_arcs([word.arcs[0]._replace(label=BLANK)])
        return word

    for sentence in sentences:
        forms = list(map(normalize_script, sentence.forms))
        if "，" in forms or any(len(form) > 2 and form not in tags_by_form for form in forms):
            continue
        # GSDSimp segments each of these as two words.
        if {"这个", "那个", "一个"}.intersection(forms):
            continue
        words = list(map(remove_conflicts, sentence))
        is_guessed = [word.label == BLANK for word in words]
        yield set_misc_flag(replace(sentence, words=words), GUESSED, is_guessed)


def drop_terminator(sentence: Sentence) -> Sentence:
    """Return `sentence` without its last word, if that is punctuation with no dependents."""
    is_leaf = all(word.head != len(sentence) for word in sentence)
    if len(sentence) > 1 and sentence.words[-1].upos == "PUNCT" and is_leaf:
        return replace(sentence, words=sentence.words[:-1], extra_lines=())
    return sentence


if __name__ == "__main__":
    main()
