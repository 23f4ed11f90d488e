"""Explainers, measures, figures and tables in plain words, by their names in the logs."""

from typing import NamedTuple


class Term(NamedTuple):
    title: str
    meaning: str = ""


TERMS = {
    # Explainers.
    "saliency": Term("Saliency", "How much a small change to a node could raise the model's score."),
    "cam": Term("CAM", "Each node's share in the class's score, read from the model's last layer."),
    "grad_cam": Term("Grad-CAM", "Where the last layer's patterns that favour the class are found."),
    "grad_cam_avg": Term("Grad-CAM Avg", "Grad-CAM averaged over all layers."),
    "grad_cam_plus_plus": Term("Grad-CAM++", "Grad-CAM reweighted for evidence that occurs in several places."),
    "eb": Term("Excitation backprop", "The class's score traced back along the connections that support it."),
    "contrastive_eb": Term("Contrastive EB", "Excitation backprop less what would also support the opposite."),
    "graph_lrp": Term("GraphLRP", "The class's score shared out among the nodes, layer by layer."),
    "gnn_explainer": Term("GNNExplainer", "A search for a few nodes that are enough for the prediction."),
    "input_x_gradient": Term("Input × gradient", "A node's features, weighted by their effect on the score."),
    "integrated_gradients": Term("Integrated Gradients", "What a node adds as the graph fades in from blank."),
    "occlusion": Term("Occlusion", "How far the prediction falls when one node is blanked."),
    "random": Term("Random", "Noise. It shows what an explainer would score by chance."),
    # Measures.
    "attribution_auroc": Term(
        "Attribution AUROC", "How reliably the known true nodes rank first: 1 is perfect, about 0.5 chance."
    ),
    "attribution_jaccard": Term("Attribution overlap", "Overlap of the highlighted and the true nodes, up to 1."),
    "fidelity_plus": Term("Fidelity+", "How far the prediction falls when the top nodes are removed."),
    "fidelity_minus": Term("Fidelity−", "How far the prediction falls with only the top nodes. Lower is better."),
    "characterization": Term("Characterisation", "Fidelity+ and Fidelity− in one figure, from 0 to 1."),
    "fidelity": Term(
        "Fidelity (Pope)",
        "Accuracy lost when all highlighted nodes are blanked. Highlighting everything wins, as noise does.",
    ),
    "contrastivity": Term("Contrastivity", "How much the classes' maps differ: 1 if they share no node."),
    "sparsity": Term("Sparsity", "The share of nodes that are not highlighted."),
    "randomization": Term("Randomisation", "Likeness to the maps of an untrained model. Near 0 is good."),
    "stability": Term("Stability", "Likeness to the maps of slightly disturbed inputs. Near 1 is good."),
    "separability_max": Term("Separability, best", "How far the best concept sets the classes' top nodes apart."),
    "separability_avg": Term("Separability, mean", "The same distance, averaged over the concepts."),
    "separability_corr": Term("Agreement with prior", "Whether the expected concepts are those that separate."),
    "separability_max_risk": Term("Separability, best, by risk", "Class pairs weighted by the cost of a mix-up."),
    "separability_avg_risk": Term("Separability, mean, by risk", "Class pairs weighted by the cost of a mix-up."),
    "separability_corr_risk": Term("Agreement, by risk", "Class pairs weighted by the cost of a mix-up."),
    # Figures and tables.
    "fidelity_curve": Term(
        "Does the model rely on the highlighted nodes?",
        "If so, its prediction falls when they are removed (left) and holds when only they are kept (right). "
        "A useful explainer lies above the dashed line of chance on the left, and below it on the right.",
    ),
    "separability": Term(
        "Do the highlighted nodes differ between the classes?",
        "The distance between two classes' top nodes in each concept, in correctly classified graphs. "
        "0 means alike. Random shows how much the classes' ordinary nodes differ anyway.",
    ),
    "separability_histograms": Term(
        "The top nodes' attributes, by class",
        "The less the classes overlap, the better an attribute separates them.",
    ),
    "separability_curves": Term(
        "Separability as more nodes are included",
        "A curve that starts high means that the very top nodes differ most.",
    ),
    "substructures": Term(
        "Which fragments recur in the explanations?",
        "Connected pieces that are highlighted in correct predictions. "
        "Of all occurrences of a fragment, Re is the share "
        "that is highlighted and Rp the share that lies in graphs of this class.",
    ),
}


def term(name: str) -> Term:
    """What a reader sees for `name`; a user's own name stays as it is."""
    return TERMS.get(name, Term(name))
