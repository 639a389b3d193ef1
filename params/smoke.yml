# Every notebook on tiny generated data, with untrained encoders. It downloads nothing.
data: generated
set:
  topics.data.generated_rows: 600
  topics.data.generated_classes: 3
  topics.data.n_words: 400
  topics.preparation.small_vocabulary: 200
  topics.baselines.batch_size: 32
  topics.baselines.max_epochs: 12
  topics.overfitting.probe_layout: [32, 32]
  topics.overfitting.probe_epochs: 12
  topics.tuning.layouts: [[16], [32, 32], [32, 2]]
  topics.tuning.dropout_rates: [0, 0.5]
  topics.seeds.seeds: [7, 42, 113]
  topics.curve.shares: [0.5]
  topics.n_resamples: 200
  topics.errors.n_largest: 2
  topics.ablation.split_seeds: [1, 2, 3]
  topics.ablation.member_seeds: [7, 42]
  topics.ablation.svm_cs: [1]
  intents.data.generated_rows: 500
  intents.data.generated_classes: 4
  intents.baseline.svm_cs: [0.5, 1]
  intents.transformer.head_cs: [10, 100]
  intents.transformer.epochs: 3
  intents.transformer.learning_rate: 3e-3
  intents.transformer.reference_encoder: distilbert/distilbert-base-uncased
  intents.n_resamples: 200
  intents.evaluation.latency_texts: 30
  intents.near.near_rounds: 2
  hms.data.generated_patients: 8
  hms.data.n_folds: 2
  hms.backbone: test_resnet
  hms.weights: null
  hms.region_rows: 16
  hms.image_columns: 32
  hms.eeg_widths: [8, 8]
  hms.epochs: 2
  hms.device: cpu
  hms.n_resamples: 200
