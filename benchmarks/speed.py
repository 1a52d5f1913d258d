"""One table of ratios from one run: python -m benchmarks.speed BREAKHIS_FOLDER [PART ...]"""

import argparse
import tempfile

from benchmarks import commands, stages
from benchmarks.harness import Bench, print_rows

USUAL = {
    "start-up": stages.start_up,
    "mi": stages.information,
    "encoders": stages.encoders,
    "int8": stages.int8,
    "paper": commands.paper,
    "dask": commands.dask,
    "serving": commands.serving,
    "predict": commands.predict,
    "trials": stages.trials,
    "run": commands.run,
    "ensemble": commands.ensemble,
    "others": commands.others,
    "fine-tuning": commands.fine_tuning,
}
# These take up to an hour and 35 GB of disk, so they run only by name.
LARGE = {
    "vgg19": commands.vgg19,
    "scale-mi-layers": lambda bench: commands.scale(bench, bench.grown, 20_000, "mi-layers"),
    "scale-run": lambda bench: commands.scale(bench, bench.grown, 20_000, "run"),
    "scale-run-int8": lambda bench: commands.scale(bench, bench.grown, 20_000, "run", "--precision", "int8"),
    "scale-run-fast": lambda bench: commands.scale(bench, bench.grown, 20_000, "run", "--preset", "fast"),
    "scale-tiles": lambda bench: commands.scale(bench, bench.tiles, 100_000, "run"),
    "scale-tiles-fast": lambda bench: commands.scale(bench, bench.tiles, 100_000, "run", "--preset", "fast"),
    "scale-tiles-light": lambda bench: commands.scale(bench, bench.tiles, 100_000, "run", "--encoder", "mobilenetv2"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", help="a few hundred BreakHis images")
    parser.add_argument("parts", nargs="*", default=list(USUAL), help=", ".join(USUAL | LARGE))
    arguments = parser.parse_args()
    if not arguments.sample:
        parser.error("name a folder of BreakHis images: make bench DATA=folder")
    parts = [(USUAL | LARGE)[name] for name in arguments.parts]
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.sample, scratch)
        print_rows(["Work", "histoflow", "Peer", "Ratio"], (row for part in parts for row in part(bench)))
