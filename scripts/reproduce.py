"""Regenerate the papers' tables from the shipped configs, as Markdown in the output folder.

    python scripts/reproduce.py DATA [NAME ...]

DATA is a folder that may hold moleculenet/, pt1_glands/, graph_attribution/, visual_genome/ and BRACS_RoI/. With
no NAME, the first three run if they are there; Visual Genome and BRACS take hours, and run when they are named.
"""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from matplotlib.figure import Figure

from lightning_gx.cli import CLI
from lightning_gx.plots.fragments import draw_smarts
from lightning_gx.runs import run_folder

CONFIGS = Path(__file__).resolve().parents[1] / "configs"
MOTIFS = {
    "benzene": ["c1ccccc1"],
    "logic7": ["[FX1]", "[CX3]=O"],
    "logic10": ["[NX3;H2]", "[OD2](C)C", "[cX3]1[cX3H][cX3H][cX3H][cX3H][cX3H]1"],
}
POPE = ["Saliency", "GradCAM", "GradCAMAvg", "ExcitationBackprop", "ContrastiveExcitationBackprop", "Random"]


class Model:
    """A model trained from a shipped config, with no explainers."""

    def __init__(self, out: Path, config: str, *args: str) -> None:
        self.common = [
            f"--trainer.default_root_dir={out}",
            "--trainer.logger=false",
            "--trainer.enable_progress_bar=false",
        ]
        self.callbacks = yaml.safe_load((CONFIGS / config).read_text(encoding="utf-8"))["trainer"]["callbacks"]
        saver = [one for one in self.callbacks if "ModelCheckpoint" in str(one)]
        fit = CLI(["fit", f"--config={CONFIGS / config}", *args, *self._arguments(saver)])
        self.checkpoint = getattr(fit.trainer.checkpoint_callback, "best_model_path", "")

    def test(self, part: str, callbacks: list[Any]) -> tuple[dict[str, float], Path]:
        """The logged values without their "test/", and the folder with the files."""
        trainer = CLI(
            ["test", f"--ckpt_path={self.checkpoint}", f"--data.test_on={part}", *self._arguments(callbacks)]
        ).trainer
        values = {key.removeprefix("test/"): float(value) for key, value in trainer.callback_metrics.items()}
        return values, run_folder(trainer) / "test"

    def _arguments(self, callbacks: list[Any]) -> list[str]:
        return [*self.common, f"--trainer.callbacks={json.dumps(callbacks)}"]


def pope(out: Path, tasks: dict[str, list[str]], seeds: int) -> str:
    """Tables 1 and 2, and Figure 2 from the first seed. `tasks` gives each set's config and arguments."""
    scores, fragments = {}, {}
    measures: dict[str, dict[str, str]] = {}
    for task, (config, *args) in tasks.items():
        trained, explained = [], []
        for seed in range(seeds):
            model = Model(out, config, *args, f"--seed_everything={seed}", f"--data.seed={seed}")
            results = {part: model.test(part, [])[0] for part in ("train", "test")}
            trained.append(
                {f"{part} {key}": results[part][key] for key in ("auroc", "average_precision") for part in results}
            )
            callbacks = [*POPE, "Fidelity", "Contrastivity", "Sparsity", *([] if seed else ["Substructures"])]
            values, folder = model.test("all", callbacks)
            explained.append(values)
            if not seed:
                fragments[task] = (
                    pd.read_csv(folder / "substructures.csv").query("explainer == 'grad_cam'").groupby("class").head(2)
                )
        scores[task] = spread(trained)
        for key, text in spread(explained).items():
            if key.split("/")[0] in ("fidelity", "contrastivity", "sparsity"):
                measures.setdefault(task, {})[key] = text
    if "BBBP" in tasks:
        draw_fragments(fragments, out / "figure2.png")
    top = pd.concat(fragments).droplevel(1).drop(columns="explainer").round(2)
    return "\n\n".join(map(markdown, (pd.DataFrame(scores).T, pd.DataFrame(measures).sort_index(), top)))


def jaume(out: Path, config: str, folds: Iterable[list[str]]) -> str:
    """Separability and the fidelity curve, as the mean over `folds`, each given by its arguments."""
    models = (Model(out, config, *args) for args in folds)
    results = [model.test("test", model.callbacks)[0] for model in models]
    accuracies = ", ".join(f"{result['accuracy']:.3f}" for result in results)
    return f"Test accuracy: {accuracies}\n\n{by_explainer(spread(results), ('separability', 'fidelity_plus'))}"


