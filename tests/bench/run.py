#!/usr/bin/env python3
"""Times qi against a scripted provider on loopback, and prints a Markdown table of median milliseconds.

It uses the binaries of `cargo build --release --workspace`, and needs `openssl`, and `rg` for --tree.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from provider import Provider, secure_provider
from workloads import WORKLOADS, on_tree
from world import World


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the workloads whose names hold one of these")
    parser.add_argument("--binaries", type=Path, default=Path(__file__).resolve().parents[2] / "target/release")
    parser.add_argument("--tree", type=Path, help="a large folder of source, to compare grep and find with ripgrep")
    parser.add_argument("--runs", type=int, default=5, help="runs of each case, after one to warm up")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        plain, (secure, certificate) = Provider(), secure_provider(Path(folder))
        print("| Workload | Sizes | ms |\n| --- | --- | --- |")
        for workload in WORKLOADS + (on_tree(options.tree.resolve()) if options.tree else []):
            if options.only and not any(word in workload.name for word in options.only):
                continue
            medians = []
            for size in workload.sizes:
                is_secure = "https" in workload.name
                world = World(options.binaries.resolve(), secure if is_secure else plain, workload.api)
                if is_secure:
                    world.settings(caFile=str(certificate))
                run = workload.prepare(world, size)
                median = statistics.median([run() for _ in range(options.runs + 1)][1:]) * workload.scale
                medians.append(f"{median:.1f}" if median < 100 else f"{median:,.0f}")
                world.folder.cleanup()
            sizes = " / ".join(f"{size:,}" for size in workload.sizes) if len(workload.sizes) > 1 else ""
            print(f"| {workload.name} | {sizes} | {' / '.join(medians)} |", flush=True)


if __name__ == "__main__":
    main()
