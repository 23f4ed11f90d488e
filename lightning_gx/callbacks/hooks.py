"""Lightning's hooks, handed to the one session that all our callbacks share."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl

from lightning_gx.probe.adapter import Adapter

if TYPE_CHECKING:
    from lightning_gx.callbacks.session import Session

# The two packages are the same code under two names, and each CLI accepts only its own Callback.
if not TYPE_CHECKING and find_spec("lightning") and find_spec("lightning.pytorch"):
    from lightning.pytorch import Callback as _Other
else:

    class _Other:
        pass


class GXCallback(pl.Callback, _Other):
    """Base of every callback here. The first of them in a Trainer's list drives the session for all."""

    _session: "Session | None" = None

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        from lightning_gx.callbacks.session import Session  # It imports our subclasses.

        ours = [callback for callback in trainer.callbacks if isinstance(callback, GXCallback)]
        self._session = Session(trainer, ours) if ours[0] is self else None

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._session = None

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._session = None

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        if self._session:
            self._session.before_training_batch(batch)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self._session:
            self._session.rehearse()

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        if self._session:
            self._session.begin("val")

    def on_test_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        if self._session:
            self._session.begin("test")

    def on_predict_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        if self._session:
            self._session.begin("predict")

    # The batch is read before the user's step, which may change it, and explained after, when lazy layers exist.
    def _before(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        if self._session:
            self._session.before_batch(batch, dataloader_idx)

    def _after(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if self._session:
            self._session.after_batch(batch_idx, dataloader_idx)

    def _end(self, trainer: Any, pl_module: Any) -> None:
        if self._session:
            self._session.end()

    on_validation_batch_start = on_test_batch_start = on_predict_batch_start = _before
    on_validation_batch_end = on_test_batch_end = on_predict_batch_end = _after
    on_validation_epoch_end = on_test_epoch_end = on_predict_epoch_end = _end


class ModelAdapter(Adapter, GXCallback):
    """Tells every explainer and measure how to call a model. Put it among the callbacks, or pass it to `explain`."""
