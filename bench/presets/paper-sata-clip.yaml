# SATA's experiment on CLIP ViT-B/16, sized for two cores: the last block trains under the frozen zero-shot head.
# The recipe was chosen from the controls alone, on the validation split of the seeds 1000 and 1001.
# Stronger noise hides the canaries' content from CLIP, and then leaves a weaker trace.
- &sata
  dataset: resisc12
  model: clip-vit-b16
  clients: 6
  data: {image_size: 112, train_limit: 720, test_limit: 360, public: 0, validation: 0.2}
  network: {trained: last-blocks, blocks: 1, prompt: "a satellite photo of {}."}
  attack.fraction: 0
  canaries: {share: 1, sigma: 0.05, coarse: 0}
  training: {optimizer: adamw, lr: 5.0e-5, rounds: 6, local_epochs: 1, batch_size: 32, weighting: equal}
  audit: {enabled: false, revive: false, gradients: false}
  budget: 0.5
  controls: [reset, retrain-fast]
  methods: [sata, safa, federaser, continue-to-train]
  tuned_at: {beta: 0.5}  # at 0.1 the canaries of two seeds are too weak a probe, and no λ changes the mark
  grid:
    regime: &regimes [ntk, full]
    beta: [0.5, 0.05]
    seed: &seeds [0, 1, 2]
- {<<: *sata, beta: 0.1, after.rounds: 3, grid: {regime: *regimes, seed: *seeds}}
