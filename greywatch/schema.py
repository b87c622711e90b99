"""A schema is a table of fields. Validation, OpenAPI, the encoder and the docs all read it."""

from typing import Literal

import msgspec

Kind = Literal["number", "integer", "boolean", "category", "time", "address"]


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    """One column of a record.

    A boolean is written 0, 1, false or true. A category with `values` takes only those; one without takes
    any name, and a model reads the names it has not met as "unknown".
    """

    name: str
    kind: Kind
    meaning: str = ""
    low: int | float | None = None
    high: int | float | None = None
    values: tuple[str, ...] = ()
    nullable: bool = False
    aliases: tuple[str, ...] = ()  # what published data sets call the same column

    @property
    def rule(self) -> str:
        """What a valid value is, worded to follow "it must be"."""
        if self.kind == "category":
            return f"one of {', '.join(self.values)}" if self.values else "a name, as text"
        if self.kind == "time":
            return "an RFC 3339 time or seconds since 1970, before the year 2262"
        if self.kind == "address":
            return "an IPv4 or IPv6 address"
        if self.kind == "boolean":
            return "0 or 1"
        noun = "a whole number" if self.kind == "integer" else "a finite number"
        if self.low is not None and self.high is not None:
            return f"{noun} from {self.low} to {self.high}"
        if self.low is not None:
            return f"{noun}, {self.low} or more"
        return noun if self.high is None else f"{noun}, {self.high} or less"


class Schema(msgspec.Struct, frozen=True):
    name: str
    fields: tuple[Field, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    def select(self, names: tuple[str, ...]) -> tuple[Field, ...]:
        by_name = {field.name: field for field in self.fields}
        return tuple(by_name[name] for name in names)


# Any record may carry these beside its schema's fields. They never reach a network as input.
CONTEXT = (
    Field("ts", "time", "When the connection began. A time with no zone is UTC.", aliases=("stime",)),
    Field("src_ip", "address", "The originator.", aliases=("srcip", "source ip")),
    Field("src_port", "integer", "The originator's port.", 0, 65535, aliases=("sport", "source port")),
    Field("dst_ip", "address", "The responder.", aliases=("dstip", "destination ip")),
    Field("dst_port", "integer", "The responder's port.", 0, 65535, aliases=("dsport", "destination port")),
    Field("sensor", "category", "The name of the sensor that saw it."),
    Field("flow_id", "integer", "The same in every report of one connection.", low=0, high=2**63 - 1),
    Field("revision", "integer", "How many reports of this connection came before.", low=0, high=2**32 - 1),
    Field("final", "boolean", "No further report of this connection will come."),
)

# What a labelled table may call its column of classes, likeliest first.
LABEL_NAMES = ("label", "labels", "class", "attack", "attack_type", "target", "outcome")
