# Plain FedAvg from a random start on Fashion-MNIST, as most papers train.
- dataset: fashion-mnist
  model: mlp
  regime: full
  clients: 10
  beta: 0.5
  data.public: 0
  data.validation: 0.05
  attack.fraction: 0.8
  canaries.share: 0
  audit: {revive: false, mark: 0}
  training: {rounds: 100, local_epochs: 1, batch_size: 64, lr: 0.05, server_momentum: 0}
  budget: 0.1
  methods:
    continue-to-train:
    sata:
    ewsga:
    pga:
    fedosd: {unlearning_lr: 0.0004, recovery_lr: 1.0e-6}
  grid:
    seed: [0, 1, 2]
