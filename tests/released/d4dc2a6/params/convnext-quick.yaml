# The smallest ConvNeXtV2, for a first look.
notebook: convnext
parameters:
  baseline: 4.50.3
  model: facebook/convnextv2-atto-1k-224
  budget: 60
matrix:
  version: [4.51.3, 4.52.1]
