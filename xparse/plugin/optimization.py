"""Optimizers, schedulers and a moving average, for those of AllenNLP that are slow or fail."""

import math
from typing import Any

import torch
from allennlp.common.checks import ConfigurationError
from allennlp.nn.util import dist_reduce
from allennlp.training.learning_rate_schedulers import LearningRateScheduler, LinearWithWarmup
from allennlp.training.moving_average import ExponentialMovingAverage, MovingAverage
from allennlp.training.optimizers import Optimizer, make_parameter_groups


class _FusedOptimizer(Optimizer):
    """Updates the weights with torch's fused kernel, in one pass."""

    def __init__(
        self,
        model_parameters: list[tuple[str, torch.nn.Parameter]],
        parameter_groups: list[tuple[list[str], dict[str, Any]]] | None = None,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        options: dict[str, Any] = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        options |= {"betas": tuple(map(float, betas)), "fused": True}
        super().__init__(groups, **options)


@Optimizer.register("fused_adam")
class FusedAdam(_FusedOptimizer, torch.optim.Adam):
    """Adam, in which `weight_decay` is an L2 penalty."""


@Optimizer.register("fused_adamw")
class FusedAdamW(_FusedOptimizer, torch.optim.AdamW):
    """Adam with decoupled `weight_decay` (Loshchilov and Hutter 2019)."""


@MovingAverage.register("weight_average")
class WeightAverage(ExponentialMovingAverage):
    """AllenNLP's `exponential`, but in place, and tracking the live weights after `--recover`."""

    def apply(self, num_updates: int | None = None) -> None:
        decay = self._decay
        if num_updates is not None:
            decay = min(decay, (self._numerator + num_updates) / (self._denominator + num_updates))
        for name, parameter in self._parameters:
            if parameter.requires_grad:
                self._shadows[name].lerp_(parameter.detach(), 1 - decay)

    def state_dict(self) -> dict[str, Any]:
        return {"shadows": self._shadows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name, average in self._shadows.items():
            average.copy_(state_dict["shadows"][name])


@LearningRateScheduler.register("linear_decay")
class LinearDecay(LinearWithWarmup):
    """AllenNLP's `linear_with_warmup`, with one schedule for all workers.

    In the original, `num_steps_per_epoch` differs between workers, so their learning rates and
    weights diverge. An epoch ends when the first worker runs out of batches, so this uses the
    minimum over the workers.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        num_epochs: int,
        num_steps_per_epoch: int,
        warmup_steps: int = 100,
    ) -> None:
        step_count = dist_reduce(num_steps_per_epoch, torch.distributed.ReduceOp.MIN)
        super().__init__(optimizer, num_epochs, step_count, warmup_steps)


@LearningRateScheduler.register("decay_on_plateau")
class DecayOnPlateau(LearningRateScheduler):
    """Multiplies the learning rate by `factor` after every `patience` epochs of no improvement."""

    def __init__(self, optimizer: Optimizer, factor: float, patience: int) -> None:
        super().__init__(optimizer)
        self.factor, self.patience = factor, patience
        # Checkpoints store these attributes by name.
        self.best, self.stale_epochs, self.scale = -math.inf, 0, 1.0

    def step(self, metric: float | None = None) -> None:
        if metric is None:
            raise ConfigurationError("decay_on_plateau needs validation data")
        # The trainer has already signed `metric` so that higher is better.
        self.stale_epochs = 0 if metric > self.best else self.stale_epochs + 1
        self.best = max(self.best, metric)
        if self.stale_epochs == self.patience:
            self.stale_epochs, self.scale = 0, self.scale * self.factor
        super().step(metric)

    def get_values(self) -> list[float]:
        return [learning_rate * self.scale for learning_rate in self.base_values]
