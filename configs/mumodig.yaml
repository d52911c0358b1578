# MuMoDIG's Table 2, first block: a ResNet-18 surrogate and the paper's eight victims.
model:
  class_path: lightning_modules.MuMoDIGAttackModule
  init_args:
    attack:
      name: mumodig
      steps: 10 # K, each of epsilon / steps levels
      decay: 1.0 # μ
      transformations: 6 # N_T
      baselines: 1 # N_B
      points: 1 # N_I
      position: 0.65 # λ
      regions: 2 # N_R
    epsilon: 16
    surrogate: RN-18
    victims: [RN-18, RN-101, RNX-50, DN-121, ViT-B, PiT-B, Vis-S, Swin-T]
