# Blood-brain barrier penetration (Martins et al. 2012), scaffold split, as in Pope et al. 2019.
# The MoleculeNet file is taken from `root`, or downloaded there.
seed_everything: 0
model:
  class_path: GCNClassifier
data:
  class_path: BBBPDataModule
  init_args:
    root: data/moleculenet
trainer:
  max_epochs: 25
  callbacks:
    - Saliency
    - GradCAM
    - GradCAMAvg
    - ExcitationBackprop
    - ContrastiveExcitationBackprop
    - Random
    - Fidelity
    - FidelityCurve
    - Contrastivity
    - Sparsity
    - Substructures
    - Report
    # As in the paper, the weights after the last epoch: the validation set is too small to choose by.
    - class_path: ModelCheckpoint
      init_args: {filename: final}
