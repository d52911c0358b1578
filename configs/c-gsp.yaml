# C-GSP: one generator for several targets, which it reads as one-hot vectors.
extends: cgnc.yaml
model:
  class_path: lightning_modules.GeneratorModule
  init_args:
    method: c-gsp
data:
  total_batch_size: 64
