project:
  type: default
  # With these hooks, `quarto render` does what `ledgerbook render` does, for the run named in
  # LEDGERBOOK_RUN.
  pre-render: report/hook.py before
  post-render: report/hook.py after
  render: [report.qmd]
  output-dir: report/_output/_latest

title: "What is a good score worth?"
subtitle: "Classifiers measured against baselines, noise and their own confidence"
author:
  - name: The ledgerbook project
    affiliation: A language model wrote the code and the prose.
lang: en-GB
bibliography: report/references.bib
link-citations: true
number-sections: true
toc: true
toc-depth: 2
tbl-colwidths: false

format:
  html:
    theme: [default, report/theme.scss]
    embed-resources: true
    html-math-method: mathml
    grid: {body-width: 880px, sidebar-width: 0px, margin-width: 280px}
    format-links: false
    toc-expand: 2
    code-fold: true
    code-overflow: scroll
    code-annotations: false
    anchor-sections: false
  typst:
    papersize: a4
    margin: {x: 2.1cm, y: 2.1cm}
    fontsize: 10pt
    toc: false
    section-numbering: "1.1"
    citeproc: true
    include-in-header: report/theme.typ
