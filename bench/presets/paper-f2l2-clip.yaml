# F2L2's linear probe on CLIP ViT-B/16 with a backdoor, sized for two cores.
# The recipe was chosen from the controls alone, on the validation split of the seeds 1000 and 1001.
- &f2l2
  dataset: cifar10
  model: clip-vit-b16
  regime: probe
  clients: 5
  data: {image_size: 112, train_limit: 1500, test_limit: 300, validation: 0.1}
  attack.fraction: 0.5
  budget: 0.1
  methods: [f2l2, sata, federaser, ewsga, sga, flipping, continue-to-train, exact-newton]
  tuned_at: {beta: 0.5}
  grid:
    data.public: [0.1]
    beta: [iid, 0.5, 0.1]
    seed: &seeds [0, 1, 2]

# The size of the public split, from which f2l2 takes its Hessian.
- <<: *f2l2
  beta: 0.5
  methods: [f2l2, exact-newton]
  grid:
    data.public: [0.02, 0.3]
    seed: *seeds
