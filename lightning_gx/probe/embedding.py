"""Integer features have no gradient: they are explained where the model has turned them into vectors."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from lightning_gx.probe import operations

# Embedding the features and putting the embeddings together, as opposed to computing with them.
STAGE = operations.RESHAPES | operations.COPIES | {"embedding", "embedding_bag", "add", "cat", "stack", "sum"}


class Embedding(TorchFunctionMode):
    """Follows `x` through a forward pass up to the vectors that the network computes with.

    Those vectors are numbered in order of execution, so that a later pass can be given others in their place.

    Args:
        x: The features, as given to the model.
        replacements: By number, the tensors to go on with.

    Attributes:
        used: By number, the tensors `[nodes, ...]` that the rest of the network read.
    """

    def __init__(self, x: Tensor, replacements: dict[int, Tensor] | None = None) -> None:
        super().__init__()
        self.used: dict[int, Tensor] = {}
        self._replacements = {} if replacements is None else replacements
        self._nodes = len(x)
        self._tensors = [x]  # Keeps the ids alive.
        self._numbers = {id(x): 0}

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        result, name = func(*args, **(kwargs or {})), operations.name_of(func)
        if name in operations.QUERIES:
            return result
        given = _tensors_in([*args, *(kwargs or {}).values()])
        ours = [tensor for tensor in given if id(tensor) in self._numbers]
        outputs = _tensors_in([result])
        if not ours or not outputs:
            return result
        if not outputs[0].is_floating_point() or self._continues(name, given, ours, outputs[0]):
            if isinstance(result, Tensor):
                return self._keep(result)
            for output in outputs:
                self._keep(output)
        elif name not in operations.DROPOUT:
            floats = {self._numbers[id(tensor)]: tensor for tensor in ours if tensor.is_floating_point()}
            self.used.update({number: tensor for number, tensor in floats.items() if number not in self.used})
        return result

    def _continues(self, name: str, given: list[Tensor], ours: list[Tensor], output: Tensor) -> bool:
        looked_up = name in ("embedding", "embedding_bag", "getitem") and not ours[0].is_floating_point()
        unmixed = len(ours) == len(given) or looked_up or name in operations.COPIES
        return name in STAGE and unmixed and self._nodes in output.shape[:2]

    def _keep(self, tensor: Tensor) -> Tensor:
        number = len(self._tensors)
        tensor = self._replacements.get(number, tensor)
        self._tensors.append(tensor)
        self._numbers[id(tensor)] = number
        return tensor


def _tensors_in(values: Sequence[Any]) -> list[Tensor]:
    flat = (item for value in values for item in (value if isinstance(value, tuple | list) else [value]))
    return [item for item in flat if isinstance(item, Tensor)]
