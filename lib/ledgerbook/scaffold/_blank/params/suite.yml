# The steps, in the order of the report. `ledgerbook add NOTEBOOK --as STUDY.STEP` adds one.
studies:
  example:
    title: An example study
    steps:
      baseline:
        notebook: example/baseline.ipynb

# Files under report/. Any may be left out, and the appendices letter themselves.
report:
  abstract: abstract.md
  before: [introduction.md]
  after: [references.md, environment.md, ledger.md]
