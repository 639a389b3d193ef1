# A quick trial: every notebook with its settings cut, and with an untrained encoder.
data: generated
set:
  intents.baseline.svm_cs: [0.5, 1]
  intents.transformer.head_cs: [10, 100]
  intents.transformer.epochs: 3
  intents.transformer.learning_rate: 3e-3
  intents.n_resamples: 200
  topics.final.max_epochs: 12
  topics.strong.member_seeds: [7, 42]
  topics.strong.svm_cs: [1]
  topics.n_resamples: 200
