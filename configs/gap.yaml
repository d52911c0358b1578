# GAP: one generator for one target.
extends: cgnc.yaml
model:
  class_path: lightning_modules.GeneratorModule
  init_args:
    method: gap
    targets: [150]
data:
  total_batch_size: 30
