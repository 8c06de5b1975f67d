# Not run: F2L2 on CLIP with ImageNet and DomainNet, and on BLIP-2's encoder with Flowers. Needs a GPU and the data.
# The model families, datasets and class counts are the paper's. CLIP's size, the class draw and the recipe are ours.
- &imagenet
  dataset: imagenet
  data.classes: 20
  model: clip-vit-b16
  regime: probe
  data.public: 0.1
  grid: &seeds {seed: [0, 1, 2, 3, 4]}
- {<<: *imagenet, dataset: domainnet, data.classes: 10, partition: natural}
- {dataset: flowers, model: blip2-vit-g, regime: probe, data.public: 0.1, grid: *seeds}
