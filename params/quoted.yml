# Published figures that the prose may quote. `source` is a key of report/references.bib.
intents.published.n_requests:
  value: 13083
  description: Requests in BANKING77, as its authors count them
  source: casanueva2020
  data: banking77
