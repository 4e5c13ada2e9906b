"""How fuel oil swells with temperature: ASTM D1250, table 54B."""

from math import exp


def volume_correction(density_15c_kg_m3: float, temperature_c: float) -> float:
    """Volume at 15 C over volume at this temperature; also density at this temperature over density at 15 C."""
    density = density_15c_kg_m3
    if density < 770.5:
        per_degree = (346.4228 + 0.4388 * density) / density**2
    elif density < 787.5:
        per_degree = -0.00336312 + 2680.3206 / density**2
    elif density < 838.5:
        per_degree = 594.5418 / density**2
    else:
        per_degree = (186.9696 + 0.4862 * density) / density**2
    swell = per_degree * (temperature_c - 15)
    return exp(-swell * (1 + 0.8 * swell))


def density_at_15c(density_kg_m3: float, temperature_c: float) -> float:
    density_15c_kg_m3 = density_kg_m3
    for _ in range(5):
        density_15c_kg_m3 = density_kg_m3 / volume_correction(density_15c_kg_m3, temperature_c)
    return density_15c_kg_m3
