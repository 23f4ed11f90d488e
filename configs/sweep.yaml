# A W&B sweep, not a lightning-gx config: which training settings give a model that Grad-CAM explains well?
# From the top of the checkout: wandb sweep configs/sweep.yaml, then the `wandb agent` command that it prints.
name: explainable-gcn
project: lightning-gx
method: random
run_cap: 20
metric:
  # The key that is logged, then ".max": its summary holds the last and the best value.
  name: val/fidelity_plus/grad_cam.max
  goal: maximize
parameters:
  model.lr:
    distribution: log_uniform_values
    min: 0.0001
    max: 0.01
  model.weight_decay:
    values: [0.0, 0.0001, 0.001]
  model.widths:
    values: [[64, 64], [128, 128, 128], [128, 256, 512]]
command:
  - ${env}
  - ${interpreter}
  - -m
  - lightning_gx
  - fit
  - --config=configs/demo.yaml
  - --online # A sweep's runs report to the server that schedules them.
  - ${args}
