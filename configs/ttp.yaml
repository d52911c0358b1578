# TTP: one generator for one target, trained with real images of that class.
extends: cgnc.yaml
model:
  class_path: lightning_modules.GeneratorModule
  init_args:
    method: ttp
    training_epsilon: 10 # As the authors train; it is scored at 16.
    targets: [150]
trainer:
  max_epochs: 20
