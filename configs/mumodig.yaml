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
    surrogate: resnet18.tv_in1k
    victims:
      - resnet18.tv_in1k
      - resnet101.tv2_in1k
      - resnext50_32x4d.tv2_in1k
      - densenet121.tv_in1k
      - vit_base_patch16_224.augreg2_in21k_ft_in1k
      - pit_b_224.in1k
      - visformer_small.in1k
      - swin_tiny_patch4_window7_224.ms_in1k
