"""Select the sentences for the teacher to label, so that many listed words and names occur."""

import argparse
import heapq
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from more_itertools import flatten

from xparse.text.normalization import normalize_script
from xparse.text.splitting import split_sentences

# By file pattern, its share of the selected characters.
SOURCE_SHARES = {
    "news_*": 0.36,
    "wiki_*": 0.19,
    "reviews_*": 0.15,
    "spoken_*": 0.11,
    "fiction_*": 0.05,
    "law_*": 0.04,
    "gov_*": 0.03,
    "science_*": 0.04,
    "tech_*": 0.01,
    "howto_*": 0.01,
    "essay_*": 0.01,
}
# The candidates of a source are a random sample of this many times its share.
CANDIDATE_FACTOR = 7
SENTENCE_LENGTHS, WORD_LENGTHS = range(5, 100), (2, 3, 4)
NAME_CLASSES, NAME_WEIGHT = ("person", "location", "organization", "name"), 2.0
# Words that often accompany the name of a company or a team.
ORGANIZATION_CUE = re.compile(
    "公司|集[团團]|[银銀]行|品牌|旗下|收[购購]|[厂廠]商|[协協][会會]|俱[乐樂]部|球[会會队隊]|[联聯][赛賽]|效力|加盟"
)
# Messages and headlines often have no sentence terminator.
TERMINATOR_DROP_PROBABILITY = 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="the directory of the text files")
    parser.add_argument("word_list", type=Path, help="the output of tools.build_lexicon")
    parser.add_argument("output", type=Path)
    parser.add_argument("--characters", type=int, default=2_000_000)
    parser.add_argument(
        "--organizations", action="store_true", help="select only sentences that may name one"
    )
    args = parser.parse_args()
    weights, generator = read_word_weights(args.word_list), random.Random(1)
    word_counts: Counter[str] = Counter()
    selected = []
    for pattern, share in SOURCE_SHARES.items():
        budget = round(share * args.characters)
        paragraphs = list(
            flatten(
                path.read_text("utf-8").splitlines() for path in sorted(args.text.glob(pattern))
            )
        )
        generator.shuffle(paragraphs)
        if args.organizations:
            paragraphs = list(filter(ORGANIZATION_CUE.search, paragraphs))
        sentences = (sentence.content.strip() for sentence in split_sentences(paragraphs, pattern))
        usable = (sentence for sentence in sentences if len(sentence) in SENTENCE_LENGTHS)
        if args.organizations:
            usable = (sentence for sentence in usable if ORGANIZATION_CUE.search(sentence))
        candidates = list(dict.fromkeys(take_characters(usable, CANDIDATE_FACTOR * budget)))
        selected += take_characters(rank_by_coverage(candidates, weights, word_counts), budget)
    generator.shuffle(selected)
    lines = [
        sentence.rstrip("。？！") if generator.random() < TERMINATOR_DROP_PROBABILITY else sentence
        for sentence in selected
    ]
    args.output.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    print(f"{args.output}: {len(lines):,} sentences with {len(word_counts):,} listed words")


def read_word_weights(path: Path) -> dict[str, float]:
    """Return the weight of each word in the list `path` that is frequent or is in CC-CEDICT."""
    entries = (line.split() for line in path.read_text("utf-8").splitlines())
    return {
        normalize_script(word): NAME_WEIGHT if tag.startswith(NAME_CLASSES) else 1.0
        for word, frequency, tag in entries
        if int(frequency) >= 10 or "+" in tag
    }


def take_characters(sentences: Iterator[str], budget: int) -> Iterator[str]:
    """Yield `sentences` until they have `budget` characters."""
    for sentence in sentences:
        yield sentence
        if (budget := budget - len(sentence)) <= 0:
            return


def rank_by_coverage(
    sentences: list[str], weights: dict[str, float], word_counts: Counter[str]
) -> Iterator[str]:
    """Yield `sentences` in lazy greedy order of gain, and add their words to `word_counts`.

    A sentence's gain is the sum over its words of weight / (1 + count), per character.
    """
    word_sets = [
        weights.keys()
        & {text[index : index + length] for length in WORD_LENGTHS for index in range(len(text))}
        for text in map(normalize_script, sentences)
    ]

    def compute_priority(index: int) -> tuple[float, int]:
        gain = sum(weights[word] / (1 + word_counts[word]) for word in sorted(word_sets[index]))
        return -gain / len(sentences[index]), index

    heap = sorted(map(compute_priority, range(len(sentences))))
    while heap:
        _, index = heapq.heappop(heap)
        if heap and (priority := compute_priority(index)) > heap[0]:
            heapq.heappush(heap, priority)
        else:
            word_counts.update(word_sets[index])
            yield sentences[index]


if __name__ == "__main__":
    main()
