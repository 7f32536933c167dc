#import "parts.typ": *
#show: report.with("Litter change")

#figures(data.figures)
#data.found

#map(
  data.map,
  ramp(data.ramp, [Change in items per m²]),
  grid(columns: 2, gutter: 2mm, ..data.statuses.pairs().map(((status, colour)) => key(ring(colour), status))),
)

#if data.hotspots.len() > 0 [
  = Hotspots
  #listing(
    (auto, auto, auto, auto, auto, 1fr),
    (center + horizon, left + horizon, right + horizon, right + horizon, left + horizon, left + horizon),
    ("", "Status", "Before", "After", "Latitude, longitude", "Note"),
    data.hotspots.map(h => (
      pad(y: -1mm, badge(h.number, data.statuses.at(h.status))), h.status, h.before, h.after, h.place, text(size: 8pt, h.reason),
    )),
  )
  #if data.more != none { note(data.more) }
]

#block(breakable: false, above: 7mm)[
  = How they were compared
  #facts(data.method)
]
