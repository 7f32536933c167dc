// What the reports share. All of the data comes as JSON, so users' text is never read as markup.
#let data = json("data.json")
#let ink = rgb("#1f2933")
#let soft = rgb("#5b6672")
#let rule = rgb("#d5dae0")
#let paper = rgb("#f4f5f7")
#let full = 178mm

#let report(kind, body) = {
  set document(title: kind + ": " + data.name)
  set text(font: "Noto Sans CJK SC", size: 9.5pt, fill: ink, ligatures: false)
  set page(paper: "a4", margin: (x: 16mm, top: 15mm, bottom: 18mm), footer: context {
    set text(size: 7.5pt, fill: soft)
    grid(columns: (1fr, auto), gutter: 6mm, [#data.name · #data.when], counter(page).display("1 / 1", both: true))
  })
  show heading: it => block(above: 7mm, below: 3mm, sticky: true, text(size: 13pt, stroke: 0.25pt + ink, it.body))
  text(fill: soft, upper(kind) + " · " + data.when)
  block(above: 3.5mm, below: 5mm, text(size: if data.name.clusters().len() > 34 { 13pt } else { 21pt }, stroke: 0.35pt + ink, data.name))
  body
}

#let note(body) = block(above: 2.5mm, text(size: 8pt, fill: soft, body))

#let figures(entries) = grid(
  columns: (1fr,) * entries.len(),
  gutter: 3mm,
  ..entries.map(((value, label)) => block(fill: paper, inset: 3mm, radius: 1mm, width: 100%, stack(
    spacing: 2.5mm,
    text(size: 16pt, value),
    text(size: 8pt, fill: soft, label),
  ))),
)

#let badge(label, colour) = box(
  width: 4.8mm, height: 4.8mm, radius: 2.4mm, fill: rgb(colour), stroke: 0.6pt + white,
  align(center + horizon, text(size: if label.len() > 2 { 5.5pt } else { 7.5pt }, fill: white, label)),
)

#let ramp(breaks, title) = stack(
  spacing: 1.4mm,
  title,
  rect(width: 52mm, height: 2.6mm, fill: gradient.linear(
    ..breaks.map(b => color.mix((rgb(b.colour), b.opacity * 100%), (white, (1 - b.opacity) * 100%), space: rgb)),
    space: rgb,
  )),
  box(width: 52mm, height: 2mm, for (i, b) in breaks.enumerate() {
    place(dx: 52mm * i / (breaks.len() - 1) - 8mm, box(width: 16mm, align(center, b.label)))
  }),
)

#let key(mark, label) = box[#box(baseline: 10%, mark) #label]
#let dot = circle(radius: 0.8mm, fill: white, stroke: 0.6pt + ink)
#let ring(colour) = circle(radius: 1.2mm, stroke: 1pt + rgb(colour))

#let map(picture, ..legend) = block(breakable: false, above: 4mm, {
  stack(spacing: 1.2mm, ..picture.panels.map(panel => box(stroke: 0.4pt + rule, {
    image(panel.file, width: full)
    for label in panel.labels {
      place(top + left, dx: label.x * full - 2.4mm, dy: label.y * full - 2.4mm, badge(label.text, label.colour))
    }
  })))
  set text(size: 7.5pt)
  v(-1mm)
  grid(
    columns: (auto,) * legend.pos().len() + (1fr, auto),
    column-gutter: 8mm,
    align: horizon,
    ..legend.pos(),
    align(right, stack(
      spacing: 1.2mm,
      picture.bar_label,
      rect(width: picture.bar * full, height: 1.3mm, stroke: (top: none, rest: 0.8pt + ink)),
    )),
    stack(dir: ltr, spacing: 1.5mm, box(width: 7mm, align(center, rotate(picture.north_deg * 1deg,
      polygon(fill: ink, (1.6mm, 0mm), (3.2mm, 7mm), (1.6mm, 5.4mm), (0mm, 7mm))))), [N]),
  )
  if picture.panels.len() > 1 { note[The strips run on from left to right and from top to bottom.] }
})

#let listing(widths, aligns, header, rows) = table(
  columns: widths,
  align: aligns,
  inset: (x: 2mm, y: 1.7mm),
  stroke: (_, y) => (bottom: if y == 0 { 0.7pt + ink } else { 0.4pt + rule }),
  table.header(..header.map(cell => text(size: 8pt, fill: soft, cell))),
  ..rows.flatten(),
)

#let facts(rows) = table(
  columns: (45mm, 1fr),
  inset: (x: 2mm, y: 1.9mm),
  stroke: (_, _) => (bottom: 0.4pt + rule),
  ..rows.map(((label, value)) => (text(fill: soft, label), value)).flatten(),
)
