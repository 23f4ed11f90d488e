# 520 colon glands, normal or dysplastic (Studer et al. 2019): github.com/LindaSt/pT1-Gland-Graph-Dataset.
# cells.csv.gz is the glands' sheets in one table; docs/pathology.md shows how to make it.
# Choose one of the four official folds with --data.split_column N1, N2, N3 or N4.
seed_everything: 0
model:
  class_path: GINClassifier
data:
  class_path: CellTableDataModule
  init_args:
    path: data/pt1_glands/cells.csv.gz
    graph_column: gland
    label_column: label
    group_column: slide
    split_path: data/pt1_glands/dataset_split.csv
    split_column: N1
    x_column: Centroid X µm
    y_column: Centroid Y µm
    radius: 12.5  # µm: 50 pixels at 40x
    batch_size: 16
    concepts:
      size: ["Nucleus: Area"]
      shape: ["Nucleus: Perimeter", "Nucleus: Circularity", "Nucleus: Eccentricity"]
      spacing: [mean_spacing, std_spacing]
      chromatin: ["Nucleus: Hematoxylin OD mean", "Nucleus: Hematoxylin OD std dev", "Nucleus: Hematoxylin OD range"]
      nucleus_to_cell: [Nucleus/Cell area ratio]
trainer:
  max_epochs: 100
  callbacks:
    - class_path: GradCAMAvg
      init_args: {every_n_epochs: 25, max_graphs: 32}
    - class_path: GradCAMPlusPlus
      init_args: {every_n_epochs: 25, max_graphs: 32}
    - class_path: GraphLRP
      init_args: {every_n_epochs: 25, max_graphs: 32}
    - class_path: GNNExplainer
      init_args: {every_n_epochs: 25, max_graphs: 32}
    - class_path: Random
      init_args: {every_n_epochs: 25, max_graphs: 32}
    - FidelityCurve
    - Separability
    - Report
    - class_path: ModelCheckpoint
      init_args: {monitor: val/f1, mode: max, filename: best}
