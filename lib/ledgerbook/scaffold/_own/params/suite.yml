# The steps, in the order of the report. `ledgerbook add NOTEBOOK --as STUDY.STEP` adds one.
studies:
  corpus:
    title: The data
    steps:
      rows:
        notebook: corpus/01-rows.ipynb
        files: [file, test_file, out_of_scope_file]
  intents:
    title: Models that know when to decline
    predictor: intents.predict
    steps:
      data:
        notebook: intents/01-data.ipynb
        needs: [corpus.rows]
      baseline:
        notebook: intents/02-baseline.ipynb
        needs: [data]
      transformer:
        notebook: intents/03-transformer.ipynb
        needs: [baseline]
        models: [encoder]
        imports: {torch: intents, transformers: intents}
      evaluation:
        notebook: intents/04-evaluation.ipynb
        needs: [transformer]
        imports: {torch: intents, transformers: intents}
      guarantee:
        notebook: intents/05-guarantee.ipynb
        needs: [evaluation]
      suspects:
        notebook: intents/06-suspects.ipynb
        needs: [guarantee]
        exports: [suspect-labels.csv]
        imports: {torch: intents, transformers: intents}
  topics:
    title: Small models on words alone
    predictor: topics.predict
    steps:
      data:
        notebook: topics/01-data.ipynb
        needs: [corpus.rows]
      final:
        notebook: topics/02-reference.ipynb
        needs: [data]
        imports: {tensorflow: topics, keras: topics}
      strong:
        notebook: topics/03-strong.ipynb
        needs: [final]
        imports: {tensorflow: topics, keras: topics}

report:
  abstract: summary.md
  after: [limitations.md, references.md, environment.md, ledger.md]
