extends: mumodig-common.yaml
title: "MuMoDIG, Table 1: from MIG to MuMoDIG"
attacks: [MIG, MuIG, MuMoIG (N_B=1), MuMoIG (N_B=6), MuMoDIG_all, MuMoDIG]
methods:
  MuMoIG (N_B=1): {set: {model.attack: {name: mumoig, baselines: 1}}}
  MuMoIG (N_B=6): {set: {model.attack: mumoig}}
victims: &columns
  [RN-18, RN-101, RNX-50, DN-121, ViT-B, PiT-B, Vis-S, Swin-T, AT, HGD, NRP, Bit, JPEG]
paper_columns: *columns
notes:
  - The paper's mean is recomputed over the undefended black-box columns.
paper:
  RN-18:
    MIG: [100.0, 55.8, 62.3, 87.5, 20.6, 33.6, 45.8, 49.8, 45.8, 46.3, 42.5, 60.2, 59.0]
    MuIG: [18.6, 6.6, 9.3, 14.1, 3.5, 5.7, 6.8, 9.1, 40.7, 5.8, 23.9, 13.3, 23.8]
    MuMoIG (N_B=1): [100.0, 59.2, 64.3, 91.4, 23.1, 35.3, 49.3, 51.7, 45.4, 50.0, 42.7, 60.8, 62.6]
    MuMoIG (N_B=6): [100.0, 64.4, 70.5, 94.3, 25.9, 36.2, 53.4, 55.4, 46.6, 54.4, 45.0, 64.5, 66.1]
    MuMoDIG_all: [99.8, 70.6, 74.0, 94.6, 33.6, 45.5, 61.6, 61.0, 47.6, 64.4, 47.8, 68.4, 69.9]
    MuMoDIG: [100.0, 85.3, 86.9, 97.8, 43.5, 57.0, 73.6, 75.1, 51.9, 89.7, 60.7, 85.2, 80.8]
