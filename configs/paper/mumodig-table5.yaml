extends: mumodig-common.yaml
title: "MuMoDIG, Table 5: six inputs, shared between N_T, N_B and N_I"
attacks: [T1 B1 I6, T1 B2 I3, T1 B3 I2, T1 B6 I1, T2 B1 I3, T2 B3 I1, T3 B1 I2, T3 B2 I1, T6 B1 I1]
methods:
  T1 B1 I6: {set: {model.attack: {name: mumodig, transformations: 1, baselines: 1, points: 6}}}
  T1 B2 I3: {set: {model.attack: {name: mumodig, transformations: 1, baselines: 2, points: 3}}}
  T1 B3 I2: {set: {model.attack: {name: mumodig, transformations: 1, baselines: 3, points: 2}}}
  T1 B6 I1: {set: {model.attack: {name: mumodig, transformations: 1, baselines: 6, points: 1}}}
  T2 B1 I3: {set: {model.attack: {name: mumodig, transformations: 2, baselines: 1, points: 3}}}
  T2 B3 I1: {set: {model.attack: {name: mumodig, transformations: 2, baselines: 3, points: 1}}}
  T3 B1 I2: {set: {model.attack: {name: mumodig, transformations: 3, baselines: 1, points: 2}}}
  T3 B2 I1: {set: {model.attack: {name: mumodig, transformations: 3, baselines: 2, points: 1}}}
  T6 B1 I1: {set: {model.attack: {name: mumodig, transformations: 6, baselines: 1, points: 1}}}
victims: &columns [CNNs, ViTs]
paper_columns: *columns
mean: false
paper:
  RN-18:
    T1 B1 I6: [84.7, 53.3]
    T1 B2 I3: [85.8, 56.5]
    T1 B3 I2: [87.3, 57.0]
    T1 B6 I1: [86.6, 57.2]
    T2 B1 I3: [88.1, 57.8]
    T2 B3 I1: [88.4, 58.8]
    T3 B1 I2: [89.0, 59.9]
    T3 B2 I1: [89.4, 61.1]
    T6 B1 I1: [90.0, 62.3]
