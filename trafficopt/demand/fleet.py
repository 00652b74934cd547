"""The vehicle types of the trips."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trafficopt.network.arrays import Floats

# Persons per vehicle, including the driver, by SUMO vehicle class. All are assumed.
DEFAULT_OCCUPANCIES = {
    **dict.fromkeys(("passenger", "private", "evehicle", "vip"), 1.2),
    **dict.fromkeys(("motorcycle", "moped", "scooter", "bicycle", "delivery", "truck", "trailer"), 1.0),
    **dict.fromkeys(("emergency", "authority", "army", "ignoring", "custom1", "custom2"), 1.0),
    **{"taxi": 2.0, "hov": 2.5, "bus": 25.0, "coach": 25.0, "tram": 80.0},
}


@dataclass(frozen=True)
class VehicleType:
    """A SUMO vehicle type. `share` is its fraction of the trips of its `group`."""

    id: str
    group: str
    share: float
    emission_class: str
    length_m: float = 4.3
    gap_m: float = 2.5
    sumo_class: str = "passenger"


# An assumed mix. Petrol and diesel differ in CO2 per litre, so fuel and CO2 are separate metrics.
DEFAULT_FLEET = (
    VehicleType("petrol_euro4", "car", 0.22, "HBEFA4/PC_petrol_Euro-4"),
    VehicleType("petrol_euro6", "car", 0.33, "HBEFA4/PC_petrol_Euro-6ab"),
    VehicleType("diesel_euro5", "car", 0.17, "HBEFA4/PC_diesel_Euro-5"),
    VehicleType("diesel_euro6", "car", 0.20, "HBEFA4/PC_diesel_Euro-6ab"),
    VehicleType("van", "car", 0.08, "HBEFA4/LCV_diesel_N1-III_Euro-5", length_m=5.5),
    VehicleType("scooter", "scooter", 1.0, "HBEFA4/MC_4S_le250cc_Euro-3", 2.0, 1.0, "motorcycle"),
)
# Added to the fleet only if a matrix has heavy vehicles.
HEAVY_VEHICLE = VehicleType("truck", "heavy", 1.0, "HBEFA4/RT_gt14-20t_Euro-VI_A-C", 12.0, sumo_class="truck")
BUS = VehicleType("trafficopt_bus", "bus", 1.0, "HBEFA4/UBus_Std_gt15-18t_Euro-VI_A-C", 12.0, sumo_class="bus")


def list_occupancies(fleet: Sequence[VehicleType], user_occupancies: Mapping[str, float] | None) -> Floats:
    """Return the persons per vehicle of each type: its class's in `user_occupancies`, or else the default, or 1."""
    occupancies = DEFAULT_OCCUPANCIES | dict(user_occupancies or {})
    return np.array([occupancies.get(vehicle_type.sumo_class, 1.0) for vehicle_type in fleet])
