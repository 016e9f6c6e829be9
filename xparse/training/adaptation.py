"""`xparse adapt`: fine-tune a model in stages, and keep the candidate with the best dev score."""

import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from allennlp.common import Params

from xparse.archives.anonymization import anonymize_vocabulary
from xparse.archives.files import (
    ARCHIVE,
    CONFIG,
    TAGGER,
    VOCABULARY,
    WEIGHTS,
    repack_archive,
    unpack_archive,
)
from xparse.builtin import BUILT_IN, BUILT_IN_LARGE
from xparse.errors import InputError
from xparse.export import export_if_possible
from xparse.formats.sentence import Sentence
from xparse.io.reading import PathLike
from xparse.io.writing import wrap_disk_full_errors
from xparse.loading import load_parser, load_tagger
from xparse.pipeline.parser import Parser
from xparse.plugin.archives import open_archive, write_weights
from xparse.plugin.initializers import FromArchive
from xparse.scoring.bootstrap import run_paired_bootstrap
from xparse.scoring.counts import Counts, count_passage, sum_counts
from xparse.scoring.entities import count_entities
from xparse.scoring.scores import compute_scores, to_percentage
from xparse.training.configs import AdaptationOptions, build_adaptation_config
from xparse.training.datasets import (
    TrainingData,
    complete_annotation,
    write_annotated_data,
    write_pseudo_labeled_data,
)
from xparse.training.inputs import InputFiles, TrainingInputs
from xparse.training.run_directory import REPORT, STAGES, initialize_run_directory, write_json
from xparse.training.trainer import resolve_archive_file, resolve_training_device, run_stage

# Model names in report.json. All but the first also name a stage's directory.
SOURCE = "source"
SUPERVISED = "supervised"
RECOMPLETED = "recompleted"
TEACHER = "teacher"
PSEUDO_LABELED = "taught"
_BOOTSTRAP_SAMPLE_COUNT = 2000


class Candidate(NamedTuple):
    """A model that has been scored on the dev set."""

    name: str
    archive: Path
    parser: Parser
    counts: list[Counts]  # one for each dev sentence
    score: float
    config_path: Path | None = None  # None for the source model


