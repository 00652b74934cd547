"""Bus lines from a GTFS feed or from OpenStreetMap, matched to a network's edges."""
