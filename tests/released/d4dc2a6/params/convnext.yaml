# The reporter's model, before, during and after the reported releases.
notebook: convnext
parameters:
  baseline: 4.50.3
  model: facebook/convnextv2-large-1k-224
matrix:
  version: [4.49.0, 4.51.0, 4.51.3, 4.52.1, 4.57.3, latest]
