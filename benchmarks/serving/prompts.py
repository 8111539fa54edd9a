"""POST /predict with many prompts of one model, asked for at random, beside one. Needs wrk.

python -m benchmarks.serving.prompts [--prompts 1000] [--kind feature_map]
"""

import argparse
import os
from statistics import median

from benchmarks.serving import harness

CONNECTIONS = 32
WARM_UP_DRAWS = 8  # of each prompt in each process, so that nearly all are loaded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=1000)
    parser.add_argument("--kind", choices=["tokens", "feature_map"], default="tokens")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=int, default=3)
    args = parser.parse_args()
    with harness.running() as service:
        bodies = harness.request_bodies(harness.add_prompts(service, args.prompts, args.kind))
        left = float(WARM_UP_DRAWS * args.prompts * (os.cpu_count() or 1))
        while left > 0:
            left -= 2 * harness.requests_per_second(service.url, bodies, CONNECTIONS, seconds=2)
        rounds = [
            [
                harness.requests_per_second(service.url, chosen, CONNECTIONS, args.seconds)
                for chosen in (bodies, bodies[:1] * len(bodies))
            ]
            for _ in range(args.rounds)
        ]
    many, one = map(median, zip(*rounds, strict=True))
    print(f"{args.prompts} prompts {many:.0f} req/s, one prompt {one:.0f} req/s, {many / one:.0%}")


if __name__ == "__main__":
    main()
