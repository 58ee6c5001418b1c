"""Sparkplug B's protobuf payload: the fields that we read, and the one command that we write."""

from math import nan
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from monitor.errors import Refused
from monitor.ingest.values import number

_FLOAT, _DOUBLE, _BOOLEAN = 9, 10, 11
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_UNSIGNED_BITS = {5: 8, 6: 16, 7: 32, 8: 64}
NUMERIC = {*_SIGNED_BITS, *_UNSIGNED_BITS, _FLOAT, _DOUBLE}
EVIDENT = {"float_value": _FLOAT, "double_value": _DOUBLE, "boolean_value": _BOOLEAN}
"""Types that a value shows by its field. An integer does not show whether it is signed."""

# Field numbers are those of the specification. Text is read as bytes, so that one badly encoded
# name does not cost the whole payload. A type in brackets repeats.
_SCHEMA = {
    "Payload": {
        "timestamp": (1, "uint64"),
        "metrics": (2, "[Metric]"),
        "seq": (3, "uint64"),
        "uuid": (4, "bytes"),
    },
    "Metric": {
        "name": (1, "bytes"),
        "alias": (2, "uint64"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_null": (7, "bool"),
        "properties": (9, "Properties"),
        "int_value": (10, "uint32"),
        "long_value": (11, "uint64"),
        "float_value": (12, "float"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "template_value": (18, "Template"),
    },
    "Properties": {"keys": (1, "[bytes]"), "values": (2, "[Property]")},
    "Property": {
        "int_value": (3, "uint32"),
        "long_value": (4, "uint64"),
        "string_value": (8, "bytes"),
    },
    "Template": {"metrics": (2, "[Metric]"), "is_definition": (5, "bool")},
}


def _payload_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto")
    for title, fields in _SCHEMA.items():
        message: Any = file.message_type.add(name=title)
        for name, (tag, kind) in fields.items():
            label = "LABEL_REPEATED" if kind.startswith("[") else "LABEL_OPTIONAL"
            field = message.field.add(name=name, number=tag, label=label)
            if (kind := kind.strip("[]")) in _SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = field.Type.Value(f"TYPE_{kind.upper()}")
            if name.endswith("_value"):
                field.oneof_index = 0
        if any(name.endswith("_value") for name in fields):
            message.oneof_decl.add(name="value")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


_Payload = _payload_class()


def read_payload(data: bytes) -> Any:
    if not data:
        raise Refused("empty", "the payload is empty")
    try:
        payload = _Payload.FromString(data)
    except DecodeError:
        raise Refused("malformed", "the payload is not Sparkplug B protobuf") from None
    if payload.uuid == b"SPBV1.0_COMPRESSED":
        raise Refused("malformed", "the payload is compressed; turn that off at the edge node")
    return payload


def value_of(metric: Any, datatype: int) -> float:
    """NaN if it has none."""
    field = metric.WhichOneof("value")
    if metric.is_null or field is None:
        return nan
    value = getattr(metric, field)
    if type(value) is not int:
        return number(value)
    # Senders differ on whether a negative number fills the field or only its own width.
    if bits := _SIGNED_BITS.get(datatype):
        if field == "int_value":
            bits = min(bits, 32)
        half: int = 1 << bits - 1
        return (value + half) % (2 * half) - half
    return value & (1 << _UNSIGNED_BITS.get(datatype, 64)) - 1


def property_of(metric: Any, key: bytes) -> Any:
    """The value of the property with this lower-case name, or None."""
    if metric.HasField("properties"):
        for name, value in zip(metric.properties.keys, metric.properties.values, strict=False):
            if name.lower() == key and (field := value.WhichOneof("value")):
                return getattr(value, field)
    return None


def rebirth_request(now: float) -> bytes:
    milliseconds = max(0, int(now * 1000))
    payload = _Payload(timestamp=milliseconds)
    payload.metrics.add(
        name=b"Node Control/Rebirth", timestamp=milliseconds, datatype=_BOOLEAN, boolean_value=True
    )
    return bytes(payload.SerializeToString())
