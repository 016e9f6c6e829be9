"""AllenNLP Predictors, which run `allennlp predict` through the Parser."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import Any

from allennlp.common.util import JsonDict
from allennlp.data import DatasetReader, Instance
from allennlp.data.fields import MetadataField
from allennlp.models import Model
from allennlp.predictors import Predictor
from more_itertools import split_into

from xparse.errors import InputError, Location
from xparse.formats.sentence import Sentence
from xparse.formats.tokens import build_sentence_from_json
from xparse.io.reading import BYTE_ORDER_MARK, PathLike, split_lines
from xparse.plugin.components import build_components
from xparse.plugin.readers import SentenceReader
from xparse.text.inputs import InputSentence
from xparse.text.raw_sentence import RawSentence
from xparse.text.splitting import split_sentences


@Predictor.register("parse_to_json")
class JsonPredictor(Predictor):
    """Reads `{"tokens": [...], "tags": [...]}` or, with `--use-dataset-reader`, CoNLL.

    Writes `Sentence.to_json`, merged with the other keys of a JSON input. A joint model also reads
    `{"text": "..."}`, and writes a list of its `sentences`.
    """

    confidence = True

    def __init__(self, model: Model, dataset_reader: DatasetReader, frozen: bool = True) -> None:
        self.parser = build_components(model, dataset_reader).build_parser()
        assert isinstance(dataset_reader, SentenceReader)
        super().__init__(model, _PredictionReader(dataset_reader), frozen)
        self.json_line_count, self.sentence_ids = 0, count(1)

    def load_line(self, line: str) -> JsonDict:
        self.json_line_count += 1
        location = Location(f"JSON input {self.json_line_count}")
        try:
            value = json.loads(line.removeprefix(BYTE_ORDER_MARK))
        except ValueError as error:
            message = f"not JSON ({error}); for a CoNLL file, add --use-dataset-reader"
            raise InputError(message, location) from None
        for sentence in self._read_sentences(value, location):
            self.parser.word_encoder.validate_input(sentence)
        return value

    def dump_line(self, outputs: JsonDict) -> str:
        return json.dumps(outputs, ensure_ascii=False) + "\n"

    def predict_json(self, inputs: JsonDict) -> JsonDict:
        return self.predict_batch_json([inputs])[0]

    def predict_batch_json(self, inputs: list[JsonDict]) -> list[JsonDict]:
        groups = [self._read_sentences(value) for value in inputs]
        for sentence in chain.from_iterable(groups):
            if isinstance(sentence, RawSentence):
                sentence.sentence_id = next(self.sentence_ids)
        outputs = split_into(self._predict_sentences(chain.from_iterable(groups)), map(len, groups))
        return [
            value | ({"sentences": parses} if _is_text(value) else parses[0])
            for value, parses in zip(inputs, outputs, strict=True)
        ]

    def predict_instance(self, instance: Instance) -> JsonDict:
        return self.predict_batch_instance([instance])[0]

    def predict_batch_instance(self, instances: list[Instance]) -> list[JsonDict]:
        fields: list[Any] = [instance["sentences"] for instance in instances]
        return self._predict_sentences([field.metadata for field in fields])

    def _read_sentences(self, value: Any, location: Location | None = None) -> list[InputSentence]:
        """Return the sentences of the JSON input `value`. Errors refer to `location`."""
        if not _is_text(value):
            return [build_sentence_from_json(value, location=location)]
        if not self.parser.reads_text:
            raise InputError(
                'only a joint model reads {"text": ...} here; pass "tokens", or use xparse parse',
                location,
            )
        source = str(location or "text")
        return list(split_sentences(split_lines(value["text"], source), source))

    def _predict_sentences(self, sentences: Iterable[InputSentence]) -> list[JsonDict]:
        parses = self.parser.stream(sentences, confidence=self.confidence)
        return list(map(self._serialize_parse, parses))

    def _serialize_parse(self, parse: Sentence) -> JsonDict:
        return parse.to_json()


@Predictor.register("parse_to_conll")
class ConllPredictor(JsonPredictor):
    """Reads the inputs of `parse_to_json`, and writes CoNLL. Only the predicted columns change."""

    confidence = False

    def dump_line(self, outputs: JsonDict) -> str:
        parses = outputs["sentences"] if _is_text(outputs) else [outputs]
        return "".join(parse["conll"] for parse in parses)

    def _serialize_parse(self, parse: Sentence) -> JsonDict:
        return {"conll": str(parse)}


def _is_text(value: Any) -> bool:
    return isinstance(value, dict) and "text" in value and "tokens" not in value


class _PredictionReader(DatasetReader):
    """Reads sentences with `reader`, without validating their arcs, which prediction ignores."""

    def __init__(self, reader: SentenceReader) -> None:
        super().__init__()
        self.reader = reader

    def _read(self, file_path: PathLike) -> Iterator[Instance]:
        for sentence in self.reader.read_sentences(file_path, gold=False):
            yield Instance({"sentences": MetadataField(sentence)})
