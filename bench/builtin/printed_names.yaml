# How a paper's tables print the built-in names. A method's own provenance, and then --rename, come before this.
methods:
  original: Original
  retrain: Retraining
  reset: Initial weights
  retrain-reseeded: Retraining, reseeded
  retrain-stopped: Retraining, stopped
  retrain-fast: Fast retraining
  retrain-public: Fast retraining, public data
  conda: ConDa
  continue-to-train: Continued training
  crab: Crab
  ewsga: EWSGA
  exact-newton: Exact Newton step
  f2l2: F2L2
  fast-fedul: Fast-FedUL
  fedau: FedAU
  federaser: FedEraser
  fedosd: FedOSD
  fedquit: FedQUIT
  fedrecover: FedRecover
  fedrecovery: FedRecovery
  flipping: Label flipping
  fused: FUSED
  grad-diff: GradDiff
  kd: Distillation
  mode: MoDe
  noisy-finetune: Noisy fine-tuning
  not: NoT
  npo: NPO
  pga: PGA
  pruning: Channel pruning
  puf: PUF
  rapid: Rapid retraining
  rmu: RMU
  safa: SAFA
  sata: SATA
  sga: SGA
  shards: Sharding
  shrink-perturb: Shrink and perturb
  sifu: SIFU
  simnpo: SimNPO
  subtract: Subtraction
  undial: UNDIAL
others:
  # Datasets
  adult: Adult
  banking77: Banking77
  cars196: Stanford Cars
  cifar10: CIFAR-10
  cifar10-jpeg: CIFAR-10 as JPEG
  cifar100: CIFAR-100
  domainnet: DomainNet
  fashion-mini: Fashion-MNIST subset
  fashion-mnist: Fashion-MNIST
  flowers: Flowers-102
  heart-disease: Heart Disease
  imagenet: ImageNet
  mnist: MNIST
  qmnist: QMNIST
  resisc12: RESISC45 subset
  resisc45: RESISC45
  tofu: TOFU
  trec: TREC
  # Models
  clip-vit-b16: CLIP ViT-B/16
  clip-vit-b32: CLIP ViT-B/32
  cnn: CNN
  cnn-bn: CNN with BatchNorm
  lenet5: LeNet-5
  mlp: MLP
  minilm: MiniLM
  resnet18: ResNet-18
  # Training algorithms, aggregators and attacks
  fedavg: FedAvg
  feddc: FedDC
  fedprox: FedProx
  scaffold: SCAFFOLD
  dp: a clipped and noised mean
  krum: Krum
  median: the median
  trimmed-mean: a trimmed mean
  backdoor: a backdoor
  dba: DBA
  label-flip: label flipping
  neurotoxin: Neurotoxin
  replacement: model replacement
  # Columns
  test_acc: Test acc. %
  test_acc in next-token: Retained token acc. %
  forget_acc in next-token: Forgotten token acc. %
  forget_acc: Forgotten acc. %
  retained_acc_mean: Retained clients' acc. %
  mia_auc: MIA AUC
