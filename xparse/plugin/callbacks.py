"""Hooks into `allennlp train`: process settings, console output and checkpoints."""

import gc
import logging
import os
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from allennlp.commands.train import TrainModel
from allennlp.models import Model
from allennlp.training import Checkpointer, GradientDescentTrainer
from allennlp.training.callbacks import TrainerCallback

from xparse.archives.files import ARCHIVE
from xparse.backends.memory import configure_allocator, release_free_memory, retain_freed_memory
from xparse.backends.torch_backend import limit_torch_threads
from xparse.backends.torch_precision import use_fast_fp32_matmul
from xparse.plugin.character_tagger import CharacterTagger
from xparse.plugin.joint_model import JointModel
from xparse.plugin.patches import override_progress_bars

_BATCHES_PER_MEMORY_RELEASE = 50


@TrainerCallback.register("tune_process")
class TuneProcess(TrainerCallback):
    """Tunes the allocator, the thread count and the backward pass's matrix multiplications."""

    def on_start(
        self, trainer: GradientDescentTrainer, is_primary: bool = True, **kwargs: Any
    ) -> None:
        configure_allocator()
        retain_freed_memory()
        self.batch_count = 0
        self.exit_stack = ExitStack()
        self.exit_stack.callback(gc.unfreeze)  # frozen objects of this run are never collected
        self.exit_stack.enter_context(limit_torch_threads())
        self.exit_stack.enter_context(use_fast_fp32_matmul())

    def on_batch(self, *args: Any, **kwargs: Any) -> None:
        self.batch_count += 1
        if self.batch_count % _BATCHES_PER_MEMORY_RELEASE == 0:
            release_free_memory()

    def on_end(self, trainer: GradientDescentTrainer, *args: Any, **kwargs: Any) -> None:
        self.exit_stack.close()


@TrainerCallback.register("epoch_scores")
class EpochScores(TrainerCallback):
    """Prints one line per epoch, with the training loss and the validation scores."""

    def on_epoch(
        self,
        trainer: GradientDescentTrainer,
        metrics: dict[str, Any],
        epoch: int,
        is_primary: bool = True,
        **kwargs: Any,
    ) -> None:
        if is_primary:
            epoch_count, loss = str(trainer._num_epochs), metrics["training_loss"]
            line = f"Epoch {epoch + 1:{len(epoch_count)}}/{epoch_count}  loss {loss:6.3f}"
            scores = _format_scores(metrics, "validation_")
            print(f"{line}  dev  {scores}" if scores else line, flush=True)


@TrainModel.register("concise", constructor="from_partial_objects")
class ConciseTraining(TrainModel):
    """Prints only warnings, one progress bar at a time and, at the end, a usage example.

    The full log is still written to `out.log` in the run directory.
    """

    @classmethod
    def from_params(cls, *args: Any, **kwargs: Any) -> Any:
        for handler in logging.getLogger().handlers:
            if getattr(handler, "stream", None) is sys.stdout:
                handler.setLevel(logging.WARNING)
                handler.addFilter(lambda record: "patience was set" not in record.getMessage())
        with _reduce_output():
            return super().from_params(*args, **kwargs)

    def run(self) -> dict[str, Any]:
        with _reduce_output():
            return super().run()

    def finish(self, metrics: dict[str, Any]) -> None:
        with _reduce_output():
            super().finish(metrics)
        if scores := _format_scores(metrics, "best_validation_"):
            print(f"The best epoch was {metrics['best_epoch'] + 1}:  {scores}")
        if scores := _format_scores(metrics, "test_"):
            print(f"Test  {scores}")
        archive = Path(self.serialization_dir, ARCHIVE)
        arguments = f"{_get_parse_arguments(self.model)} {shlex.quote(str(archive))}"
        print(f"Saving the model as {archive}. The full log is out.log, beside it. To try it:")
        print(f"  xparse parse {arguments}", flush=True)


@Checkpointer.register("per_node")
class PerNodeCheckpointer(Checkpointer):
    """Deletes old checkpoints on every node, and allows `[` in the run directory's path."""

    @property
    def _is_primary(self) -> bool:
        """Whether this is the first worker of its node, on which the trainer saves checkpoints."""
        return self._rank % int(os.environ.get("ALLENNLP_PROCS_PER_NODE", 1)) == 0

    def _find_all_checkpoints(self) -> set[tuple[int, int]]:
        suffix = f"_w{self._rank}.th" if self.state_is_sharded else ".th"
        paths = Path(self._serialization_dir).glob(f"model_state_e*_b*{suffix}")
        return set(filter(None, map(self._parse_model_state_path, paths)))

    def _remove_checkpoint(self, epochs_completed: int, batches_in_epoch_completed: int) -> None:
        pattern = f"*_state_e{epochs_completed}_b{batches_in_epoch_completed}[._]*"
        for path in Path(self._serialization_dir).glob(pattern):
            path.unlink()


@contextmanager
def _reduce_output() -> Iterator[None]:
    """Hide AllenNLP's FutureWarnings, and show progress bars only on a terminal, while they run."""
    progress_bars = override_progress_bars(leave=False, disable=not sys.stderr.isatty())
    with progress_bars, warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=FutureWarning, module="allennlp")
        yield


def _format_scores(metrics: dict[str, Any], prefix: str) -> str:
    """Return the `metrics` whose names start with `prefix` on one line, except the loss."""
    return "  ".join(
        f"{name.removeprefix(prefix)} {value:5.2f}"
        for name, value in metrics.items()
        if name.startswith(prefix) and name != f"{prefix}loss"
    )


def _get_parse_arguments(model: Model) -> str:
    """Return the arguments of `xparse parse` that precede the path of `model`'s archive."""
    if isinstance(model, CharacterTagger):
        return "--text FILE --tagger"
    return "--text FILE --model" if isinstance(model, JointModel) else "FILE --model"
