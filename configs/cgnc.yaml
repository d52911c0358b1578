# CGNC's multi-target generator against ResNet-152. The other generators' presets extend this one.
model:
  class_path: lightning_modules.GeneratorModule
  init_args:
    method: cgnc
    learning_rate: 2.0e-4
    epsilon: 16
    targets: [150, 426, 843, 715, 952, 507, 590, 62]
    surrogate: Res-152
    victims: [Inc-v3, Inc-v4, Inc-Res-v2, Res-152, DN-121, GoogleNet, VGG-16]
data:
  root: data/imagenet
  total_batch_size: 20
trainer:
  max_epochs: 10
