"""Optimising node masks: GNNExplainer's two objectives, and Adam with per-graph stopping."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_gx import seeds, segments
from lightning_gx.probe.outputs import log_odds
from lightning_gx.probe.probe import Probe

BETAS, EPSILON = (0.9, 0.999), 1e-8
NOISE_BLOCK = 25
SIZE = 0.7


def paper_gradient(probe: Probe, target: Tensor, mask: Tensor, logits: Tensor) -> Tensor:
    """∂L/∂m for the loss of Jaume et al. 2021, with q the original and p the masked probabilities:

    L = λ (-log p_t) + (1 - λ)(-Σ q log p) + 0.005 Σ_n m_n + 0.1 mean_n entropy(m_n),  λ = H(p) / log C.

    λ is a constant to the gradient, and 1 for a target that the model did not predict.
    """
    log_p = logits.log_softmax(1)
    share = -(log_p.exp() * log_p).sum(1).detach() / math.log(logits.shape[1])
    share = share.masked_fill(probe.logits.argmax(1) != target, 1)
    distillation = -(probe.logits.softmax(1) * log_p).sum(1)
    loss = share * F.nll_loss(log_p, target, reduction="none") + (1 - share) * distillation
    (gradient,) = torch.autograd.grad(loss.sum(), mask)
    entropy_slope = -torch.logit(mask.detach(), eps=torch.finfo(mask.dtype).eps)
    return gradient + 0.005 + 0.1 * entropy_slope / segments.sizes(probe.graphs)[probe.graphs.batch]


def balanced_gradient(probe: Probe, target: Tensor, mask: Tensor, logits: Tensor) -> Tensor:
    """∂L/∂m for L = -log p_t / s + SIZE Σ_n m_n, with s the root mean square of the first term's gradient.

    Dividing by s keeps the two terms comparable on a graph of any size, and however sure the model is. It also
    cancels the factor 1 - p_t, so the gradient of the log-odds stands in and never saturates.
    """
    (gradient,) = torch.autograd.grad(log_odds(logits, target).sum(), mask)
    scale = segments.mean(gradient.square(), probe.graphs).sqrt_().clamp_(min=1e-18)
    return SIZE - gradient / scale[probe.graphs.batch]


@dataclass(frozen=True)
class Objective:
    """m = sigmoid(sharpness θ + noise z), with z standard normal and θ starting at `start`.

    The score is the last mask; with noise, it is the mean of the noiseless masks, weighted by about step³.
    """

    gradient: Callable[[Probe, Tensor, Tensor, Tensor], Tensor]
    start: float
    sharpness: float
    noise: float
    steps: int
    lr: float
    early_stop: bool


OBJECTIVES = {
    "balanced": Objective(balanced_gradient, start=0, sharpness=1, noise=1.5, steps=100, lr=0.2, early_stop=False),
    "paper": Objective(paper_gradient, start=1, sharpness=10, noise=0, steps=1000, lr=0.01, early_stop=True),
}


class Search:
    """The masks of one batch, for one target class per graph."""

    def __init__(self, probe: Probe, target: Tensor, objective: Objective, seed: int) -> None:
        self._objective, self._seed = objective, seed
        dtype = torch.promote_types(probe.features.dtype, torch.float32)
        # Per node: θ, Adam's two moments, and the score so far.
        self._state = torch.zeros(4, len(probe.features), dtype=dtype, device=target.device)
        self._state[0], self._state[3] = (
            objective.start,
            1 / (1 + math.exp(-objective.sharpness * objective.start)),
        )
        self._scores, self._nodes = (
            self._state[3].clone(),
            torch.arange(len(probe.features), device=target.device),
        )
        self._held = torch.zeros_like(target, dtype=torch.bool)
        self._start(probe, target)

    def step(self, number: int, lr: float, early_stop: bool) -> None:
        objective, probe = self._objective, self._probe
        theta, first, second, score = self._state
        clean = torch.sigmoid(objective.sharpness * theta)
        mask = torch.sigmoid(objective.sharpness * theta + self._noise(number)) if objective.noise else clean
        mask = mask.detach().requires_grad_()
        logits = self._network(torch.addcmul(self._baseline, mask[:, None].to(self._change.dtype), self._change))
        gradient = objective.gradient(probe, self._target, mask, logits)
        gradient = gradient * mask.detach() * (1 - mask.detach()) * objective.sharpness
        weight: Tensor | float = 4 / (number + 4) if objective.noise else 1.0
        if early_stop:
            holds = logits.argmax(1) == self._target
            self._stopped |= self._held & ~holds & (probe.logits.argmax(1) == self._target)
            self._held |= holds
            weight = (~self._stopped)[probe.graphs.batch].to(score.dtype) * weight
        score.lerp_(clean, weight)  # type: ignore[arg-type]
        first.lerp_(gradient, 1 - BETAS[0])
        second.lerp_(gradient.square(), 1 - BETAS[1])
        spread = (second / (1 - BETAS[1] ** (number + 1))).sqrt_().add_(EPSILON)
        theta.addcdiv_(first, spread, value=-lr / (1 - BETAS[0] ** (number + 1)))

    def drop_stopped(self) -> bool:
        """Go on without the stopped graphs, if they are many. False if none is left."""
        running = (~self._stopped).nonzero().flatten()
        if 0 < len(running) <= 0.8 * len(self._stopped):
            self.scores()
            probe, nodes = self._probe.take(running)
            self._state, self._nodes, self._held = (
                self._state[:, nodes],
                self._nodes[nodes],
                self._held[running],
            )
            self._start(probe, self._target[running])
        return len(running) > 0

    def scores(self) -> Tensor:
        return self._scores.index_copy_(0, self._nodes, self._state[3])

    def _start(self, probe: Probe, target: Tensor) -> None:
        self._probe, self._target = probe, target
        features, self._baseline, self._network = probe.projected()
        self._change = features - self._baseline
        self._stopped = torch.zeros_like(self._held)
        self._block: tuple[int, Tensor] | None = None

    def _noise(self, number: int) -> Tensor:
        block, column = divmod(number, NOISE_BLOCK)
        if self._block is None or self._block[0] != block:
            uniform = seeds.draw(self._probe.keys, NOISE_BLOCK, f"mask {self._seed} {block}")
            self._block = block, self._objective.noise * seeds.to_normal(uniform).T.contiguous()
        return self._block[1][column]
