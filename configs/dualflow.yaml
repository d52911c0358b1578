# Dual-Flow's multi-target recipe against ResNet-152 (section 4.1), and Table 1's victims.
model:
  class_path: lightning_modules.DualFlowModule
  init_args:
    backbone: stable-diffusion-v1-5/stable-diffusion-v1-5
    resolution: 352 # Not in the paper; see docs/dual-flow.md.
    tau: 0.25
    steps: 6 # N
    rank: 16
    learning_rate: 2.5e-5
    epsilon: 16
    # sea lion, barometer, swing, pickelhaube, fig, combination lock, hand-held computer, rock python
    targets: [150, 426, 843, 715, 952, 507, 590, 62]
    surrogate: Res-152
    victims: [Inc-v3, Inc-v4, Inc-Res-v2, Res-152, DN-121, GoogleNet, VGG-16]
data:
  root: data/imagenet
  total_batch_size: 8 # However many GPUs share it.
trainer:
  max_steps: 50000 # Optimiser updates, N to a batch: 8,334 batches.
  precision: bf16-mixed
  devices: auto # DDP over all the GPUs present.
  val_check_interval: 500 # Batches.
  check_val_every_n_epoch: null
checkpoint_every: 600 # Optimiser updates.
