# SYNTHETIC tissue in three classes, with known telling nuclei. It needs no download, and shows the pathology
# path at work; its figures say nothing about real tissue.
seed_everything: 0
model:
  class_path: GINClassifier
data:
  class_path: SyntheticTissueDataModule
  init_args:
    batch_size: 16
trainer:
  max_epochs: 20
  callbacks:
    - class_path: GradCAMAvg
      init_args: {every_n_epochs: 5, max_graphs: 32}
    - class_path: GradCAMPlusPlus
      init_args: {every_n_epochs: 5, max_graphs: 32}
    - class_path: GraphLRP
      init_args: {every_n_epochs: 5, max_graphs: 32}
    - class_path: GNNExplainer
      init_args: {every_n_epochs: 5, max_graphs: 32}
    - class_path: Random
      init_args: {every_n_epochs: 5, max_graphs: 32}
    - FidelityCurve
    - AttributionAccuracy
    - class_path: Separability
      init_args: {risk: ordered}
    - Report
    - class_path: ModelCheckpoint
      init_args: {monitor: val/loss, filename: best}
