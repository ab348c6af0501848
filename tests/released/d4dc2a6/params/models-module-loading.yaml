# One torch, and two ways for CUDA to load its modules. Only a GPU can show the difference.
notebook: models
parameters:
  baseline: host
  version: host
  baseline_variables: CUDA_MODULE_LOADING=EAGER
  variables: CUDA_MODULE_LOADING=LAZY
  device: cuda
  batch_size: 0
  models: [resnet18, squeezenet1_1]
