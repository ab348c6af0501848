notebook: qwen_processor
parameters:
  baseline: 4.51.3
  version: 4.57.3
  ranks: 4
  bisect: true
