"""From sightings to items, density and hotspots."""
