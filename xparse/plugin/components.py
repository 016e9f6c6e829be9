"""Building the pipeline's components from an AllenNLP model and reader."""

from dataclasses import replace

from allennlp.data import DatasetReader
from allennlp.models import Model

from xparse.backends.torch_backend import TorchBackend
from xparse.errors import InputError
from xparse.features.vocabulary import LABELS, UNIT_LABELS
from xparse.pipeline.backend import BatchRunner
from xparse.pipeline.components import ModelComponents
from xparse.plugin.base_models import ParserModel
from xparse.plugin.character_tagger import CharacterTagger
from xparse.plugin.joint_model import JointModel
from xparse.plugin.readers import CharacterReader, SentenceReader
from xparse.plugin.vocabulary import SharedVocabulary
from xparse.scoring.counts import ScoringOptions


def build_components(model: Model, reader: DatasetReader) -> ModelComponents:
    """Return the components that run `model` on torch, with the features of `reader`."""
    if not (
        isinstance(model, ParserModel | JointModel | CharacterTagger)
        and isinstance(reader, SentenceReader | CharacterReader)
    ):
        raise InputError(f"not an xparse parser or tagger, but a {type(model).__name__}")
    runner = BatchRunner(
        TorchBackend(model), reader.features, SharedVocabulary.from_source(model.vocab)
    )
    if isinstance(model, CharacterTagger):
        scoring_options = replace(ScoringOptions.create_official(graphs=False), tags=reader.column)
        return ModelComponents(runner, None, reader.layout, scoring_options, LABELS)
    parser = model.parser if isinstance(model, JointModel) else model
    scoring_options = replace(parser.metric.scoring_options, tags=reader.column)
    components = ModelComponents(runner, parser.decoding, reader.layout, scoring_options, None)
    if isinstance(model, JointModel):
        annotations = list(model.annotation_heads.scorers)
        return components._replace(unit_label_namespace=UNIT_LABELS, annotations=annotations)
    return components
