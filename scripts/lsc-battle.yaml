env: battle_v4
env_config:
  opponent: [strong, chaser, standard]
  side: either
  map_size: 40
  max_cycles: 200
seed: 100
steps: 160000
offset_wavelength: 12
gamma: 0.95
lr: 1e-3
muon: true
clip_rewards: 0.5
tau: 0.02
double_q: false
train_batch_size: 16
epsilon_curve: [[0, 1], [0.05, 0.15], [0.4, 0.05]]
lr_curve: [[0.25, 1], [1, 0.03]]
lossless: false
dueling: false
normalize_rewards: false
mixer: null
cluster_radius: 6
replay_ratio: 1
