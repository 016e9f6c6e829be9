"""The features' view of an AllenNLP Vocabulary, and Vocabularies that extend an archive's."""

from collections.abc import Iterable
from dataclasses import dataclass

from allennlp.data import Instance, Vocabulary

from xparse.archives.files import VOCABULARY, unpack_archive, wrap_archive_errors
from xparse.features.vocabulary import Vocabulary as FeatureVocabulary


@dataclass(frozen=True)
class SharedVocabulary(FeatureVocabulary):
    """Shares its token-to-id tables with `source`, which is kept for AllenNLP's indexers."""

    source: Vocabulary

    @classmethod
    def from_source(cls, vocab: Vocabulary) -> SharedVocabulary:
        """Return a view of `vocab`, without copying its tables."""
        tables = {
            name: vocab.get_token_to_index_vocabulary(name) for name in vocab.get_namespaces()
        }
        return cls(tables, vocab._oov_token, vocab)


@Vocabulary.register("extend_inputs", constructor="from_archive_and_instances")
class ExtendedInputs(Vocabulary):
    """AllenNLP's `extend` without the archive's labels, for a model that reuses only encoders."""

    @classmethod
    def from_archive_and_instances(
        cls,
        instances: Iterable[Instance],
        archive_file: str,
        min_count: dict[str, int] | None = None,
        max_vocab_size: dict[str, int] | None = None,
    ) -> Vocabulary:
        """Return the input namespaces of `archive_file`, extended with the items of `instances`.

        Input namespaces are the padded ones. `min_count` and `max_vocab_size` limit the new items.
        """
        with unpack_archive(archive_file) as directory, wrap_archive_errors(archive_file):
            source = Vocabulary.from_files(directory / VOCABULARY)
        inputs = {
            name: list(source.get_token_to_index_vocabulary(name))
            for name in source.get_namespaces()
            if source.is_padded(name)
        }
        return Vocabulary.from_instances(
            instances, min_count or {}, max_vocab_size or {}, tokens_to_add=inputs
        )


@Vocabulary.register("extend_builtin", constructor="from_builtin_and_instances")
class ExtendedBuiltin(Vocabulary):
    """AllenNLP's `extend`, for a `directory` that is the name of a built-in model."""

    @classmethod
    def from_builtin_and_instances(
        cls,
        instances: Iterable[Instance],
        directory: str,
        min_count: dict[str, int] | None = None,
        max_vocab_size: dict[str, int] | None = None,
    ) -> Vocabulary:
        """Return the vocabulary of the model `directory`, extended with the items of `instances`.

        `min_count` and `max_vocab_size` limit the new items of each namespace.
        """
        with unpack_archive(directory) as archive_directory:
            return Vocabulary.from_files_and_instances(
                instances,
                str(archive_directory / VOCABULARY),
                min_count=min_count or {},
                max_vocab_size=max_vocab_size or {},
            )
