# No backdoor, and a federation that overfits, so that membership inference has power.
- dataset: fashion-mini
  model: mlp
  regime: full
  clients: 2
  data.train_limit: 600
  attack.fraction: 0
  training: {rounds: 100, lr: 0.05}
  audit.relearn: 25
  grid:
    seed: [0, 1, 2, 3, 4]
