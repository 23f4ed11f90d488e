# Imaging mass cytometry of the pancreas in type 1 diabetes (Damond et al. 2019): `diabetesData` of the spicyR
# package, saved as CSV. 120 images of 12 donors in three stages; a cell has a position and a type.
seed_everything: 0
model:
  class_path: GINClassifier
data:
  class_path: CellTableDataModule
  init_args:
    path: data/pancreas_imc/cells.csv.gz
    graph_column: imageID
    label_column: stage
    classes: [Non-diabetic, Onset, Long-duration]
    group_column: case
    fractions: [0.5, 0.25, 0.25]  # of a stage's four donors: two, one and one
    type_column: cellType
    radius: 50
    batch_size: 4
    concepts:
      beta_cells: ["type: beta"]
      other_islet_cells: ["type: alpha", "type: delta", "type: gamma"]
      lymphocytes: ["type: Tc", "type: Th", "type: naiveTc", "type: B"]
      myeloid_cells: ["type: macrophage", "type: neutrophil"]
      exocrine_cells: ["type: acinar", "type: ductal"]
      spacing: [mean_spacing, std_spacing]
trainer:
  max_epochs: 50
  callbacks:
    - class_path: GradCAMAvg
      init_args: {every_n_epochs: 25, max_graphs: 8}
    - class_path: GradCAMPlusPlus
      init_args: {every_n_epochs: 25, max_graphs: 8}
    - class_path: GraphLRP
      init_args: {every_n_epochs: 25, max_graphs: 8}
    - class_path: GNNExplainer
      init_args: {every_n_epochs: 25, max_graphs: 8}
    - class_path: Random
      init_args: {every_n_epochs: 25, max_graphs: 8}
    - FidelityCurve
    - class_path: Separability
      init_args: {risk: ordered}
    - Report
    - class_path: ModelCheckpoint
      init_args: {monitor: val/f1, mode: max, filename: best}
