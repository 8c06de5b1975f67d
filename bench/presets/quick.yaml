# Seven methods and the controls on the bundled images, IID and β = 0.5, one seed.
- dataset: fashion-mini
  model: mlp
  regime: linearized
  methods: [f2l2, sata, federaser, ewsga, sga, flipping, continue-to-train]  # also the default of any sweep
  grid:
    beta: [iid, 0.5]
