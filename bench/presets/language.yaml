# A language model learns facts about 20 fictitious authors through LoRA adapters, and one client's two are forgotten.
# sata is left out, since its task vectors take as long again as the federation's training.
- dataset: tofu
  model: hf:EleutherAI/pythia-14m
  controls: [reset, retrain-stopped, retrain-fast]
  methods: [grad-diff, npo, simnpo, rmu, undial, continue-to-train, sga, federaser, subtract, not, puf]
