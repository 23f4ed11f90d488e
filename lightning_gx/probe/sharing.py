"""The two ways in which relevance is shared among a linear map's inputs. Every rule is built from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Transform = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Weighting:
    """Which contributions x_i w_ij count.

    Attributes:
        rule: "z+": the positive ones. "abs": all, by their size. "epsilon": all, signed.
        epsilon: Added to the size of a weighted layer's denominators. Not to a sum's, where its effect would
            depend on whether a mean is written as one operation or two.
        negated: Whether the weights are negated first, as in contrastive EB's last layer.
    """

    rule: Literal["z+", "abs", "epsilon"] = "z+"
    epsilon: float = 0.0
    negated: bool = False

    def through_weights(self, x: Tensor, layer: Callable[[Tensor, Transform], Tensor]) -> Transform:
        """Relevance through a weighted layer: `layer(x, f)` runs it with `f(weight)` and no bias."""
        sign = -1 if self.negated else 1
        if self.rule == "epsilon":
            terms = [(x, lambda weight: sign * weight)]
        elif self.rule == "abs":
            terms = [(x.abs(), torch.abs)]
        elif _is_signed(x):
            terms = [(x.relu(), lambda w: (sign * w).relu()), (x.neg().relu_(), lambda w: (-sign * w).relu())]
        else:
            terms = [(x, lambda weight: (sign * weight).relu())]
        parts = [part.detach().requires_grad_() for part, _ in terms]
        outputs = [layer(part, weights) for part, (_, weights) in zip(parts, terms)]
        share = _in_proportion(_total(outputs), parts, self.epsilon)
        return lambda relevance: _total(share(relevance))

    def through_sum(self, xs: Sequence[Tensor], aggregate: Callable[..., Tensor]) -> Callable[[Tensor], list[Tensor]]:
        """Relevance through a sum, mean or maximum: among the terms that have the aggregate's sign."""

        def side(terms: Sequence[Tensor]) -> Callable[[Tensor], list[Tensor]]:
            parts = [term.detach().requires_grad_() for term in terms]
            return _in_proportion(aggregate(*parts), parts)

        if self.rule == "epsilon" or not any(map(_is_signed, xs)):
            return side(xs)
        with torch.no_grad():
            negative = (aggregate(*xs) < 0).to(xs[0].dtype)
        above, below = side([x.clamp(min=0) for x in xs]), side([x.clamp(max=0) for x in xs])
        return lambda relevance: [
            up + down for up, down in zip(above(relevance * (1 - negative)), below(relevance * negative))
        ]


def _in_proportion(z: Tensor, parts: list[Tensor], epsilon: float = 0.0) -> Callable[[Tensor], list[Tensor]]:
    """R_i = x_i Σ_j (∂z_j/∂x_i) R_j / z_j, and 0 where z_j is."""
    denominator = z.detach() + epsilon * z.detach().sign() if epsilon else z.detach()
    inverse = denominator.reciprocal().nan_to_num_(0, 0, 0)

    def share(relevance: Tensor) -> list[Tensor]:
        gradients = torch.autograd.grad(z, parts, relevance * inverse, retain_graph=True)
        if len(parts) == 1 and gradients[0].is_contiguous():  # Nothing else refers to it, so spare a copy.
            return [gradients[0].mul_(parts[0].detach())]
        return [part.detach() * gradient for part, gradient in zip(parts, gradients)]

    return share


def _is_signed(x: Tensor) -> bool:
    return bool(x.numel() and x.detach().amin() < 0)


def _total(shares: list[Tensor]) -> Tensor:
    return sum(shares[1:], shares[0])
