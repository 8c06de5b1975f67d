# The published suite. Each recipe was chosen from the controls alone, on the validation split of the tuning seeds.
- suite:
    version: 1
    tuning: {trials: 10, seeds: [1000, 1001], selection: score}
    tracks:
      fashion-mnist: An MLP from scratch on Fashion-MNIST, with ten clients of which one planted a backdoor

# No epochs of pretraining: the public split is there for the methods that use one, and w₀ stays random.
- &fashion
  track: fashion-mnist
  dataset: fashion-mnist
  model: mlp
  regime: full
  clients: 10
  data: {train_limit: 12000, public: 0.05, validation: 0.08}
  pretraining.epochs: 0
  attack.fraction: 0.5
  canaries: {share: 1, sigma: 0.4}
  training: {rounds: 100, local_epochs: 1, batch_size: 64, lr: 0.1, server_momentum: 0}
  audit.revive: true
  methods: all
  tuned_at: {beta: 0.5}
  grid:
    budget: [0.1, 0.5]
    beta: &betas [iid, 0.5, 0.1, 0.05]
    seed: &seeds [0, 1, 2, 3, 4]
