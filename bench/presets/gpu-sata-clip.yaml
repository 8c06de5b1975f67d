# Not run: SATA on CLIP ViT-B/16 with RESISC45 and Cars-196. Needs a GPU, the data and --cache-limit 40.
# The model, zero-shot head, AdamW, β and rounds are the paper's. The clients, epochs and step size are our guesses.
- &resisc
  dataset: resisc45
  model: clip-vit-b16
  clients: 5
  data.public: 0.1
  budget: 0.5
  network.prompt: "a satellite photo of {}."
  attack.fraction: 0
  training.optimizer: adamw
  training.lr: 1.0e-5
  training.local_epochs: 1
  training.batch_size: 32
  training.rounds: 3
  after.rounds: 3
  methods: {sata: null, safa: null, federaser: {interval: 1}}
  grid:
    regime: [ntk, full]
    beta: [0.5, 0.1, 0.05]
- {<<: *resisc, dataset: cars196, network.prompt: "a photo of a {}.", training.rounds: 10, after.rounds: 5}
