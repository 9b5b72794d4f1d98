"""Mutations that keep a report well typed. Changed bytes alone would seldom get past its decoder."""

import json
import random
from collections.abc import Iterator, Mapping
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from envscan.model.facts.snapshot import Snapshot

_TEXTS = (
    *("", " ", "\n", "\0", "\udc80", "\ud800", "²", "{x}", "%s", "(", "\\", "'", "-", ".", "..", "/", "C:\\"),
    *"0 8.6 12.4 2.1.0+cu121 535.104.05 1.x 1!2 >=1,<2 ===x sm_ sm_90a linux win32 darwin".split(),
    *"torch dgl numpy torchvision nvidia-cudnn-cu12 libcudnn.so.9 LD_LIBRARY_PATH PYTHONPATH".split(),
    "9" * 5000,
)
_NUMBERS = (0, 1, -1, 2, 8, 18, 100, 1 << 31, 10**30, 10**400)

_Slot = tuple[Any, Any, Any]  # container, key, the type of what it holds


def mutate(report: bytes, seed: int) -> bytes:
    """Raises ValueError if `report` is no longer one."""
    chance = random.Random(seed)
    try:
        document = json.loads(report)
        slots = list(_slots(document, "snapshot", Snapshot))
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("not a report") from error
    texts = [holder[key] for holder, key, kind in slots if kind is str]
    # Drawing the field first keeps a long list of packages from taking all the turns.
    by_field: dict[Any, list[_Slot]] = {}
    for slot in slots[1:]:
        by_field.setdefault((slot[1] if isinstance(slot[1], str) else "", slot[2]), []).append(slot)
    for group in chance.sample(list(by_field.values()), min(len(by_field), chance.randint(1, 12))):
        holder, key, kind = chance.choice(group)
        holder[key] = _value(kind, chance, texts or [""])
    return json.dumps(document).encode()


def _slots(holder: Any, key: Any, kind: Any) -> Iterator[_Slot]:
    yield holder, key, kind
    value = holder[key]
    if value is None:
        return
    if get_origin(kind) in (Union, UnionType):
        kind = get_args(kind)[0]
    if get_origin(kind) is tuple:
        inner = dict.fromkeys(range(len(value)), get_args(kind)[0])
    elif get_origin(kind) in (dict, Mapping):
        inner = dict.fromkeys(value, get_args(kind)[1])
    else:
        inner = {name: kind.__annotations__[name] for name in getattr(kind, "_fields", ()) if name in value}
    for name, inner_kind in inner.items():
        yield from _slots(value, name, inner_kind)


def _value(kind: Any, chance: random.Random, texts: list[str]) -> Any:
    def another(inner: Any) -> Any:
        return _value(inner, chance, texts)

    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        return chance.choice(arguments) if chance.random() < 0.9 else another(type(arguments[0]))
    if origin in (Union, UnionType):
        return another(arguments[0]) if chance.random() < 0.7 else None
    if origin is tuple:
        return [another(arguments[0]) for _ in range(chance.randint(0, 2))]
    if origin in (dict, Mapping):
        return {another(str): another(arguments[1]) for _ in range(chance.randint(0, 2))}
    if hasattr(kind, "_fields"):
        given = [name for name in kind._fields if name not in kind._field_defaults or chance.random() < 0.7]
        return {name: another(kind.__annotations__[name]) for name in given}
    if kind is str:
        return chance.choice(_TEXTS if chance.random() < 0.6 else texts)
    if kind is float:
        return chance.choice((0.5, -1.5, float("inf"), float("nan"), *_NUMBERS))
    return chance.choice((False, True) if kind is bool else _NUMBERS)
