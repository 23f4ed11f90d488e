"""A classifier's scores over a whole epoch."""

import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional import classification as scores


def classification_scores(logits: Tensor, labels: Tensor, class_weights: Tensor) -> dict[str, float]:
    """From `logits` `[graphs, classes]` and `labels` `[graphs]`.

    F1 is weighted by the classes' sizes. AUROC and average precision are class 1's, or with more classes the mean
    of each against the rest; they are left out where undefined.
    """
    logits, num_classes = logits.double(), logits.shape[1]
    predicted, probabilities = logits.argmax(1), logits.softmax(1)
    result = {
        "loss": float(F.cross_entropy(logits, labels, class_weights.double())),
        "accuracy": float(scores.multiclass_accuracy(predicted, labels, num_classes, "micro", validate_args=False)),
        "f1": float(scores.multiclass_f1_score(predicted, labels, num_classes, "weighted", validate_args=False)),
    }
    present = labels.unique().tolist()
    if len(present) > 1 and probabilities.isfinite().all():
        for name, score in (
            ("auroc", scores.binary_auroc),
            ("average_precision", scores.binary_average_precision),
        ):
            each = [
                float(score(probabilities[:, number], (labels == number).long(), validate_args=False))
                for number in ([1] if num_classes == 2 else present)
            ]
            result[name] = sum(each) / len(each)
    return result
