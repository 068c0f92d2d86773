"""Calls five popular packages, each of which imports modules or reads data files on first use."""

import json
from datetime import datetime
from importlib import metadata, resources


def results() -> str:
    import phonenumbers
    import pytz
    from dateutil import parser, zoneinfo
    from stdnum import iban, isbn
    from unidecode import unidecode

    noon = datetime(2030, 7, 1, 12)
    return json.dumps(
        [
            [iban.is_valid(number) for number in ("BE31 4354 1116 1155", "BE71 0961 2345 6768", "NO93 8601 1117 947")],
            isbn.format("9780471117094"),
            phonenumbers.region_code_for_number(phonenumbers.parse("+43 316 8720")),
            pytz.timezone("Europe/Vienna").localize(noon).isoformat(),
            parser.parse("1 July 2030 12pm").isoformat(),
            noon.replace(tzinfo=zoneinfo.get_zonefile_instance().get("Asia/Tokyo")).isoformat(),
            unidecode("Κνωσός 北京"),
            "Привет".encode("koi8-r").hex(),
            metadata.version("pytz"),
            sorted(entry.name for entry in (resources.files("pytz") / "zoneinfo/Brazil").iterdir()),
        ]
    )
