extends: dualflow-common.yaml
title: "Dual-Flow, Figure 3: input defences"
surrogates: [Inc-v3]
attacks: [CGNC, Dual-Flow]
victims: [Inc-Res-v2, DN-121]
defenses: ["jpeg:70", "jpeg:75", "jpeg:80", "jpeg:85", "jpeg:90", gaussian, median, average]
mean: false
notes: ["The paper only plots these results, except for the two figures shown."]
paper_columns: ["DN-121, gaussian"]
paper:
  Inc-v3:
    CGNC: [28.27]
    Dual-Flow: [52.99]
