# A working miniature of Dual-Flow: the same algorithm on a 32 px diffusion model, for a CPU.
model:
  class_path: lightning_modules.DualFlowModule
  init_args:
    backbone: google/ddpm-cifar10-32
    text_encoder: ViT-B-32-quickgelu/openai
    tau: 0.25
    steps: 2 # N
    rank: 16
    learning_rate: 1.0e-3
    weight_decay: 2.0
    epsilon: 16
    targets: [426, 62] # barometer, rock python
    surrogate: resnet18.tv_in1k
    victims:
      - resnet18.tv_in1k
      - resnet50.a1_in1k
      - densenet121.tv_in1k
data:
  total_batch_size: 4
trainer:
  max_steps: 500 # Optimiser updates, N to a batch.
  val_check_interval: 125 # Batches.
  check_val_every_n_epoch: null
checkpoint_every: 100
