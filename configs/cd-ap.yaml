# CD-AP, targeted: one generator for one target.
extends: cgnc.yaml
model:
  class_path: lightning_modules.GeneratorModule
  init_args:
    method: cd-ap
    targets: [150]
data:
  total_batch_size: 15
