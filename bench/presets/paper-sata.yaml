# SATA's experiment, scaled down to ResNet-18 on a part of resisc12, in ntk and in plain fine-tuning.
- dataset: resisc12
  model: resnet18
  data: {image_size: 64, train_limit: 1200, test_limit: 360}
  network: {trained: last-blocks, blocks: 2, frozen_head: true}
  attack.fraction: 0
  training: {optimizer: adamw, lr: 1.0e-4, rounds: 6, local_steps: 3, batch_size: 32}
  after.rounds: 3
  audit.enabled: false
  methods: [sata, safa, federaser, continue-to-train]
  grid:
    regime: [ntk, full]
    beta: [0.5, 0.1, 0.05]
    seed: [0, 1, 2]
