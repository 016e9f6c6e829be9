"""A spaCy pipeline's tagger and parser, on tokens."""

import spacy
from spacy.tokens import Doc

from benchmarks.systems.job import Job, Measurements, measure_throughput, run_job


def time_parsing(job: Job) -> Measurements:
    """Return the file-to-file parsing throughput of `job`."""
    pipeline = spacy.load(job["archive"], exclude=["ner"])
    pipeline("好。")

    def parse_file() -> None:
        with open(job["input"], encoding="utf-8") as file:
            text = file.read().strip()
        sentences = (
            [row.split("\t")[1] for row in block.split("\n")] for block in text.split("\n\n")
        )
        docs = (Doc(pipeline.vocab, words=forms) for forms in sentences)
        with open(job["output"], "w", encoding="utf-8") as output:
            for doc in pipeline.pipe(docs):
                rows = (f"{word.i + 1}\t{word}\t{word.head.i + 1}\t{word.dep_}\n" for word in doc)
                print("".join(rows), file=output)

    return measure_throughput(job, parse_file)


if __name__ == "__main__":
    run_job(parse=time_parsing)
