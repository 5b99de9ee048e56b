"""How often a team wipes out each opponent in stock battle_v4, by side and size of map."""

import argparse
from itertools import product

import lsc_rllib

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("opponents", nargs="+")
parser.add_argument("--team", default="lsc-battle")
parser.add_argument("--episodes", type=int, default=50)
args = parser.parse_args()
games = [*product((40, 45, 80), ("left", "right"))]

print("| Opponent |", *(f"{size}, {side} |" for size, side in games))
print("|---" * (1 + len(games)) + "|")
for opponent in args.opponents:
    print(f"| `{opponent}` |", end="")
    for seed, (size, side) in enumerate(games, 1000):
        rules = {"opponent": opponent, "map_size": size, "side": side, "max_cycles": 1000}
        result = lsc_rllib.evaluate(args.team, args.episodes, seed, "battle_v4", rules)
        print(f" {result['win_rate']:.0%} |", end="", flush=True)
    print()
