"""The buses of a period: their routes in each network state, their SUMO vehicles and their journey times."""
