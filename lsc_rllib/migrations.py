"""Each earlier format of a team file, as data, becomes today's."""

import re
from typing import Any

from lsc_rllib.plain import Missing, encode

FORMAT = 4


def upgrade_header(header: dict[str, Any]) -> dict[str, Any]:
    if header["format"] > FORMAT:
        raise ValueError(f"it has format {header['format']}; upgrade lsc-rllib to read it")
    if header["format"] < 4:  # Names made the sides, and an object was kept as its repr.
        options = {
            key: Missing(value) if re.fullmatch("<.* at 0x.*>|<class .*>", str(value)) else value
            for key, value in dict(header["origin"]["env_config"]).items()
        }
        header["origin"] |= {"teams": "by_name", "env_config": encode(options)}
    return header
