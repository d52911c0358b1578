# CGNC cut down until it learns on a CPU in minutes: narrow, at half the resolution, with a large
# budget and two targets that are textures.
extends: cgnc.yaml
model:
  class_path: lightning_modules.GeneratorModule
  init_args:
    surrogate: &small
      name: ResNet-18 at 112 px
      class_path: timm.create_model
      init_args: {model_name: resnet18.tv_in1k, pretrained: true}
      size: 112
    victims: [*small]
    targets: [109, 611] # brain coral, jigsaw puzzle
    epsilon: 48
    width: 16
    learning_rate: 1.0e-3
data:
  batch_size: 8
trainer:
  max_epochs: 2
