extends: mumodig-common.yaml
title: "MuMoDIG, Figure 6: the number of extra inputs"
attacks: [MIG, GRA, SSA, SIA, MuMoDIG]
sweep: [2, 4, 6, 8, 10]
victims: [All]
mean: false
notes: ["The paper only plots these results, so the values swept are our choice."]
