# The same patterns for a GPU, with Dual-Flow's eight targets, surrogate and victims.
extends: one-pass-cpu.yaml
model:
  class_path: lightning_modules.GeneratorModule
  init_args:
    targets: [150, 426, 843, 715, 952, 507, 590, 62]
    surrogate: Res-152
    victims: [Inc-v3, Inc-v4, Inc-Res-v2, Res-152, DN-121, GoogleNet, VGG-16]
data:
  root: data/imagenet
  total_batch_size: 64
trainer:
  max_steps: 4000
  val_check_interval: 1000
checkpoint_every: 500
