"""The names within a run folder, and of what is made from several runs."""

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

OVERVIEW = "overview.gpkg"  # beside the missions' folders
