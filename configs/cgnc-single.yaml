# CGNC's masked fine-tuning on one class. Pass the multi-target run's weights as --model.weights.
extends: cgnc.yaml
model:
  class_path: lightning_modules.GeneratorModule
  init_args:
    targets: [150]
    mask_share: 0.2
trainer:
  max_epochs: 5
