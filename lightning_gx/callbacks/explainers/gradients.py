"""Explainers that use the gradient at the input."""

from torch import Tensor

from lightning_gx.callbacks.explainers.base import Explainer, Reach
from lightning_gx.probe.probe import Probe


class Saliency(Explainer):
    """The contrastive gradient of Pope et al. 2019: ‖ReLU(∂ logit / ∂x_n)‖₂."""

    name = "saliency"
    reach = Reach.INPUT

    def score(self, probe: Probe, target: Tensor) -> Tensor:
        return probe.input_gradient(target).relu().norm(dim=1)


class InputXGradient(Explainer):
    """Σ_f x_nf ∂ logit / ∂x_nf, signed."""

    name = "input_x_gradient"
    reach = Reach.INPUT

    def score(self, probe: Probe, target: Tensor) -> Tensor:
        return (probe.features * probe.input_gradient(target)).sum(1)
