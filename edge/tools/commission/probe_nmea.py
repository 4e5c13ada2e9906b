"""`edge probe` on a port that speaks NMEA 0183, or should."""

from drivers.nmea0183.decode import BAD_CHECKSUM, GOOD
from edge.tools.commission.finding import Finding, port_keys
from edge.tools.commission.listening import Survey


def add_nmea_tables(finding: Finding, survey: Survey, name: str) -> None:
    finding.tables[f"ports.{name}"] = port_keys(survey.endpoint, "nmea")
    for source in survey.shaft_sources():
        finding.tables[f"shafts.{_side_of(source)}"] = {"source": source}


def tell_nmea(finding: Finding, survey: Survey) -> None:
    at = f" at {survey.endpoint.baud} baud" if survey.endpoint.scheme == "serial" else ""
    finding.lines += [f"NMEA 0183{at}, watched for {survey.age_s:.0f} s", *survey.table(), *survey.other_readings()]
    if (bad := survey.count(BAD_CHECKSUM)) > 0.02 * survey.count(GOOD):
        finding.fail(f"bad checksums: {bad}. Check the screen and the earth, and that only one talker is on the pair.")


def tell_no_nmea(finding: Finding, survey: Survey) -> None:
    if survey.bytes:
        finding.fail(f"not NMEA: {survey.bytes} bytes made no sense. Try A and B the other way round.")
    else:
        finding.fail("silent: nothing was heard. Check the instrument's power, its output settings and the cable.")


def _side_of(source: str) -> str:
    """RPM numbers count out from the centreline, odd to starboard."""
    number = int(source[1:])
    side = "centre" if number == 0 else "stbd" if number % 2 else "port"
    return side + (str((number + 1) // 2) if number > 2 else "") + "_engine" * (source[0] == "E")
