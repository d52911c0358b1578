extends: mumodig-common.yaml
title: "MuMoDIG, Figure 8: the position factor and the number of regions"
attacks: [λ, N_R]
methods:
  λ: {parameter: model.attack.position, sweep: [0.05, 0.25, 0.45, 0.65, 0.85, 1], label: "λ = {}"}
  N_R: {parameter: model.attack.regions, sweep: [1, 2, 3, 4, 6, 8], label: "N_R = {}"}
victims: [CNNs, ViTs]
mean: false
notes: ["The paper only plots these results, so the values swept are our choice."]
