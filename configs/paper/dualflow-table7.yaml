extends: dualflow-common.yaml
title: "Dual-Flow, Table 7: the perturbation alone (P) and the unclipped sample (A)"
attacks: [CGNC-P, Dual-Flow-P, Dual-Flow-A]
methods:
  CGNC-P: {config: cgnc.yaml, input: perturbation}
  Dual-Flow-P: {config: dualflow.yaml, input: perturbation}
  Dual-Flow-A: {config: dualflow.yaml, input: unclipped}
mean: false
notes: ["These inputs are outside the budget."]
paper:
  Inc-v3:
    CGNC-P: [56.80, 19.15, 22.06, 10.56, 13.14, 14.56, 3.41]
    Dual-Flow-P: [86.55, 81.2, 74.55, 74.55, 70.66, 76.15, 55.10]
    Dual-Flow-A: [99.12, 95.31, 92.79, 97.39, 96.80, 95.62, 87.95]
  Res-152:
    CGNC-P: [23.61, 25.72, 39.07, 58.29, 39.09, 37.47, 17.21]
    Dual-Flow-P: [68.44, 81.48, 78.26, 86.29, 80.44, 74.59, 55.35]
    Dual-Flow-A: [94.38, 96.60, 94.62, 99.19, 97.92, 93.54, 90.85]
