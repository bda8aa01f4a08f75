"""The config's keys, their defaults and their checks."""

import codecs
import difflib
import math
import os
from collections.abc import Mapping
from fractions import Fraction
from numbers import Integral, Real
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_validator,
)

from hcrs_spark.algorithms.limits import DRIVER_CELLS, MAX_ITEMSETS
from hcrs_spark.algorithms.targets import BELOW_SUPPORT, BLEND, Disclosure
from hcrs_spark.errors import InputError

Algorithm = Literal["hcrs+", "hcrs", "micf", "minfia", "maxfia"]
NO_HISTORY = "none"
SEPARATOR_WORDS = {"\\t": "\t", "tab": "\t", "space": " ", "whitespace": " "}


def _share(value: Any) -> Fraction:
    # Through the decimal text, so that 0.07 is exactly 7/100.
    text = str(value).strip()
    try:
        share = Fraction(text[:-1].strip()) / 100 if text.endswith("%") else Fraction(text)
    except ValueError, ZeroDivisionError:
        raise ValueError("write a fraction such as 0.05 or a percentage such as 5%") from None
    if not 0 <= share <= 1:
        raise ValueError("must be between 0 and 1, or a percentage such as 5%")
    return share


def parse_disclosure(value: Any) -> Disclosure:
    for word in (BLEND, BELOW_SUPPORT):
        if str(value).strip().lower() == word:
            return word
    try:
        return _share(value)
    except ValueError:
        raise ValueError("must be blend, below_support or a number from 0 to 1") from None


def _positive(share: Fraction) -> Fraction:
    if not share:
        raise ValueError("must be above 0")
    return share


