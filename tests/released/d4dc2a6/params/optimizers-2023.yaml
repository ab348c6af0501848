# These releases bracket pytorch/benchmark#1678. torch 2.0.1 compiles only on Python 3.10 and earlier.
notebook: optimizers
parameters:
  baseline: 2.0.1
  version: 2.1.0
  python: "3.10"
  pt2: all
  budget: 7200
matrix:
  models: [resnet18, squeezenet1_1, dcgan, pytorch_unet]
