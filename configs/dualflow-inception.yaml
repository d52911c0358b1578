# The multi-target recipe against Inception-v3, on 299 px images.
extends: dualflow.yaml
model:
  class_path: lightning_modules.DualFlowModule
  init_args:
    surrogate: Inc-v3