def attribution(out: Path, folder: Path) -> str:
    """The benchmark of Sanchez-Lengeling et al. 2020, on its official splits."""
    tables = []
    for task, smarts in MOTIFS.items():
        table = pd.read_csv(folder / f"{task}_smiles.csv", usecols=["mol_id", "smiles"]).assign(split="train")
        table.loc[np.load(folder / f"{task}_traintest_indices.npz")["test_index"], "split"] = "test"
        table.to_csv(path := out / f"{task}.csv", index=False)
        data = [f"--data.path={path}", f"--data.smarts={json.dumps(smarts)}", "--data.split_column=split"]
        model = Model(out, "demo.yaml", *data, "--trainer.max_epochs=25")
        others = ["CAM", "GradCAMPlusPlus", "InputXGradient", "IntegratedGradients", "Occlusion", "GNNExplainer"]
        values = model.test("test", [*POPE, *others, "AttributionAccuracy"])[0]
        tables.append(f"{task}: test AUROC {values['auroc']:.3f}\n\n{by_explainer(spread([values]), ('attribution',))}")
    return "\n\n".join(tables)


def spread(runs: list[dict[str, float]]) -> dict[str, str]:
    columns = pd.DataFrame(runs).items()
    return {str(key): f"{one.mean():.3f}" + (f" ± {one.std():.3f}" if len(runs) > 1 else "") for key, one in columns}


def by_explainer(values: dict[str, str], measures: tuple[str, ...]) -> str:
    kept = {
        tuple(key.split("/")): text
        for key, text in values.items()
        if key.startswith(measures) and "undefined" not in key
    }
    return markdown(pd.Series(kept).unstack(0))


def markdown(table: pd.DataFrame) -> str:
    rows = [["", *table.columns], ["---"] * (table.shape[1] + 1), *table.itertuples()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def draw_fragments(fragments: dict[str, pd.DataFrame], path: Path) -> None:
    figure = Figure((10, 2.3 * len(fragments)), layout="constrained")
    for axes, (task, table) in zip(figure.subplots(len(fragments), 4, squeeze=False), fragments.items()):
        for panel in axes:
            panel.set_axis_off()
        for panel, (_, row) in zip(axes, table.sort_values("class", kind="stable").iterrows()):
            panel.imshow(draw_smarts(row.substructure))
            panel.set_title(f"{task}, class {row['class']}\nR_e {row.r_e:.2f}, R_p {row.r_p:.2f}", fontsize=10)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("runs/reproduce"))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    data, out = args.data, args.out
    sets = {"BBBP": "bbbp.yaml", "BACE": "bace.yaml", "NR-ER": "tox21.yaml"}
    molecules = {name: [config, f"--data.root={data / 'moleculenet'}"] for name, config in sets.items()}
    scenes = {
        task: ["visual_genome.yaml", f"--data.root={data / 'visual_genome'}", f"--data.task={task}"]
        for task in ("country_vs_urban", "indoor_vs_outdoor")
    }
    glands = [
        f"--data.path={data / 'pt1_glands/cells.csv.gz'}",
        f"--data.split_path={data / 'pt1_glands/dataset_split.csv'}",
    ]
    jobs = {
        "moleculenet": lambda: pope(out, molecules, args.seeds),
        "pt1_glands": lambda: jaume(out, "pt1.yaml", ([*glands, f"--data.split_column=N{n}"] for n in range(1, 5))),
        "graph_attribution": lambda: attribution(out, data / "graph_attribution"),
        "visual_genome": lambda: pope(out, scenes, args.seeds),
        "BRACS_RoI": lambda: jaume(out, "bracs.yaml", [[f"--data.root={data / 'BRACS_RoI'}"]]),
    }
    names = args.names or [name for name in list(jobs)[:3] if (data / name).is_dir()]
    if not names or not set(names) <= jobs.keys():
        parser.error(f"Name some of {', '.join(jobs)}, or put those folders in {data}.")
    out.mkdir(parents=True, exist_ok=True)
    for name in names:
        (out / f"{name}.md").write_text(jobs[name]() + "\n", encoding="utf-8")
        print(f"Wrote {out / name}.md")


if __name__ == "__main__":
    main()
