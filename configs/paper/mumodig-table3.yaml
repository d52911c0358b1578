extends: mumodig-common.yaml
title: "MuMoDIG, Table 3: with surrogate rules"
surrogates: [RN-18, PiT-T]
attacks: [SGM, PNAPO, MuMoDIG, MuMoDIG+SGM, MuMoDIG+PNAPO]
methods:
  SGM: {set: {model.attack: sgm}, surrogates: [RN-18]}
  PNAPO: {set: {model.attack: pnapo}, surrogates: [PiT-T]}
  MuMoDIG+SGM: {set: {model.attack: mumodig+sgm}, surrogates: [RN-18]}
  MuMoDIG+PNAPO: {set: {model.attack: mumodig+pnapo}, surrogates: [PiT-T]}
groups:
  CNNs: {victims: [RN-101, RNX-50, DN-121]} # Without RN-18, from PiT-T too, as in the paper.
victims: &columns [CNNs, ViTs]
paper_columns: *columns
mean: false
paper:
  RN-18:
    SGM: [61.0, 36.4]
    MuMoDIG: [90.0, 62.3]
    MuMoDIG+SGM: [91.1, 66.3]
  PiT-T:
    PNAPO: [58.7, 55.5]
    MuMoDIG: [81.4, 79.4]
    MuMoDIG+PNAPO: [83.4, 82.0]