class Adaptation:
    """Adapt the archive `source` to `files` with `options`, on `device`, in `output_directory`.

    `teacher` is adapted first, and then parses the unlabelled files. `on_progress` is called with
    each model's name and dev scores. The constructor validates the inputs and writes nothing.
    """

    def __init__(
        self,
        source: PathLike,
        files: InputFiles,
        output_directory: Path,
        options: AdaptationOptions,
        *,
        teacher: PathLike | None = None,
        device: str = "cpu",
        on_progress: Callable[[str, dict[str, float]], None] = lambda *_: None,
    ) -> None:
        self.files, self.options, self.on_progress = files, options, on_progress
        self.output_directory = output_directory.resolve()
        self.stages_directory = self.output_directory / STAGES
        self.device = str(resolve_training_device(device))
        self.source = resolve_archive_file(source)
        self.teacher = _resolve_teacher(source, files, teacher)
        # The other candidates are scored in fp32 too.
        self.source_parser = load_parser(source, device=device, precision="fp32")
        # The target domain may use a different tagset.
        self.source_parser.word_encoder.rejects_other_tagsets = False
        if self.teacher:
            expected, actual = self.source_parser.layout, load_parser(self.teacher).layout
            if actual is not expected:
                message = f"the teacher's layout must be {expected.value}; got {actual.value}"
                raise InputError(message, str(self.teacher))
        self.inputs = TrainingInputs(files, self.source, self.source_parser)
        self.tagger = self.source_parser.word_encoder.tagger
        self.scores: dict[str, dict[str, float]] = {}

    def run(self, *, force: bool = False) -> dict[str, Any]:
        """Run or resume every stage, then write and return the report.

        The report has every model's dev `scores`, the name of the one `kept`, and its `gain`.
        `force` replaces an earlier run.
        """
        options = asdict(self.options) | {"device": self.device}
        archives = {"source": self.source} | ({"teacher": self.teacher} if self.teacher else {})
        initialize_run_directory(
            self.output_directory, "xparse adapt", archives, self.files, options, force=force
        )

        best = baseline = self._evaluate_parser(SOURCE, self.source, self.source_parser)
        tagger_archive = self._adapt_tagger()
        if self.tagger is not self.source_parser.word_encoder.tagger:
            self.source_parser.word_encoder.tagger = self.tagger
            best = self._evaluate_parser(f"{SOURCE}, new tagger", self.source, self.source_parser)
        best = self._adapt_parser(best)

        output_archive = self.output_directory / ARCHIVE
        export_result = export_if_possible(best.archive, output_archive, tagger_archive)
        if best.config_path:
            shutil.copyfile(best.config_path, self.output_directory / CONFIG)
        gain = run_paired_bootstrap(
            baseline.counts,
            best.counts,
            graphs=self.source_parser.parses_graphs,
            sample_count=_BOOTSTRAP_SAMPLE_COUNT,
            seed=1,
        )
        report = {
            "from_text": self.source_parser.reads_text,
            "scores": self.scores,
            "kept": best.name,
            "gain": gain,
            "left_out": self.inputs.excluded_counts,
            "export": export_result,
        }
        write_json(self.output_directory / REPORT, report)
        return report

    def _adapt_tagger(self) -> Path | None:
        """Adapt the source's separate tagger, so that segmentation follows the new treebank too.

        Set `self.tagger` to the better tagger and return its archive, or None if there is none.
        """
        if (source_tagger := self.tagger) is None:
            return None
        source_archive = self.stages_directory / TAGGER
        self.stages_directory.mkdir(exist_ok=True)
        with unpack_archive(self.source) as source_directory:
            shutil.copyfile(source_directory / TAGGER, source_archive)
        dev, column = self.inputs.dev, source_tagger.column
        train = [sentence for sentence in self.inputs.train if sentence.has_tags(column)]
        if not (train and all(sentence.has_tags(column) for sentence in dev)):
            return source_archive
        archive = self._train_on_annotations("tagger", source_archive, train)
        tagger = load_tagger(archive, self.device)
        source_score = self._record_scores("source tagger", source_tagger.score(dev))
        if self._record_scores("tagger", tagger.score(dev)) <= source_score:
            return source_archive
        self.tagger = tagger
        return archive

    def _adapt_parser(self, best: Candidate) -> Candidate:
        """Train the source in each stage that applies, and return the best of those and `best`."""
        train = self.inputs.train
        if train:
            sentences = complete_annotation(best.parser, train)
            archive = self._train_on_annotations(SUPERVISED, self.source, sentences)
            best = self._select_best(SUPERVISED, archive, best)
        # The adapted model completes partial trees more accurately than the source.
        if best.config_path and not all(sentence.is_annotated for sentence in train):
            sentences = complete_annotation(best.parser, train)
            archive = self._train_on_annotations(RECOMPLETED, self.source, sentences)
            best = self._select_best(RECOMPLETED, archive, best)
        if self.teacher:
            teacher = self._adapt_teacher(self.teacher)
            archive = self._train_on_pseudo_labels(teacher)
            best = self._select_best(PSEUDO_LABELED, archive, best)
        return best

    def _adapt_teacher(self, teacher: Path) -> Path:
        """Adapt `teacher` to the annotated sentences, if any, score it, and return its archive."""
        if self.inputs.train:
            options = AdaptationOptions(seed=self.options.seed)
            directory = self.stages_directory / TEACHER
            teacher = adapt_to_annotations(teacher, self.files, directory, options, self.device)
        self._evaluate_parser(TEACHER, teacher, load_parser(teacher, device=self.device))
        return teacher

    def _train_on_annotations(self, name: str, source: Path, sentences: list[Sentence]) -> Path:
        """Run the stage `name`, which trains `source` on `sentences`, and return its archive."""
        build_config = partial(self._prepare_annotated_stage, source, sentences)
        return run_stage(self.stages_directory / name, build_config)

    def _train_on_pseudo_labels(self, teacher: Path) -> Path:
        """Run the stage that trains the source on `teacher`'s parses, and return its archive."""
        build_config = partial(self._prepare_pseudo_labeled_stage, teacher)
        return run_stage(self.stages_directory / PSEUDO_LABELED, build_config)

    def _prepare_annotated_stage(
        self, source: Path, sentences: list[Sentence], directory: Path
    ) -> dict[str, Any]:
        return self._build_config(source, write_annotated_data(sentences, directory), directory)

    def _prepare_pseudo_labeled_stage(self, teacher: Path, directory: Path) -> dict[str, Any]:
        training_data = write_pseudo_labeled_data(
            teacher, self.inputs, directory, device=self.device, seed=self.options.seed
        )
        return self._build_config(self.source, training_data, directory)

    def _build_config(
        self, source: Path, training_data: TrainingData, directory: Path
    ) -> dict[str, Any]:
        """Copy the vocabulary of `source` to `directory`; return the config for `training_data`."""
        vocabulary_directory = directory / VOCABULARY
        with unpack_archive(source) as source_directory:
            shutil.copytree(source_directory / VOCABULARY, vocabulary_directory, dirs_exist_ok=True)
            source_params = Params(json.loads((source_directory / CONFIG).read_bytes()))
        anonymize_vocabulary(vocabulary_directory, remove_private_items=True)
        return build_adaptation_config(
            source_params,
            self.options,
            training_data,
            source_archive=source,
            vocabulary_directory=vocabulary_directory,
            device=self.device,
        )

    def _select_best(self, stage_name: str, archive: Path, best: Candidate) -> Candidate:
        """Return the best of `best`, the stage's `archive`, and its interpolation with the source.

        In a domain close to the source's, training on few sentences loses more accuracy through
        forgetting than it gains, and interpolation reduces that loss.
        """
        directory = self.stages_directory / stage_name
        archives = {stage_name: archive}
        if not self.options.new_scorer:
            archives[f"{stage_name} 50%"] = interpolated_archive = directory / "blend.tar.gz"
            write_interpolated_archive(self.source, archive, interpolated_archive)
        for name, path in archives.items():
            parser = load_parser(path, device=self.device)
            parser.word_encoder.tagger = self.tagger
            candidate = self._evaluate_parser(name, path, parser)
            if candidate.score > best.score:
                best = candidate._replace(config_path=directory / CONFIG)
        return best

    def _evaluate_parser(self, name: str, archive: Path, parser: Parser) -> Candidate:
        """Return the candidate `name`, whose score is the F1 over its arcs and its entities."""
        passages = parser.align_parses(self.inputs.dev, from_text=parser.reads_text)
        counts = [count_passage(passage, parser.scoring_options) for passage in passages]
        totals = sum_counts(counts)
        scores = compute_scores(totals, graphs=parser.parses_graphs)
        correct_count, item_count = totals.labelled, totals.gold + totals.system
        if any(sentence.has_entity_tags for sentence in self.inputs.dev):
            gold, system, correct = (counter.total() for counter in count_entities(passages))
            scores["Entities"] = to_percentage(2 * correct, gold + system)
            correct_count, item_count = correct_count + correct, item_count + gold + system
        self._record_scores(name, scores)
        return Candidate(
            name, archive, parser, counts, to_percentage(2 * correct_count, item_count)
        )

    def _record_scores(self, name: str, scores: dict[str, float]) -> float:
        """Store and report the `scores` of the model `name`, and return the primary score."""
        self.scores[name] = scores
        self.on_progress(name, scores)
        return next(iter(scores.values()))


