#let notice(body) = block(
  width: 100%,
  inset: 5pt,
  fill: rgb("#fff6e0"),
  stroke: (left: 2pt + rgb("#e69f00")),
  sticky: true,
  text(size: 8.5pt, body),
)

#let badge(fill, body) = box(fill: fill, inset: (x: 3pt), outset: (y: 2.5pt), radius: 2pt, text(size: 8.5pt, body))
#let status = badge.with(rgb("#ffe9b3"))
#let complete = badge.with(rgb("#d7f0e3"))
#let false-claim = highlight.with(fill: rgb("#fbd3ca"))

#let table-heading(body) = block(sticky: true, above: 1.6em, below: 0.5em, body)

#let supplement(body) = block(above: 2.2em, width: 100%, body)

#let ledger(body) = {
  show table: set text(size: 8pt)
  set table(inset: (x: 4pt, y: 3.5pt))
  // Keys hold no spaces, so a long one may break after a dot.
  show table.cell.where(x: 0): cell => {
    show ".": ".\u{200b}"
    cell
  }
  body
}

// Unless it may break, a captioned table longer than a page prints over itself.
// A short one is kept whole.
#show figure.where(kind: "quarto-float-tbl"): set block(breakable: true)
#show figure.where(kind: "quarto-float-tbl"): float => context {
  let short = measure(block(width: page.width - 5cm, float.body)).height < 11cm
  block(width: 100%, breakable: not short, float)
}
#show figure: set block(above: 1.2em, below: 1.2em)
#show figure.caption: caption => block(
  width: 100%,
  sticky: caption.position == top,
  above: 0.6em,
  below: 0.6em,
  pad(x: 1.5em, text(size: 8.5pt, caption)),
)

#set table(
  inset: (x: 6pt, y: 2.8pt),
  stroke: (_, y) => (top: if y == 0 { 0.7pt } else { 0.3pt + luma(215) }, bottom: 0.7pt),
)
#set table.cell(breakable: false)
#show table: set text(size: 8.5pt, hyphenate: false)
#show table: set par(justify: false)
#show table.cell.where(y: 0): set text(weight: "bold")
#show heading: set block(above: 1.4em, below: 0.8em)
