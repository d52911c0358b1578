extends: mumodig-common.yaml
title: "MuMoDIG, Table 4: more inputs of one kind"
attacks: [N_I, N_B, N_T]
sweep: [1, 6, 12, 18, 25, 50]
methods:
  N_I:
    set: &ones {model.attack: {name: mumodig, transformations: 1}}
    parameter: model.attack.points
    label: N_I = {}
  N_B: {set: *ones, parameter: model.attack.baselines, label: "N_B = {}"}
  N_T: {set: *ones, parameter: model.attack.transformations, label: "N_T = {}"}
victims: &columns [All]
paper_columns: *columns
mean: false
paper:
  RN-18:
    N_I = 1: [59.2]
    N_I = 6: [66.8]
    N_I = 12: [67.0]
    N_I = 18: [67.1]
    N_I = 25: [66.9]
    N_I = 50: [67.9]
    N_B = 1: [59.2]
    N_B = 6: [69.8]
    N_B = 12: [71.7]
    N_B = 18: [72.6]
    N_B = 25: [73.1]
    N_B = 50: [75.0]
    N_T = 1: [59.2]
    N_T = 6: [74.2]
    N_T = 12: [77.2]
    N_T = 18: [79.0]
    N_T = 25: [80.8]
    N_T = 50: [82.8]