def _item(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise ValueError("an item must be text or a whole number")
    if not str(value).strip():
        raise ValueError("an item cannot be blank")
    return str(value)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise ValueError("is not a known encoding") from None


def _as_entry(value: Any) -> Any:
    if isinstance(value, str | Integral):
        raise ValueError("write each itemset as a list of its own, as in [[a, b], [c]]")
    if isinstance(value, Mapping) and {"if", "then"} <= value.keys() and "items" not in value:
        return {"items" if key == "if" else key: each for key, each in value.items()}
    if isinstance(value, Mapping) and "sequence" in value and not {"items", "then"} & value.keys():
        return {"items" if key == "sequence" else key: each for key, each in value.items()} | {
            "ordered": True
        }
    return value if isinstance(value, Mapping | Itemset) else {"items": value}


def _order(value: Any) -> Any:
    words = {"true": True, "yes": True, "false": None, "no": None}
    return words.get(str(value).lower(), str(value)) if isinstance(value, str | Integral) else value


def _plain(value: Disclosure) -> float | str:
    return value if isinstance(value, str) else float(value)


_lowered = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_listed = BeforeValidator(lambda value: [value] if isinstance(value, str | Integral) else value)
type Share = Annotated[Fraction, PlainValidator(_share), PlainSerializer(_plain)]
type DisclosureField = Annotated[
    Disclosure, PlainValidator(parse_disclosure), PlainSerializer(_plain)
]
type Item = Annotated[str, BeforeValidator(_item)]
type Text = Annotated[str, Field(min_length=1)]
_numbered = BeforeValidator(lambda value: str(value) if isinstance(value, Integral) else value)
type Columns = Annotated[list[Annotated[str, _numbered]], _listed]
type Values = Annotated[
    list[
        Annotated[
            Text, BeforeValidator(lambda v: str(v).lower() if isinstance(v, bool) else str(v))
        ]
    ],
    BeforeValidator(lambda value: [value] if isinstance(value, str | Real) else value),
]
type Separator = Annotated[Text, AfterValidator(lambda text: SEPARATOR_WORDS.get(text, text))]
type Encoding = Annotated[str, AfterValidator(_encoding)]
type Options = dict[str, Annotated[str, BeforeValidator(str)]]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class Input(Section):
    path: Text | None = None
    table: Text | None = None
    format: Annotated[Text, _lowered] | None = None
    layout: Annotated[Literal["baskets", "events", "onehot", "wide"], _lowered] = "baskets"
    id: Columns = []
    items: Annotated[Text, _numbered] | None = None
    order: Annotated[Literal[True] | Text | None, BeforeValidator(_order)] = None
    day_first: bool | None = None
    also_by: Columns = []
    header: bool | None = None
    repeated_header: Annotated[Literal["drop", "keep"], _lowered] | None = None
    missing: Columns | None = None
    missing_id: Annotated[Literal["stop", "drop"], _lowered] = "stop"
    urls: Annotated[Literal["exact", "path", "one_site"], _lowered] | None = None
    separator: Separator | None = None
    encoding: Encoding = "utf-8"
    case: Annotated[Literal["sensitive", "insensitive"], _lowered] | None = None
    spaces: Annotated[Literal["exact", "collapse"], _lowered] | None = None
    options: Options = {}

    def option(self, name: str) -> str | None:
        """Spark's options go by any case."""
        return next((v for key, v in self.options.items() if key.lower() == name.lower()), None)

    def flag(self, name: str) -> bool:
        return (self.option(name) or "").lower() == "true"


class Sum(Section):
    sum: Columns = Field(min_length=1)  # of their product, if there are several


type Formula = Literal["position", "count", "previous_item", "first_row"] | Sum


class Output(Section):
    path: Text | None = None
    table: Text | None = None
    keep: Columns = []
    drop: Columns = []
    parallel: Columns = []
    unrelated: Columns = []
    rebuild: dict[str, Formula] = {}
    overwrite: bool = False
    options: Options = {}


class Report(Section):
    path: Text = "audit"
    exposure: bool = True


class Itemset(Section):
    items: list[Item] = Field(min_length=1, repr=False)
    then: Annotated[list[Item], _listed] = Field(
        default=[], repr=False
    )  # of a rule; `items` is its left
    ordered: bool = False
    disclosure: DisclosureField | None = None


class Group(Section):
    items: list[Item] = []
    like: Annotated[list[Item], _listed] = []
    column: Annotated[Text, _numbered] | None = None
    value: Values = []

    @model_validator(mode="after")
    def _is_whole(self) -> Group:
        if bool(self.column) != bool(self.value) or not (self.items or self.like or self.column):
            raise ValueError("set items, like, or both column and value")
        return self


class ItemsetList(Section):
    path: Text | None = None
    itemsets: list[Annotated[Itemset, BeforeValidator(_as_entry)]] = []
    encoding: Encoding = "utf-8"


class Sensitive(ItemsetList):
    allow_absent: bool = False


class History(Section):
    path: Text | None = None  # or NO_HISTORY
    keep_days: int | None = Field(default=None, ge=0, le=100_000)


class Limits(Section):
    max_itemsets: int = Field(default=MAX_ITEMSETS, ge=1, le=500_000_000)
    driver_items: int = Field(default=DRIVER_CELLS, ge=1, le=2_000_000_000)
    memory_mb: int = Field(default=2048, ge=0)


def as_section(value: Any) -> Any:
    if isinstance(value, str):
        return {"path": value}
    return value if isinstance(value, Mapping | Section) else {"itemsets": value}


def as_history(value: Any) -> Any:
    if isinstance(value, str) and value.strip().lower() in ("none", "false", "off", "no"):
        return {"path": NO_HISTORY}
    return {"path": os.fspath(value)} if isinstance(value, str | os.PathLike) else value


class Config(Section):
    engine: Annotated[Literal["auto", "local", "spark"], _lowered] = "auto"
    input: Input = Input()
    output: Output = Output()
    report: Report = Report()
    history: Annotated[History, BeforeValidator(as_history)] = History()
    sensitive: Annotated[Sensitive, BeforeValidator(as_section)] = Sensitive()
    protect: Annotated[ItemsetList, BeforeValidator(as_section)] = ItemsetList()
    never_delete: Annotated[list[Item], _listed] = []
    never_delete_rows: dict[str, Annotated[Values, Field(min_length=1)]] = {}
    groups: dict[str, Group] = {}
    cost: Columns = []
    min_confidence: Annotated[Share, AfterValidator(_positive)] | None = None
    min_support: Annotated[Share, AfterValidator(_positive)] | None = None
    min_count: int | None = Field(None, ge=1, le=2**62)
    disclosure: DisclosureField = BLEND
    margin: Share = Fraction(0)
    algorithm: Annotated[Algorithm, _lowered] = "hcrs+"
    effort: Annotated[Literal["low", "normal", "high"], _lowered] = "normal"
    search: Annotated[Literal["auto", "executors"], _lowered] = "auto"
    seed: int = Field(0, ge=0, lt=2**63)
    miner: Annotated[Literal["auto", "fpgrowth", "bitset"], _lowered] = "auto"
    max_misses_cost: Share | None = None
    max_item_loss: Share | None = None
    max_exposure: Share | None = None
    limits: Limits = Limits()
    spark: Options = {}

    def min_count_of(self, transactions: int) -> int:
        if self.min_support is None:
            assert self.min_count is not None
            return self.min_count
        return max(1, math.ceil(self.min_support * transactions))


def validate(raw: Mapping[str, Any], required: set[str]) -> Config:
    """Build the config, or report all its faults at once. `required` names sections."""
    faults, config = list(_missing_or_clashing(raw, required)), None
    try:
        config = Config.model_validate(raw)
    except ValidationError as error:
        faults = [_describe(dict(fault)) for fault in error.errors()] + faults
    if faults or config is None:
        raise InputError(
            "The config has errors:\n" + "\n".join(f"  - {f}" for f in dict.fromkeys(faults))
        )
    return config


def _missing_or_clashing(raw: Mapping[str, Any], required: set[str]) -> list[str]:
    faults = []
    choices = {"input": "table", "output": "table", "sensitive": "itemsets"}
    for name, other in choices.items():
        section = raw.get(name, {})
        if not isinstance(section, Mapping):
            continue
        given = [key for key in ("path", other) if section.get(key) is not None]
        if not given and name in required:
            faults.append(f"{name}: set {name}.path or {name}.{other}")
        elif len(given) == 2 and other == "table":
            faults.append(f"{name}: set {name}.path or {name}.table, not both")
    if (raw.get("min_support") is None) == (raw.get("min_count") is None):
        faults.append("set exactly one of min_support and min_count")
    source, output = raw.get("input"), raw.get("output")
    options = output.get("options") if isinstance(output, Mapping) else None
    if isinstance(options, Mapping) and "path" in (str(key).lower() for key in options):
        faults.append(
            "output.options.path: rows would stand there before they are verified. Use "
            "output.path, or output.table alone"
        )
    if isinstance(source, Mapping) and str(source.get("layout")).lower() == "events":
        missing = [key for key in ("id", "items") if not source.get(key)]
        faults += [f"input.{key}: the events layout needs it" for key in missing]
    return faults


def _describe(fault: dict[str, Any]) -> str:
    place = fault["loc"]
    if "itemsets" in place[:-1]:
        # Keys in there may be items that were typed in the wrong place.
        position = place[place.index("itemsets") + 1] + 1
        name = f"{place[0]}.itemsets, itemset {position}"
        if fault["type"] == "extra_forbidden":
            return f"{name}: the only keys are items, sequence, or if and then; and disclosure"
    else:
        name = ".".join(str(part) for part in place)
    if fault["type"] == "extra_forbidden" and place[0] == "sensitive" and not _is_typo(place[-1]):
        return "sensitive: unknown key; write itemsets under sensitive.itemsets"
    if fault["type"] == "extra_forbidden":
        return f"{name}: unknown key{_nearest_key(name)}"
    if place[:2] == ("output", "rebuild") and place[2:]:
        formulas = "position, count, previous_item, first_row or {sum: COLUMN}"
        return f"output.rebuild.{place[2]}: write {formulas}"
    if fault["type"] == "model_type":
        return f"{name}: must be a block of keys, such as {name}.path"
    return f"{name}: {fault['msg'].removeprefix('Value error, ')}"


def _is_typo(key: str) -> bool:
    return bool(difflib.get_close_matches(key, [each.split(".")[-1] for each in _keys(Config)]))


def _keys(model: type[BaseModel], prefix: str = "") -> list[str]:
    keys = []
    for name, field in model.model_fields.items():
        keys.append(prefix + name)
        kind = field.annotation
        if isinstance(kind, type) and not get_args(kind) and issubclass(kind, Section):
            keys += _keys(kind, f"{prefix}{name}.")
    return keys


def _nearest_key(name: str) -> str:
    keys = _keys(Config)
    misplaced = [key for key in keys if key.split(".")[-1] == name.split(".")[-1]]
    nearest = misplaced or difflib.get_close_matches(name.lower(), keys, 1, 0.5)
    return f"; did you mean {nearest[0]}?" if nearest else ""
