extends: mumodig-common.yaml
title: "MuMoDIG, Table 7: PAM and NAA"
attacks: [PAM, NAA, MuMoDIG]
groups:
  CNNs: {white_box: true}
victims: &columns [CNNs, ViTs, AT, NRP]
paper_columns: *columns
mean: false
notes: ["The CNNs include the white-box ResNet-18 here, as the paper's 92.5 does."]
paper:
  RN-18:
    PAM: [76.5, 36.8, 46.7, 56.6]
    NAA: [73.2, 39.5, 46.1, 41.4]
    MuMoDIG: [92.5, 62.3, 51.9, 60.7]
