"""Build a W&B workspace for lightning_gx runs: a panel per measure, with the explainers side by side.

It is built offline and outlined. Nothing is sent to W&B without --save.
"""

import argparse
from collections.abc import Sequence
from typing import Any

from lightning_gx.errors import GXError, require
from lightning_gx.plots.glossary import term

EXPLAINERS = ["saliency", "grad_cam", "eb", "contrastive_eb", "random"]  # the command's default ones
SECTIONS = {
    "Faithfulness": ["fidelity_plus", "fidelity_minus", "characterization"],
    "Known true nodes": ["attribution_auroc", "attribution_jaccard"],
    "Pope et al.": ["fidelity", "contrastivity", "sparsity"],
    "Separability": ["separability_max", "separability_avg", "separability_corr"],
    "Sanity checks": ["randomization", "stability"],
}
STEP = "trainer/global_step"


def build(entity: str, project: str, explainers: Sequence[str]) -> Any:
    """A `wandb_workspaces.workspaces.Workspace` that has not been saved."""
    ws = require("wandb_workspaces.workspaces", "workspace")
    wr = require("wandb_workspaces.reports.v2", "workspace")

    def over_training(measure: str) -> Any:
        return wr.LinePlot(title=term(measure).title, x=STEP, y=[f"val/{measure}/{e}" for e in explainers])

    def on_test(measure: str) -> Any:
        keys = [f"test/{measure}/{name}" for name in explainers]
        return wr.BarPlot(title=f"{term(measure).title}, test", metrics=keys)

    panels = {
        "Verdict": [
            wr.WeavePanelSummaryTable(table_name="test/verdict"),
            wr.MediaBrowser(media_keys=["test/fidelity_curve"]),
        ],
        "Heat maps": [wr.MediaBrowser(title=term(e).title, media_keys=[f"val/heatmaps/{e}"]) for e in explainers],
        "Model": [wr.LinePlot(title=s, x=STEP, y=[f"train/{s}", f"val/{s}"]) for s in ("loss", "auroc", "accuracy")],
        **{name: [*map(over_training, measures), *map(on_test, measures)] for name, measures in SECTIONS.items()},
        "Substructures": [wr.WeavePanelSummaryTable(table_name="test/substructures")],
    }
    unfolded = ("Verdict", "Heat maps", "Faithfulness")
    sections = [ws.Section(name=name, panels=own, is_open=name in unfolded) for name, own in panels.items()]
    return ws.Workspace(entity=entity, project=project, name="Explainers", sections=sections)


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entity", default="", help="your W&B user or team; needed with --save")
    parser.add_argument("--project", default="lightning-gx")
    parser.add_argument("--explainers", nargs="+", default=EXPLAINERS, help="their names in the logs")
    parser.add_argument("--save", action="store_true", help="save it on W&B's server, after `wandb login`")
    options = parser.parse_args(args)
    if options.save and not options.entity:
        parser.error("--save needs --entity, your W&B user or team")
    try:
        workspace = build(options.entity, options.project, options.explainers)
    except GXError as error:
        parser.error(str(error))
    for section in workspace.sections:
        print(f"{section.name}: {len(section.panels)} panel(s)")
    if options.save:
        print(f"Saved: {workspace.save().url}")
    else:
        print("Nothing was sent. To save it in your project, add: --entity NAME --save")


if __name__ == "__main__":
    main()