def adapt_to_annotations(
    source: Path, files: InputFiles, directory: Path, options: AdaptationOptions, device: str
) -> Path:
    """Adapt `source` to the annotated `files` alone, and return the resulting archive.

    The run uses `options` and `device`. It is skipped if `directory` contains a finished run.
    """
    if not (directory / REPORT).exists():
        Adaptation(source, replace(files, unlabeled=()), directory, options, device=device).run()
    return directory / ARCHIVE


def write_interpolated_archive(source: Path, adapted: Path, output_path: Path) -> None:
    """Write to `output_path` an archive with the mean of the weights of `source` and `adapted`.

    The rows of words and labels that `source` lacks keep their values from `adapted`.
    """
    model = open_archive(adapted).model
    copy_source_weights = FromArchive(model.vocab, str(source), keep_scorer=True)
    for name, weight in model.named_parameters():
        source_weight = weight.data.clone()
        copy_source_weights(source_weight, parameter_name=name)
        weight.data.lerp_(source_weight, 0.5)
    with tempfile.TemporaryDirectory() as temporary_directory:
        weights_path = Path(temporary_directory, WEIGHTS)
        with wrap_disk_full_errors(temporary_directory):
            write_weights(model.state_dict(), weights_path)
        repack_archive(adapted, {WEIGHTS: weights_path}, output_path)


def _resolve_teacher(source: PathLike, files: InputFiles, teacher: PathLike | None) -> Path | None:
    """Return the archive of `teacher` or of the default teacher; None without unlabelled files."""
    if not files.unlabeled:
        if teacher is not None:
            raise InputError("--teacher requires --unlabeled, the text for it to parse")
        return None
    if teacher is None and source != BUILT_IN:
        raise InputError(
            f"--unlabeled requires a --teacher that is more accurate than the source, such as "
            f"{BUILT_IN_LARGE}: self-training does not improve a model"
        )
    return resolve_archive_file(teacher or BUILT_IN_LARGE)
