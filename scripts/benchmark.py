"""Time lightning_gx beside PyG, Captum, scikit-image and plain autograd, and print Markdown tables.

    python scripts/benchmark.py [SECTION ...] [--data FOLDER] [--device cuda]

Run nothing else meanwhile. It needs the captum extra.
"""

import argparse
import logging
import os
import tempfile
import warnings
from pathlib import Path

import torch
from benchmarks import timing
from benchmarks.cases import SECTIONS, Bench
from rdkit import RDLogger


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"Of {', '.join(SECTIONS)}; by default all.")
    parser.add_argument(
        "--data",
        type=lambda path: Path(path).resolve(),
        help="A folder with MoleculeNet's BBBP.csv and HIV.csv.",
    )
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--repeats", type=int, default=5, help="Interleaved runs, whose median counts.")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    RDLogger.DisableLog("rdApp.*")
    os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    rate = timing.product_rate(args.device)
    on_cpu = args.device.type == "cpu"
    processor = torch.cpu.get_capabilities()["cpu_name"] if on_cpu else torch.cuda.get_device_name(args.device)
    print(f"{processor}, {torch.get_num_threads()} threads, torch {torch.__version__}, {rate / 1e9:.0f} GFLOP/s")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args.data, args.device, Path(folder))
        for name in args.sections or SECTIONS:
            print(f"\n{name}\n\n{timing.HEADER}")
            for case in SECTIONS[name](bench):
                print(timing.run(case, args.repeats, rate), flush=True)


if __name__ == "__main__":
    main()
