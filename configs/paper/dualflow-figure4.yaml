extends: dualflow-common.yaml
title: "Dual-Flow, Figure 4: the number of sampling steps"
surrogates: [Res-152]
attacks: [Dual-Flow, cs + DDIM, cs + DDPM, rs + DDIM, rs + DDPM]
parameter: model.steps
sweep: [1, 2, 4, 6, 8]
retrain: false
victims: &columns [Black-box]
paper_columns: *columns
mean: false
notes: ["The paper only plots these results, so the values swept are our choice."]
paper:
  Res-152:
    "Dual-Flow, steps = 6": [70.76]
    "cs + DDIM, steps = 6": [40.12]
    "cs + DDPM, steps = 6": [46.04]
    "rs + DDIM, steps = 6": [33.00]
    "rs + DDPM, steps = 6": [14.86]
