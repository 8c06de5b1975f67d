# Eight methods and the controls on the bundled images, IID and β = 0.5, one seed.
- dataset: fashion-mini
  model: mlp
  regime: linearized
  grid:
    beta: [iid, 0.5]
