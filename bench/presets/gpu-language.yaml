# For a GPU, and not run: SmolLM2-135M on the 40 authors of TOFU that have false answers, with 20 clients.
- dataset: tofu
  model: hf:HuggingFaceTB/SmolLM2-135M
  clients: 20
  data: {train_limit: 800, test_limit: 400}
  training: {rounds: 40, lr: 0.0003}
  methods: [grad-diff, npo, simnpo, rmu, undial, continue-to-train, sga, sata, federaser, subtract, not, puf]
  grid: {seed: [0, 1, 2]}
