"""Coverage, false verdicts and power in simulated studies: python benchmarks/error_rates.py [--studies 1000]"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.analysis.simulated import SCENARIOS, simulate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000, help="for each design and metric")
    studies = parser.parse_args().studies
    print("Each column has accuracy, then AUC.\n")
    print("| Design | Coverage, % | False verdicts, % | Power, % |\n|---|---:|---:|---:|")
    for name, scenario in SCENARIOS.items():
        rates = zip(*(simulate(scenario, metric, studies) for metric in ("accuracy", "auc")), strict=True)
        texts = [f"{100 * accuracy:.1f}, {100 * auc:.1f}" for accuracy, auc in rates]
        power = "" if scenario.is_learnt else texts[2]  # Their gain is in the features, and only partly learnt.
        print(f"| {name} | {texts[0]} | {texts[1]} | {power} |", flush=True)


if __name__ == "__main__":
    main()
