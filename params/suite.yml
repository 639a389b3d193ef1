# The steps, in the order of the report. docs/configuration.md describes each field.
studies:
  topics:
    title: Topic classification with dense networks
    predictor: topics.predict
    steps:
      data:
        notebook: topics/01-problem.ipynb
        data: [reuters]
      measures:
        notebook: topics/02-measures.ipynb
      protocol:
        notebook: topics/03-protocol.ipynb
        needs: [data]
      preparation:
        notebook: topics/04-preparation.ipynb
        needs: [protocol]
      baselines:
        notebook: topics/05-baselines.ipynb
        needs: [preparation]
      keras:
        notebook: topics/05-keras.ipynb
        needs: [baselines]
        imports: {tensorflow: topics, keras: topics}
      overfitting:
        notebook: topics/06-overfitting.ipynb
        needs: [baselines]
      tuning:
        notebook: topics/07-tuning.ipynb
        needs: [measures, overfitting]
      seeds:
        notebook: topics/08-seeds.ipynb
        needs: [tuning]
      splits:
        notebook: topics/09-splits.ipynb
        needs: [seeds]
      curve:
        notebook: topics/10-learning-curve.ipynb
        needs: [seeds]
      final:
        notebook: topics/11-final.ipynb
        needs: [seeds]
        imports: {tensorflow: topics, keras: topics}
      errors:
        notebook: topics/12-errors.ipynb
        needs: [final]
      ablation:
        notebook: topics/13-ablation.ipynb
        needs: [seeds]
      strong:
        notebook: topics/14-strong.ipynb
        needs: [final, ablation]
        imports: {tensorflow: topics, keras: topics}
      ambiguity:
        notebook: topics/15-ambiguity.ipynb
        needs: [strong]
      overview:
        notebook: topics/16-overview.ipynb
        needs: [splits, ambiguity]
  intents:
    title: Intent classification with abstention
    predictor: intents.predict
    steps:
      data:
        notebook: intents/01-data.ipynb
        data: [banking77]
        files: [fixture]
      baseline:
        notebook: intents/02-baseline.ipynb
        needs: [data]
      transformer:
        notebook: intents/03-transformer.ipynb
        needs: [baseline]
        models: [encoder, reference_encoder]
        imports: {torch: intents, transformers: intents}
        alone: false
      evaluation:
        notebook: intents/04-evaluation.ipynb
        needs: [transformer]
        data: [clinc]
        imports: {torch: intents, transformers: intents}
        alone: true # It measures time.
      guarantee:
        notebook: intents/05-guarantee.ipynb
        needs: [evaluation]
      near:
        notebook: intents/06-near.ipynb
        needs: [evaluation]
        imports: {torch: intents, transformers: intents}
        alone: false
      suspects:
        notebook: intents/07-suspects.ipynb
        needs: [evaluation]
        exports: [suspect-labels.csv]
        imports: {torch: intents, transformers: intents}
        alone: false
  hms:
    title: Predicting experts' votes from two views of an EEG
    predictor: hms.predict
    steps:
      data:
        notebook: hms/01-data.ipynb
        data: [hms]
        from_store: true
      spectrogram: &arm
        notebook: hms/02-arm.ipynb
        arm: {modality: spectrogram}
        needs: [data]
        data: [hms]
        models: [weights]
        imports: {torch: hms, timm: hms}
        from_store: true
        alone: false
      eeg: &eeg
        <<: *arm
        arm: {modality: eeg}
        models: [eeg_weights]
      multimodal:
        <<: *arm
        arm: {modality: multimodal}
        models: [weights, eeg_weights]
      strong_eeg:
        <<: *eeg
        optional: true
        arm:
          modality: eeg
          all_votes: true
          recipe: recipe_strong
          eeg_branch: branch_folded
          eeg_scale: constant
          head_units: null
          batch_size: 16
          final_learning_rate: 1.0e-5
          weight_decay: 0.004
      comparison:
        notebook: hms/03-comparison.ipynb
        needs: [hms/02-arm.ipynb]

data:
  reuters:
    reuters.npz:
      url: https://storage.googleapis.com/tensorflow/tf-keras-datasets/reuters.npz
      sha256: d6586e694ee56d7a4e65172e12b3e987c03096cb01eab99753921ef915959916
    reuters_word_index.json:
      url: https://storage.googleapis.com/tensorflow/tf-keras-datasets/reuters_word_index.json
      sha256: 9b56000edc4b34a32e89fd5a23b2605594682c74efcf7d8f4e2a5514b771e633
  banking77:
    train.csv:
      url: https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data/train.csv
      sha256: b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b
    test.csv:
      url: https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data/test.csv
      sha256: d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d
  clinc:
    data_full.json:
      url: https://raw.githubusercontent.com/clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de/data/data_full.json
      sha256: 36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0

folders:
  hms:
    source: https://www.kaggle.com/competitions/hms-harmful-brain-activity-classification
    files: [train.csv, train_eegs/*.parquet, train_spectrograms/*.parquet]
    parameter: hms.data.folder
    mounts:
      - /kaggle/input/hms-harmful-brain-activity-classification
      - /kaggle/input/competitions/hms-harmful-brain-activity-classification

report:
  abstract: abstract.md
  before: [topics.overview, introduction.md]
  after:
    - limitations.md
    - conclusion.md
    - references.md
    - supplements.md
    - provenance.md
    - environment.md
    - ledger.md
