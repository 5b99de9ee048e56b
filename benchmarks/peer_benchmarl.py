"""BenchMARL's IQL on the same game, network and batch as stock RLlib DQN."""

import time
from contextlib import suppress
from tempfile import TemporaryDirectory

import torch
from benchmarl.algorithms import IqlConfig
from benchmarl.environments.magent.common import MAgentClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.experiment.callback import Callback
from benchmarl.models import CnnConfig
from magent2.environments import battle_v4
from peer_rllib import AGENTS, BATCH, RATIO
from torchrl.data import Composite
from torchrl.envs import PettingZooWrapper


class Battle(MAgentClass):
    def get_env_fun(self, num_envs, continuous_actions, seed, device):
        def make():
            env = battle_v4.parallel_env(map_size=40)
            everyone = {"all": env.possible_agents}
            return PettingZooWrapper(env, group_map=everyone, use_mask=True, done_on_any=False)

        return make

    def state_spec(self, env):
        return None

    def observation_spec(self, env):
        group = env.observation_spec["all"]
        return Composite(all=Composite(observation=group["observation"], shape=group.shape))

    def action_mask_spec(self, env):
        return None

    def info_spec(self, env):
        return None


class Clock(Callback):
    def __init__(self, seconds):
        super().__init__()
        self.seconds, self.marks = seconds, []

    def on_train_end(self, training_td, group):
        self.marks.append(time.perf_counter())
        if self.marks[-1] - self.marks[0] > self.seconds:
            raise TimeoutError


def measure(seconds):
    """Transitions trained per second and per transition sampled; the dead are counted too."""
    steps, clock, config = 32, Clock(seconds), ExperimentConfig.get_from_yaml()
    config.off_policy_collected_frames_per_batch, config.off_policy_n_envs_per_worker = steps, 1
    config.off_policy_train_batch_size = BATCH // AGENTS
    config.off_policy_n_optimizer_steps = RATIO * steps * AGENTS // BATCH
    config.off_policy_memory_size = 2000
    config.evaluation, config.loggers, config.create_json = False, [], False
    model = CnnConfig.get_from_yaml()
    model.cnn_num_cells, model.mlp_num_cells = [32, 32], [256]
    model.cnn_activation_class = model.mlp_activation_class = torch.nn.ReLU
    torch.set_num_threads(2)
    with TemporaryDirectory() as config.save_folder, suppress(TimeoutError):
        task = Battle("BATTLE", {"max_cycles": 1000})
        Experiment(task, IqlConfig.get_from_yaml(), model, 0, config, callbacks=[clock]).run()
    marks = clock.marks
    return (len(marks) - 1) * steps * AGENTS * RATIO / (marks[-1] - marks[0]), RATIO
