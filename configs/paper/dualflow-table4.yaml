extends: dualflow-common.yaml
title: "Dual-Flow, Table 4: Cascading ODE, Cascading SDE (cs) and Random SDE (rs)"
surrogates: [Res-152]
attacks: [Dual-Flow, cs + DDIM, cs + DDPM, rs + DDIM, rs + DDPM]
victims: &columns [Res-152, Black-box]
paper_columns: *columns
mean: false
paper:
  Res-152:
    Dual-Flow: [92.39, 70.76]
    cs + DDIM: [68.56, 40.12]
    cs + DDPM: [74.58, 46.04]
    rs + DDIM: [55.39, 33.00]
    rs + DDPM: [29.19, 14.86]
