extends: dualflow-common.yaml
title: "Dual-Flow, Table 2: one target at a time"
attacks: [GAP, CD-AP, TTP, CGNC†, Dual-Flow, Dual-Flow†]
methods:
  GAP: {config: gap.yaml, per_target: true}
  CD-AP: {config: cd-ap.yaml, per_target: true}
  TTP: {config: ttp.yaml, per_target: true}
  CGNC†: {config: cgnc-single.yaml, per_target: true, start: CGNC}
  Dual-Flow†: {config: dualflow-single.yaml, per_target: true, start: Dual-Flow}
notes: ["DGTA-PI is left out: it has no description that can be implemented."]
paper:
  Inc-v3:
    GAP: [86.90, 45.06, 34.48, 34.48, 41.74, 26.89, 34.34]
    CD-AP: [94.20, 57.60, 60.10, 37.10, 41.60, 32.30, 41.70]
    TTP: [91.37, 46.04, 39.37, 16.40, 33.47, 25.80, 25.73]
    CGNC†: [98.84, 74.76, 64.48, 62.00, 78.94, 69.06, 70.74]
    Dual-Flow: [90.08, 77.19, 66.76, 77.06, 82.64, 73.01, 67.09]
    Dual-Flow†: [91.41, 78.85, 70.59, 79.12, 83.36, 77.52, 71.29]
  Res-152:
    GAP: [30.99, 31.43, 20.48, 84.86, 58.35, 29.89, 39.70]
    CD-AP: [33.30, 43.70, 42.70, 96.60, 53.80, 36.60, 34.10]
    TTP: [62.03, 49.20, 38.70, 95.12, 82.96, 65.09, 62.82]
    CGNC†: [68.86, 69.45, 45.71, 98.61, 91.14, 69.83, 68.05]
    Dual-Flow: [69.58, 71.92, 56.10, 92.39, 85.73, 73.65, 67.59]
    Dual-Flow†: [72.25, 74.35, 58.44, 93.65, 87.61, 75.45, 71.11]
