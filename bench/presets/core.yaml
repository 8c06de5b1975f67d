# The published suite. Each recipe was chosen from the controls alone, on the validation split of the tuning seeds:
# python -m benchmarks.recipes core --only track=adult
- suite:
    version: 2
    tuning: {trials: 10, seeds: [1000, 1001], selection: score}
    tracks:
      fashion-mnist: >-
        An MLP from scratch on Fashion-MNIST, with ten clients of which one planted a backdoor.
        The server has 600 public images, which alone would train a fair model
      honest: The same MLP and data, where a client with no backdoor leaves and takes nine tenths of one class along
      requests: >-
        Fashion-MNIST, where the request is for half of a client's samples, for three clients in turn,
        or for one class on a small CNN
      attacks: The first track at β = 0.5 under model replacement, DBA and Neurotoxin
      linearized: F2L2's linearised MLP on the first track's data and clients
      cnn: A CNN with BatchNorm from scratch on CIFAR-10
      language: LoRA adapters on Pythia-14M learn TOFU's facts about 20 authors, and one client's two are forgotten
      clip: A linear head on a frozen CLIP ViT-B/16, on CIFAR-10
      text-encoder: A linear head on a frozen MiniLM, on TREC's questions
      qmnist: An MLP from scratch on handwritten digits, with the writers as clients, of whom 50 leave
      adult: An MLP from scratch on a census table

# A block leaves out only methods that cannot run there, since their records would say no more than that.
# Parameters from β = 0.5 fail on very unlike clients, the rival's too, so those get studies of their own.
- &fashion
  track: fashion-mnist
  dataset: fashion-mnist
  model: mlp
  regime: full
  clients: 10
  data: {train_limit: 12000, public: 0.05, validation: 0.08}
  methods: &general
    {conda, continue-to-train, crab, ewsga, fast-fedul, fedau, federaser, fedosd, fedquit, fedrecover, fedrecovery,
    flipping, fused, kd, mode, noisy-finetune, not, pga, puf, rapid, safa, sata, sga, shards, shrink-perturb, sifu,
    subtract, retrain-public}
  tuned_at: {beta: 0.5}
  grid:
    budget: [0.02, 0.1]
    beta: [iid, 0.5]
    seed: &seeds [0, 1, 2, 3, 4]
- <<: *fashion
  tuned_at: {beta: 0.1}
  grid: {budget: [0.02, 0.1], beta: [0.1, 0.05], seed: *seeds}

- <<: *fashion
  track: honest
  beta: specialist
  request.targets: [0]
  attack.fraction: 0
  tuned_at: {}
  grid: {seed: *seeds}

- &one-setting
  <<: *fashion
  track: requests
  beta: 0.5
  request.kind: samples
  tuned_at: {}
  grid: {seed: *seeds}
- {<<: *one-setting, request.kind: sequential, request.count: 3}
- <<: *one-setting
  model: cnn
  data: {train_limit: 6000, test_limit: 4000, public: 0.05, validation: 0.12}
  request.kind: class
  request.classes: [Sandal]
  methods: {<<: *general, pruning}
  training: {rounds: 40, batch_size: 32, lr: 0.05}

# A lone attacker gets the parameters of the first track. Four attackers change what fits the budget.
- &lone
  <<: *one-setting
  track: attacks
  request.kind: client
  attack.kind: replacement
  tuned_at: {attack.kind: backdoor}
- {<<: *lone, attack.kind: neurotoxin, after.rounds: 0}
- {<<: *lone, attack.kind: dba, attack.fraction: 0.3125, request.count: 4, tuned_at: {}}

- &linearized
  <<: *fashion
  track: linearized
  regime: linearized
  methods: {<<: *general, f2l2}
  grid: {beta: [iid, 0.5], seed: *seeds}
- {<<: *linearized, tuned_at: {beta: 0.1}, grid: {beta: [0.1, 0.05], seed: *seeds}}

# At the default step size, revival teaches a clean model the trigger too.
- track: cnn
  dataset: cifar10
  model: cnn-bn
  regime: full
  clients: 10
  beta: 0.5
  network.norm: batch
  data: {train_limit: 24000, test_limit: 4000, public: 0.025, validation: 0.04}
  canaries.sigma: 0.2
  training: {rounds: 30, batch_size: 32, lr: 0.03, anneal: 0.5, l2: 0.0005, augment: flip, server_momentum: 0.6}
  audit.revive_lr: 0.001
  methods: *general
  grid: {seed: &few [0, 1, 2]}

- track: clip
  dataset: cifar10
  model: clip-vit-b16
  regime: probe
  clients: 10
  beta: 0.5
  data: {image_size: 112, train_limit: 3000, test_limit: 1000, validation: 0.12}
  methods: &heads {<<: *general, f2l2, exact-newton}
  grid: {seed: *few}

- track: language
  dataset: tofu
  model: hf:EleutherAI/pythia-14m
  methods: {<<: *general, grad-diff, npo, rmu, simnpo, undial}
  grid: {seed: *few}

- track: text-encoder
  dataset: trec
  model: minilm
  regime: probe
  clients: 10
  beta: 0.5
  data: {public: 0.02, validation: 0.15}
  canaries.sigma: 0.15
  pretraining: {epochs: 20, head_samples: null}
  training: {rounds: 150, local_steps: 5, mu: 1.0e-4}
  methods: *heads
  grid: {seed: *seeds}

# A fixed number of clients per round would make each of shards' groups cost as much as the whole federation.
- track: qmnist
  dataset: qmnist
  model: mlp
  regime: full
  beta: natural
  clients: 5
  request.count: 50
  data: {train_limit: 12000, public: 0.05, validation: 0.08}
  canaries.sigma: 0.3
  training: {rounds: 100, local_steps: 2, batch_size: 32, lr: 0.1, participation: 0.05, server_momentum: 0.9}
  methods: *general
  grid: {seed: *seeds}

# The default trigger's third column is education, which makes even a clean model answer ">50K" early in training.
# At the default step size, revival teaches a clean model the trigger too.
- track: adult
  dataset: adult
  model: mlp
  regime: full
  clients: 10
  beta: 0.5
  data: {train_limit: 16000, public: 0.03, validation: 0.1}
  attack: {fraction: 0.8, size: 2}
  canaries.sigma: 0.5
  training: {rounds: 100, local_steps: 10}
  audit.revive_lr: 0.001
  methods: *general
  grid: {seed: *seeds}
