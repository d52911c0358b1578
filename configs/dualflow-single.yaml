# Algorithm 3: masked fine-tuning of a multi-target flow on one class.
#   fit --config dualflow-single.yaml --model.weights RUN/adapter.safetensors --model.targets '[426]'
extends: dualflow.yaml
model:
  class_path: lightning_modules.DualFlowModule
  init_args:
    targets: [150]
    mask_share: 0.2 # Not in the paper; CGNC's, whose mechanism it borrows.
    learning_rate: 1.0e-5
data:
  total_batch_size: 4
trainer:
  max_steps: 10000
