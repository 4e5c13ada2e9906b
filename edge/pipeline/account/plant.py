"""What the config says about one engine and its meters, as far as its account needs it."""

from math import inf

from msgspec import Struct

from drivers.flowmeters.profile import conversion
from edge.config.ecus import kg_per_reported_l, reporting_engines
from edge.config.load import Config, fingerprint
from edge.pipeline.voyage.engines import senses_engine

# Well above what any diesel burns for its rated power. Methanol holds under half as much energy.
_MAX_KG_PER_KWH, _MAX_METHANOL_KG_PER_KWH = 0.4, 0.85
# With no temperature, a volume is weighed as if at 15 C. Fuel swells by 0.085% a degree, and may be from 0 to 65 C.
_COLD_SHARE, _WARM_SHARE = 0.013, 0.043
# A meter's two registers are not read at one moment, and its flow may be damped, which makes it lag.
_REGISTER_SHARE, _READING_S, _DAMPING_S = 0.01, 2, 5


class Meter(Struct, frozen=True):
    """One meter. What really passed it is from `over_share` less than it read, to `under_share` more."""

    name: str
    sign: int  # 1 for a supply, -1 for a return
    address: int
    counter_id: str  # changes with the unit or layout of its totaliser, when earlier readings stop being comparable
    over_share: float
    under_share: float
    max_flow_kg_h: float
    needs_temperature: bool = False  # its volume is weighed by its own thermometer
    flow_step_kg_h: float = 0.0  # the resolution of an integer flow register

    def mismatch_kg(self, flowed_kg: float, rough_kg: float, seconds: int) -> float:
        """How far its totaliser's gain and its integrated flow may differ, with nothing wrong."""
        share = _REGISTER_SHARE + _READING_S / seconds
        return share * abs(flowed_kg) + _DAMPING_S * rough_kg + self.flow_step_kg_h * seconds / 3600 + 0.005


class Plant(Struct, frozen=True):
    """One engine. It is saved with the account, so that an engine that has left the config can still be settled."""

    meters: list[Meter]
    ceiling_kg_h: float = inf  # from its rating
    is_main: bool = False
    is_only_main: bool = False
    has_shaft: bool = False
    senses_engine: bool = False  # its tachometer is on the engine, so a zero means stopped and not just declutched
    model_id: str = ""
    model_idle_kg_h: float = 0.0  # the part of the day-one model that is only a default
    usual_factor: float = 1.2  # burn may be this many times more or less than usual without doubt
    density_15c_kg_m3: float = 850.0
    is_density_stated: bool = False  # otherwise it is only typical, and the meters' own is better
    ecu_ids: tuple[str, ...] = ()  # where its controllers are heard; empty if it gives no figure of its own
    kg_per_reported_l: float = 0.0

    @property
    def is_pair(self) -> bool:
        return any(meter.sign < 0 for meter in self.meters)

    def net(self, by_meter: list[float]) -> float:
        return sum([meter.sign * amount for meter, amount in zip(self.meters, by_meter, strict=True)])

    def supplied(self, by_meter: list[float]) -> float:
        return sum([amount for meter, amount in zip(self.meters, by_meter, strict=True) if meter.sign > 0])

    def ceiling_kg(self, seconds: float) -> float:
        return self.ceiling_kg_h * seconds / 3600 if seconds else 0.0


def plant_of(config: Config, name: str, model_id: str) -> Plant:
    consumer = config.consumers[name]
    mains = [each for each in config.consumers.values() if each.role != "auxiliary"]
    stated_kg_m3, own_kg_m3 = config.vessel.density_15c_kg_m3, None
    if supply := next(iter(consumer.signs), None):
        own_kg_m3 = config.meters[supply].density_kg_m3
        # A volumetric meter's mass was made from its own density, which must give the same litres back.
        stated_kg_m3 = own_kg_m3 if config.profiles[supply].is_volumetric else stated_kg_m3
    ecus = [config.engines[engine].ecu for engine in reporting_engines(config, name)]
    return Plant(
        [_meter(config, meter, sign) for meter, sign in consumer.signs.items()],
        _ceiling_kg_h(config, consumer.engines),
        is_main=consumer.role == "propulsion",
        is_only_main=consumer.role == "propulsion" and len(mains) == 1,
        has_shaft=consumer.role == "propulsion" and bool(consumer.shafts),
        senses_engine=len(consumer.shafts) >= len(consumer.engines) and senses_engine(config, name),
        model_id=model_id,
        model_idle_kg_h=config.model.idle_kg_h * len(consumer.shafts),
        usual_factor=1 + config.alerts.excess_burn_pct / 100,
        density_15c_kg_m3=stated_kg_m3 or own_kg_m3 or config.vessel.stated_density_kg_m3,
        is_density_stated=stated_kg_m3 is not None,
        ecu_ids=tuple(f"{ecu.port} {ecu.id} {ecu.profile}" for ecu in ecus if ecu),
        kg_per_reported_l=kg_per_reported_l(config, consumer.engines[0]) if ecus else 0.0,
    )


def _meter(config: Config, name: str, sign: int) -> Meter:
    settings, profile = config.meters[name], config.profiles[name]
    counters = [
        (key, register.address, register.type, register.byte_order or profile.byte_order, register.unit, register.scale)
        for key, register in profile.registers.items()
        if "total" in key
    ]
    lacks_temperature = profile.is_volumetric and "temperature" not in profile.registers
    quantity = "mass_flow" if "mass_flow" in profile.registers else "volume_flow"
    flow = profile.registers[quantity]
    flow_step = 0.0 if flow.type.startswith("float") else conversion(quantity, flow)[0]
    accuracy = settings.accuracy_pct / 100
    return Meter(
        name,
        sign,
        settings.address,
        fingerprint(counters),
        accuracy + _WARM_SHARE * lacks_temperature,
        accuracy + _COLD_SHARE * lacks_temperature,
        settings.max_flow_kg_h,
        profile.is_volumetric and not lacks_temperature,
        flow_step * (1.0 if quantity == "mass_flow" else settings.density_kg_m3 or 0.0),
    )


def _ceiling_kg_h(config: Config, engines: tuple[str, ...]) -> float:
    rated_kw = 0.0
    for engine in engines:
        shafts_kw = [shaft.rated_kw or inf for shaft in config.shafts.values() if shaft.engine == engine]
        rated_kw += config.engines[engine].rated_kw or sum(shafts_kw) or inf
    return rated_kw * (_MAX_METHANOL_KG_PER_KWH if config.vessel.fuel == "methanol" else _MAX_KG_PER_KWH)
