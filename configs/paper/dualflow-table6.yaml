extends: dualflow-common.yaml
title: "Dual-Flow, Table 6: the L2 variant"
surrogates: [Res-152]
attacks: [Dual-Flow, Dual-Flow-L2]
methods:
  Dual-Flow-L2: {config: dualflow.yaml, set: {model.constraint: l2}}
paper:
  Res-152:
    Dual-Flow: [69.58, 71.92, 56.10, 92.39, 85.73, 73.65, 67.59]
    Dual-Flow-L2: [54.90, 56.26, 42.94, 86.80, 78.41, 57.71, 46.36]
