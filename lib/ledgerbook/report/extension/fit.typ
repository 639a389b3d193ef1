// Whatever the theme, nothing runs off the page.

#show image: picture => layout(room => {
  let is_relative = picture.width == auto or picture.width.ratio != 0%
  let size = if is_relative { measure(picture, width: room.width) } else { measure(picture) }
  let by = calc.min(1, room.width / calc.max(size.width, 1pt), (page.height - 9cm) / calc.max(size.height, 1pt))
  if by < 0.999 {
    scale(by * 100%, reflow: true, box(width: size.width, height: size.height, picture))
  } else { picture }
})

#show math.equation.where(block: true): formula => layout(room => {
  let width = measure(formula).width
  if width > room.width {
    scale(room.width / width * 100%, reflow: true, box(width: width, formula))
  } else { formula }
})

#show raw.where(block: true): set text(size: 7.5pt)
#show raw: code => {
  show regex("\S{90,}"): word => word.text.clusters().chunks(20).map(array.join).join("\u{200b}")
  code
}

// A theme may define this anew, and need not.
#let table-note(body) = block(above: 0.6em, inset: (x: 2em), text(size: 8.5pt, body))

// The space before a centred line of an `align`, which puts its first & under those of the others.
// `lines` has, for each, what stands before the & and the whole line.
#let aligned-line(lines, number) = context {
  let width(formula) = measure(math.equation(block: true, numbering: none, formula.body)).width
  let lefts = lines.map(line => width(line.first()))
  let rights = lines.map(line => width(line.last()) - width(line.first()))
  h(calc.max(..lefts) - lefts.at(number) - calc.max(..rights) + rights.at(number))
}
