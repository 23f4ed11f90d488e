"""One page that says which explainer to trust, and shows what the explainers say."""

from collections import Counter
from typing import NamedTuple

from lightning_gx.callbacks.base import Part, Reader
from lightning_gx.callbacks.epoch import Epoch
from lightning_gx.callbacks.outputs.shortlist import Outcome, Shortlist, outcomes
from lightning_gx.errors import GXError
from lightning_gx.files import atomic


class _Record(NamedTuple):
    counts: Counter[Outcome]
    shortlist: Shortlist


class Report(Reader):
    """Writes `report.html` after a test epoch: one file that works offline and can be mailed.

    It holds the verdict in plain words, the other callbacks' curves and tables, and a gallery with the
    explainers side by side, which can be filtered by class and by right or wrong prediction.

    Args:
        title: The page's heading.
        examples: Graphs in the gallery for each class, of right and again of wrong predictions. They are the
            first in a seeded order, not chosen for their looks. The gallery stops at 6 MB of pictures.
        class_names: By default the datamodule's.
    """

    stages = ("test",)
    last = True

    def __init__(
        self, title: str = "Explanation report", examples: int = 4, class_names: list[str] | None = None
    ) -> None:
        super().__init__()
        if not 0 <= examples <= 100:
            raise GXError(f"`examples` must be from 0 to 100; got {examples}.")
        self.title, self.examples, self.class_names = title, examples, class_names

    def read(self, part: Part) -> _Record:
        part.epoch.class_names(self.class_names)  # Wrong names should fail at the first batch, not the last.
        shortlist = Shortlist.of(part.epoch, self.examples)
        shortlist.consider(part)
        return _Record(Counter(outcomes(part)), shortlist)

    def finish(self, records: list[_Record], epoch: Epoch) -> None:
        from lightning_gx.callbacks.outputs import page

        path = epoch.folder / "report.html"
        html = page.render(
            epoch,
            self.title,
            epoch.class_names(self.class_names),
            sum((record.counts for record in records), Counter()),
            Shortlist.merge({record.shortlist for record in records}),
        )
        with atomic(path) as temporary:
            temporary.write_text(html, encoding="utf-8")
        epoch.files["Report"] = path
