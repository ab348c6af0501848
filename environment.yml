# From the project's folder: conda env create -f environment.yml
name: perf-repro-kit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch
  - torchvision
  - transformers
  - datasets
  - jupyterlab
  - papermill
  - nbconvert
  - matplotlib-base
  - nvidia-ml-py
  - ipywidgets
  - pip
  - pip:
      - --editable .
