notebook: qwen_processor
parameters:
  baseline: 4.51.3
  ranks: 4
matrix:
  version: [4.53.3, 4.57.3, latest]
