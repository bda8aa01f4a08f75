"""The config as the report shows it: without the lists, and without what could be a credential."""

import re
from typing import Any

from hcrs_spark.config.model import Config

WITHHELD = "(withheld)"
# No list of words could name every credential, so a value is shown only where it cannot be one.
HARMLESS_KEY = re.compile(
    r"(?i)compression|encoding|charset|pathglobfilter|nullvalue|spark\.(app\.name|serializer|log\.level"
    r"|(driver|executor)\.(memory\w*|cores|instances)|default\.parallelism|sql\.shuffle\.partitions)"
)


def without_credentials(text: str) -> str:
    """Of any URL in the text, drop the password and the query, where Azure has its signature."""
    text = re.sub(r"(://[^\s/:@]*):[^\s@]*@", rf"\1:{WITHHELD}@", text)
    return re.sub(r"(://[^\s?]*\?)[^\s=/]+=[^\s]*", rf"\1{WITHHELD}", text)


def shown_config(config: Config) -> dict[str, Any]:
    lists = {"sensitive": {"itemsets"}, "protect": {"itemsets"}}
    shown = config.model_dump(mode="json", exclude_none=True, exclude=lists)
    for options in (shown["spark"], shown["input"]["options"], shown["output"]["options"]):
        for key, value in options.items():
            is_plain = len(value) <= 2 or value.lower() in ("true", "false")
            is_plain = is_plain or bool(HARMLESS_KEY.fullmatch(key))
            options[key] = without_credentials(value) if is_plain else WITHHELD
    for section in shown.values():
        if isinstance(section, dict) and "path" in section:
            section["path"] = without_credentials(section["path"])
    return shown
