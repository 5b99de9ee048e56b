"""Every setting that a preset fixes, declared once."""

from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, StrictBool

from lsc_rllib.envs.spaces import Spaces
from lsc_rllib.networks.architecture import PARTS, Architecture, Method, Parts, Sizes
from lsc_rllib.options import name_of, resolve

Fraction = Annotated[float, Field(ge=0, le=1)]
Code = str | Callable[..., Any]  # A built-in name, "module:name", or the thing itself.
_BUILT_IN = {"encoder": ("mlp", "conv"), "aggregator": ("sum", "attention"), "topology": ()}
_Points = tuple[tuple[float, float], ...]


def _in_order(points: _Points) -> _Points:
    if any(before[0] >= after[0] for before, after in pairwise(points)):
        raise ValueError("Points must be in order of time")
    return points


# Points (share of `schedule_steps`, value), joined by lines. The last value holds for ever.
Curve = Annotated[
    tuple[tuple[Fraction, Fraction], ...], Field(min_length=1), AfterValidator(_in_order)
]


class Hyperparameters(Sizes):
    """docs/configuration.md describes each setting."""

    encoder: Code
    topology: Code | None = None
    aggregator: Code | None = None
    lossless: bool = False
    objective: Literal["dqn", "qlambda", "ppo"] = "dqn"
    mixer: Literal["vdn", "qmix"] | None = None
    lambda_: Fraction | None = None
    num_epochs: int = Field(default=1, gt=0, le=1000)
    minibatch_size: PositiveInt | None = None
    action_gap: float = Field(default=0, ge=0, lt=1)
    temperature: float = Field(default=0, ge=0)
    optimism: float = Field(default=0, ge=0, lt=1)
    team_spirit: Fraction = 0
    clip_param: PositiveFloat = 0.2
    entropy_coeff: float = Field(default=0.01, ge=0)
    num_envs_per_env_runner: int = Field(default=16, gt=0, le=2**14)
    rollout_fragment_length: PositiveInt = 5
    lr: PositiveFloat
    gamma: Fraction
    tau: float = Field(gt=0, le=1)
    n_step: int = Field(gt=0, le=1000)
    double_q: bool
    grad_clip: PositiveFloat | None
    muon: bool = False
    clip_rewards: PositiveFloat | StrictBool | None = None
    train_batch_size: PositiveInt
    replay_ratio: float = Field(gt=0, le=10_000)
    replay_bytes: PositiveInt
    num_steps_sampled_before_learning_starts: NonNegativeInt
    schedule_steps: PositiveInt
    epsilon_curve: Curve
    lr_curve: Curve

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return cls.model_construct().model_dump()

    def settings(self) -> dict[str, Any]:
        """As a config has them."""
        return dict(self) | {"channel": self.channel.model_dump()}

    def clipped(self, rewards: np.ndarray) -> np.ndarray:
        """As RLlib reads `clip_rewards`."""
        if (limit := self.clip_rewards) is True:
            return np.sign(rewards)
        return rewards.clip(-limit, limit) if limit else rewards

    def epsilon_at(self, steps: int) -> float:
        return self._read(self.epsilon_curve, steps)

    def temperature_at(self, steps: int) -> float:
        return self.temperature * self._read(self.lr_curve, steps)

    def optimism_at(self, steps: int) -> float:
        return self.optimism * self._read(self.lr_curve, steps)

    def team_spirit_at(self, steps: int) -> float:
        """Agents first learn what they can alone, which the others' errors would drown."""
        return self.team_spirit * self._read(((0, 0), (0.2, 1)), steps)

    def lr_at(self, steps: int) -> float:
        return self.lr * self._read(self.lr_curve, steps)

    def parts(self) -> Parts:
        """The user's own code among the settings."""
        chosen = {part: getattr(self, part) for part in PARTS}
        return {
            part: resolve(part, code, _BUILT_IN[part])
            for part, code in chosen.items()
            if code is not None and code not in _BUILT_IN[part]
        }

    def architecture(
        self, method: Method, spaces: Spaces, own: Parts, state_size: int = 0
    ) -> Architecture:
        """`own` has the method's own parts."""
        chosen = {part: code for part in PARTS if (code := getattr(self, part))}
        custom = {part: name_of(code) for part, code in {**own, **self.parts()}.items()}
        fields = dict(method) | {key: getattr(self, key) for key in Sizes.model_fields} | chosen
        custom = {
            part: name for part, name in custom.items() if chosen.get(part) not in _BUILT_IN[part]
        }
        fields |= dict.fromkeys(custom, "custom")
        if fields["topology"] == "none":
            fields |= {"channel": None} | ({} if self.trail else {"offset_wavelength": None})
        fields["cluster_credit"] = self.cluster_credit and (spaces.radios or spaces.head_costs)
        if self.lossless and (fields["topology"], fields["aggregator"]) == ("hierarchy", "sum"):
            fields["topology"] = "sums"
        elif fields["topology"] == "layers":  # The hierarchy, whatever `lossless` is.
            fields["topology"] = "hierarchy"
        if self.objective == "ppo":
            fields |= {"value_head": "team_critic" if self.mixer else "critic", "dueling": False}
        elif self.mixer == "qmix":
            fields["value_head"] = "qmix"
        if fields.get("value_head") in ("qmix", "team_critic"):
            fields["state_size"] = state_size
        return Architecture(**fields, spaces=spaces, custom=custom)

    def _read(self, curve: _Points, steps: int) -> float:
        shares, values = zip(*curve, strict=True)
        return float(np.interp(steps / self.schedule_steps, shares, values))
