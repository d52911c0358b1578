# A learned pattern for each target, which needs no classifier when it runs. Sized for a CPU.
model:
  class_path: lightning_modules.GeneratorModule
  init_args:
    method: pattern
    learning_rate: 0.3 # In units of ε. It falls to zero over the run.
    epsilon: 16
    targets: [426, 62] # barometer, rock python
    surrogate: resnet18.tv_in1k
    loss: logit
    rules: [{class_path: Shortcuts}, soften]
    view:
      class_path: Chain
      init_args:
        views:
          - {class_path: Warp, init_args: {zoom: [0.85, 1.4], degrees: 10}}
          - {class_path: Colour, init_args: {contrast: [0.6, 1.2]}}
    victims: [resnet18.tv_in1k, resnet50.a1_in1k, DN-121, Inc-v3, Swin-T]
data:
  total_batch_size: 8
trainer:
  max_steps: 800
  val_check_interval: 400 # Batches.
  check_val_every_n_epoch: null
checkpoint_every: 100
