# The strong recipe for all three EEG arms: `ledgerbook report hms -p hms-strong`.
# Not yet measured on real data: neither its scores nor its time.
data: real
protocol: true
needs:
  hms.multimodal: [hms.spectrogram, hms.eeg]
set:
  hms.device: gpu
  hms.data.n_folds: 5
  hms.data.min_votes: 10
  hms.data.one_window_per_label: true
  hms.all_votes: true
  hms.recipe: recipe_strong
  hms.batch_size: 16
  hms.learning_rate: 1e-3
  hms.final_learning_rate: 1e-5
  hms.weight_decay: 0.004
  hms.eeg_branch: branch_folded
  hms.eeg_scale: constant
  hms.eeg.eeg_weights: timm/tf_efficientnetv2_b3.in1k
  hms.eeg.head_units: null
  hms.multimodal.head_units: null
  hms.multimodal.weights: null
  hms.multimodal.starts_from: [hms.spectrogram, hms.eeg]
  hms.comparison.fit_fusion: true
