"""The names within a run folder."""

HEATMAP = "heatmap.tif"
MOSAIC = "mosaic.tif"
GEOPACKAGE = "litter.gpkg"
SUMMARY = "summary.json"
REPORT = "report.pdf"
PROJECT = "mission.qgz"
GPX = "route.gpx"
CSV = "items.csv"
AS_WRITTEN = ".as-written.json"

COUNTED, DOUBTFUL, REFUSED = ITEM_LAYERS = ("items", "doubtful", "rejected")
