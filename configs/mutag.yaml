# MUTAG (Debnath et al. 1991): 188 nitro compounds. Taken from `root`, or downloaded to the cache.
seed_everything: 0
model:
  class_path: GINClassifier
data:
  class_path: TUDataModule
  init_args:
    root: data/tu
    name: MUTAG
    batch_size: 16
trainer:
  max_epochs: 60
  callbacks:
    - Saliency
    - GradCAM
    - ExcitationBackprop
    - ContrastiveExcitationBackprop
    - Random
    - Fidelity
    - FidelityCurve
    - Contrastivity
    - Sparsity
    - class_path: Substructures
      init_args: {threshold: 0.5}  # At the paper's 0, components spill over into their neighbours.
    - Report
    - class_path: ModelCheckpoint
      init_args: {monitor: val/loss, filename: best}
