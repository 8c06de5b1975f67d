# Not run: ResNet-18 on CIFAR-10 and CIFAR-100, after FedQUIT's code. Needs --device cuda and --cache-limit 40.
# --dry-run estimates its hours: about 46, if the GPU sustains 5 TFLOP/s.
# Its decay of 0.001 in the optimiser and 0.001‖W‖² in the loss make one of 0.003, which here acts on every weight.
# It also rotates its images and crops by 2 pixels, not 4. The backdoor, the canaries and the held-out splits are ours.
- model: resnet18-cifar
  regime: full
  network.norm: group
  clients: 10
  beta: 0.3
  data: {public: 0.02, validation: 0.04}
  pretraining.epochs: 0
  attack.fraction: 0.5
  canaries.share: 1
  training:
    {rounds: 200, local_epochs: 1, batch_size: 32, lr: 0.1, lr_decay: 0.998, l2: 0.003, server_momentum: 0, augment: true}
  audit.revive: true
  budget: 0.1
  controls: [reset, retrain-stopped, retrain-fast]
  # Every update of every round would take 90 GB, so the methods that store them are left out, and federaser keeps norms.
  methods:
    continue-to-train:
    ewsga:
    federaser: {history: norms}
    fedosd:
    fedquit:
    flipping:
    kd:
    not:
    pga:
    safa:
    sata:
    sga:
  grid:
    dataset: [cifar10, cifar100]
    seed: [0, 1, 2]
