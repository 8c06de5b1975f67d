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
  federaser: FedEraser
  fedosd: FedOSD
  fedquit: FedQUIT
  fedrecover: FedRecover
  fedrecovery: FedRecovery
  flipping: Label flipping
  fused: FUSED
  kd: Distillation
  mode: MoDe
  noisy-finetune: Noisy fine-tuning
  not: NoT
  pga: PGA
  pruning: Channel pruning
  puf: PUF
  rapid: Rapid retraining
  safa: SAFA
  sata: SATA
  sga: SGA
  shards: Sharding
  shrink-perturb: Shrink and perturb
  sifu: SIFU
  subtract: Subtraction
others:
  # Datasets
  adult: Adult
  banking77: Banking77
  cars196: Stanford Cars
  cifar10: CIFAR-10
  cifar100: CIFAR-100
  domainnet: DomainNet
  fashion-mini: Fashion-MNIST subset
  fashion-mnist: Fashion-MNIST
  flowers: Flowers-102
  heart-disease: Heart Disease
  imagenet: ImageNet
  mnist: MNIST
  qmnist: QMNIST
  resisc45: RESISC45
  trec: TREC
  # Models
  cnn: CNN
  mlp: MLP
  minilm: MiniLM
  resnet18: ResNet-18
  # Training algorithms and attacks
  fedavg: FedAvg
  fedprox: FedProx
  scaffold: SCAFFOLD
  backdoor: a backdoor
  dba: DBA
  label-flip: label flipping
  neurotoxin: Neurotoxin
  replacement: model replacement
  # Columns
  test_acc: Test acc. %
  forget_acc: Forgotten acc. %
  retained_acc_mean: Retained clients' acc. %
  mia_auc: MIA AUC
