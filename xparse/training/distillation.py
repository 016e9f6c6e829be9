"""`xparse distill`: label text, train a student on it, and adapt the student to gold data."""

import json
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from xparse.archives.files import ARCHIVE, VOCABULARY
from xparse.backends.cpu_count import get_cpu_count
from xparse.io.reading import PathLike
from xparse.io.writing import write_atomically
from xparse.loading import load_parser
from xparse.pipeline.parser import Parser
from xparse.training.adaptation import adapt_to_annotations
from xparse.training.configs import (
    AdaptationOptions,
    StudentOptions,
    build_student_config,
    save_vocabulary,
    validate_student_config,
)
from xparse.training.datasets import write_pseudo_labeled_data
from xparse.training.inputs import InputFiles, TrainingInputs
from xparse.training.run_directory import (
    REPORT,
    STAGES,
    initialize_run_directory,
    write_json,
    write_texts,
)
from xparse.training.trainer import (
    resolve_archive_file,
    resolve_training_device,
    run_stage,
    suppress_output,
)

_GOLD_LEARNING_RATE = 1e-3
# Bounds on the data loader's worker processes, which are used only with a GPU.
_MAX_WORKERS, _MIN_SENTENCES_PER_WORKER = 4, 20_000


class Distillation:
    """Distill the archive `teacher` on `files` with `options`, on `device`, in `output_directory`.

    `on_progress` is called with a message as each stage starts. The constructor validates the
    inputs and writes nothing.
    """

    def __init__(
        self,
        teacher: PathLike,
        files: InputFiles,
        output_directory: Path,
        options: StudentOptions,
        *,
        device: str = "cpu",
        on_progress: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.files, self.options, self.on_progress = files, options, on_progress
        self.output_directory = output_directory.resolve()
        self.stages_directory = self.output_directory / STAGES
        self.device = str(resolve_training_device(device))
        self.teacher_archive = resolve_archive_file(teacher)
        self.teacher = load_parser(teacher, device=device)
        self.inputs = TrainingInputs(files, self.teacher_archive, self.teacher)
        validate_student_config(options, self.teacher, self.inputs.dev)

    def run(self, *, force: bool = False) -> dict[str, Any]:
        """Run or resume every stage, then write and return the report.

        The report has both models' speeds and dev scores from raw text. `force` replaces an
        earlier run.
        """
        options = asdict(self.options) | {"device": self.device}
        options["config"] = self.options.config and self.options.config.read_text("utf-8")
        archives = {"source": self.teacher_archive}
        initialize_run_directory(
            self.output_directory, "xparse distill", archives, self.files, options, force=force
        )

        archive = self._adapt_student(self._train_student())
        with write_atomically(self.output_directory / ARCHIVE) as temporary_path:
            shutil.copyfile(archive, temporary_path)

        parsers = {"teacher": self.teacher, "student": load_parser(archive, device=self.device)}
        report = {
            "scores": {name: self._evaluate_parser(parser) for name, parser in parsers.items()},
            "left_out": self.inputs.excluded_counts,
            "export": json.loads(archive.with_name(REPORT).read_bytes())["export"],
        }
        write_json(self.output_directory / REPORT, report)
        return report

    def _train_student(self) -> Path:
        return run_stage(
            self.stages_directory / "student",
            self._prepare_student_stage,
            on_start=lambda log: self.on_progress(f"Training the student. The log is {log}"),
        )

    def _prepare_student_stage(self, directory: Path) -> dict[str, Any]:
        """Write the student's data and vocabulary to `directory`, and return its config."""
        sentence_count, worker_count = self.inputs.unlabeled_count, 0
        if self.device != "cpu":
            worker_count = min(
                _MAX_WORKERS, get_cpu_count() - 1, sentence_count // _MIN_SENTENCES_PER_WORKER
            )
        self.on_progress(f"Labelling {sentence_count:,} sentences.")
        training_data = write_pseudo_labeled_data(
            self.teacher_archive,
            self.inputs,
            directory,
            device=self.device,
            seed=self.options.seed,
            shard_count=worker_count or 1,
        )
        dev_path = directory / "dev"
        write_texts(dev_path, map(str, self.inputs.dev))
        character_count = training_data.size.character_count
        config = build_student_config(
            self.options, self.teacher, character_count, worker_count, self.device
        )
        config["train_data_path"] = training_data.data_path
        config["validation_data_path"] = str(dev_path)
        with suppress_output():
            return save_vocabulary(config, directory / VOCABULARY)

    def _adapt_student(self, archive: Path) -> Path:
        """Fine-tune the student `archive` on the gold sentences, and return the new archive."""
        directory = self.stages_directory / "gold"
        if not (directory / REPORT).exists():
            self.on_progress("Training it further on the annotated sentences alone.")
        options = AdaptationOptions(learning_rate=_GOLD_LEARNING_RATE, seed=self.options.seed)
        return adapt_to_annotations(archive, self.files, directory, options, self.device)

    def _evaluate_parser(self, parser: Parser) -> dict[str, float]:
        """Return the dev scores of `parser` from raw text, and its throughput."""
        dev = self.inputs.dev
        parser.score_from_text(dev[:20])  # warm-up, because the first batch is slow
        start_time = time.perf_counter()
        scores = parser.score_from_text(dev)
        seconds = time.perf_counter() - start_time
        return scores | {"words/s": round(sum(map(len, dev)) / seconds)}
