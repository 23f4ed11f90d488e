"""Explanations of graph neural networks as Lightning callbacks."""

from lightning_gx import rules
from lightning_gx.callbacks.base import Part, Reader
from lightning_gx.callbacks.explainers.base import Explainer
from lightning_gx.callbacks.explainers.cam import CAM, GradCAM, GradCAMAvg, GradCAMPlusPlus
from lightning_gx.callbacks.explainers.excitation import (
    ContrastiveExcitationBackprop,
    ExcitationBackprop,
    GraphLRP,
)
from lightning_gx.callbacks.explainers.gnn_explainer import GNNExplainer
from lightning_gx.callbacks.explainers.gradients import InputXGradient, Saliency
from lightning_gx.callbacks.explainers.integrated_gradients import IntegratedGradients
from lightning_gx.callbacks.explainers.occlusion import Occlusion
from lightning_gx.callbacks.explainers.pyg import PyGExplainer
from lightning_gx.callbacks.explainers.random import Random
from lightning_gx.callbacks.hooks import ModelAdapter
from lightning_gx.callbacks.measures.attribution import AttributionAccuracy
from lightning_gx.callbacks.measures.base import Measure
from lightning_gx.callbacks.measures.curve import FidelityCurve
from lightning_gx.callbacks.measures.pope import Contrastivity, Fidelity, Sparsity
from lightning_gx.callbacks.measures.sanity import RandomizationCheck, Stability
from lightning_gx.callbacks.measures.separability import Separability
from lightning_gx.callbacks.measures.substructures import Substructures
from lightning_gx.callbacks.outputs.report import Report
from lightning_gx.callbacks.outputs.writer import ExplanationWriter
from lightning_gx.data.cells.bracs import BRACSDataModule
from lightning_gx.data.cells.synthetic import SyntheticTissueDataModule
from lightning_gx.data.cells.table import CellTableDataModule
from lightning_gx.data.cells.tissue import TissueImageDataModule
from lightning_gx.data.generic import GraphDataModule
from lightning_gx.data.molecules.module import MoleculeDataModule
from lightning_gx.data.molecules.moleculenet import BACEDataModule, BBBPDataModule, Tox21DataModule
from lightning_gx.data.molecules.motif import MotifDataModule
from lightning_gx.data.scenes.visual_genome import VisualGenomeDataModule
from lightning_gx.data.tu import TUDataModule
from lightning_gx.errors import GXError, GXWarning
from lightning_gx.explanation import Explanation
from lightning_gx.models.classifiers import GCNClassifier, GINClassifier
from lightning_gx.rules import register_rule
from lightning_gx.version import __version__

__all__ = [
    "AttributionAccuracy",
    "BACEDataModule",
    "BBBPDataModule",
    "BRACSDataModule",
    "CAM",
    "CellTableDataModule",
    "ContrastiveExcitationBackprop",
    "Contrastivity",
    "ExcitationBackprop",
    "Explainer",
    "Explanation",
    "ExplanationWriter",
    "Fidelity",
    "FidelityCurve",
    "GCNClassifier",
    "GINClassifier",
    "GNNExplainer",
    "GXError",
    "GXWarning",
    "GradCAM",
    "GradCAMAvg",
    "GradCAMPlusPlus",
    "GraphDataModule",
    "GraphLRP",
    "InputXGradient",
    "IntegratedGradients",
    "Measure",
    "ModelAdapter",
    "MoleculeDataModule",
    "MotifDataModule",
    "Occlusion",
    "Part",
    "PyGExplainer",
    "Random",
    "RandomizationCheck",
    "Reader",
    "Report",
    "Saliency",
    "Separability",
    "Sparsity",
    "Stability",
    "Substructures",
    "SyntheticTissueDataModule",
    "TUDataModule",
    "TissueImageDataModule",
    "Tox21DataModule",
    "VisualGenomeDataModule",
    "__version__",
    "register_rule",
    "rules",
]
