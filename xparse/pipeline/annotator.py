"""Filling in XPOS, FEATS, lemmas and entities, from a joint model's annotation heads."""

from collections.abc import Sequence

import numpy as np

from xparse.decoding.arrays import replace_non_finite
from xparse.decoding.entities import decode_entity_tags
from xparse.features.vocabulary import Vocabulary
from xparse.features.word_annotations import (
    ANNOTATION_NAMESPACES,
    ENTITIES,
    FEATS,
    UPOS_FEATS_PAIRS,
    apply_labels,
    has_annotation,
    join_upos_and_feats,
)
from xparse.formats.sentence import BLANK, Sentence
from xparse.pipeline.backend import EncodedWords, Step


class Annotator:
    """Predicts the annotations `names`, in the order of the network's heads, with `vocabulary`."""

    def __init__(self, names: Sequence[str], vocabulary: Vocabulary) -> None:
        self.labels = {name: list(vocabulary[ANNOTATION_NAMESPACES[name]]) for name in names}
        self.upos_feats_pairs = vocabulary.namespaces.get(UPOS_FEATS_PAIRS)

    def annotate(self, encoded: EncodedWords, parses: Sequence[Sentence]) -> None:
        """Give the `parses` of `encoded`, and their alternatives, the annotations they lack."""
        if not self.labels:
            return
        backend, lengths = encoded.backend, np.array(list(map(len, parses)))
        outputs = backend.run(Step.SCORE_ANNOTATIONS, encoded.embeddings, encoded.states)
        for (name, labels), output in zip(self.labels.items(), outputs, strict=True):
            scores = backend.to_numpy(output)
            if name == ENTITIES:
                label_ids = decode_entity_tags(replace_non_finite(scores), lengths, labels)
            else:
                label_ids = scores.argmax(2)
            rows = np.array(labels, object)[label_ids].tolist()
            for parse, row in zip(parses, rows, strict=True):
                if not has_annotation(parse, name):
                    for tree in (parse, *parse.alternatives):
                        apply_labels(tree, name, row)
                        if name == FEATS:
                            self._remove_unseen_features(tree)

    def _remove_unseen_features(self, tree: Sentence) -> None:
        """Remove the features that never had their word's UPOS in training, which UD may forbid."""
        if self.upos_feats_pairs is not None:
            for word in tree:
                if word.feats != BLANK and join_upos_and_feats(word) not in self.upos_feats_pairs:
                    word.feats = BLANK
