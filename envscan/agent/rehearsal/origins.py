"""Where the job's data comes from. Such a function is never called: its sizes give the stand-in's shape."""

from envscan.agent.rehearsal import values
from envscan.agent.rehearsal.forms import Constant, Data, Form, Made, Row
from envscan.agent.rehearsal.state import matches

MYPY = False
if MYPY:
    from typing import Any


def data_of(made: Made, sources: "list[dict[str, Any]]") -> "Data | None":
    """None for any other call."""
    is_a_method = any(isinstance(each, (Data, Made)) for each in made.callee.walk())
    if is_a_method and not made.name.startswith(("numpy.random.default_rng.", "numpy.random.RandomState.")):
        return None
    if made.name == "numpy.arange":
        return _range(made)
    row = next((each for each in sources if matches([made.name], each["calls"])), None)
    return _listed(made, row) if row else None


def _listed(made: Made, row: "dict[str, Any]") -> Data:
    things = {name: getattr(each, "thing", None) for name, each in made.keywords.items()}
    is_asked_for = all(things.get(each) is True for each in row.get("with", ()))
    if not is_asked_for or any(each in things for each in row.get("unless", ())):
        return Data(name=made.name)
    shape = _shape(made, row)
    found = Data(row["makes"], shape, made.name)
    if "choices" in row:
        found.choices = _given(made, row["choices"])
    if "levels" in row:
        *places, default = row["levels"]
        found.levels = _count(_given(made, places) or Constant(default)) or 0
    return found


def _shape(made: Made, row: "dict[str, Any]") -> "tuple[int | None, ...] | None":
    """None also where the job chooses the class of the items."""
    given = [getattr(each, "thing", None) for each in made.positional]
    if "dtype" in made.keywords or any(values.is_class(each) or type(each) is str for each in given[1:]):
        return None
    sizes = list(made.positional) if row.get("spread") else []
    for *places, default in row.get("sizes", ()):
        size = _given(made, places) or Row(map(Constant, default), tuple)
        if not (isinstance(size, (Row, Constant)) or row.get("counts")):
            return None
        sizes.append(size)
    counts = [_count(part) for each in sizes for part in (each.parts if isinstance(each, Row) else [each])]
    return tuple(counts) if row.get("spread") or "sizes" in row else None


def _range(made: Made) -> Data:
    ends: "list[Any]" = [getattr(each, "thing", None) for each in made.positional]
    if made.keywords or not 0 < len(ends) < 4 or not all(type(each) in (int, float) for each in ends):
        return Data("numpy.arange(SHAPE[0])", None, made.name)
    start, stop, step = ([0] * (len(ends) == 1) + ends + [1])[:3]
    code = "numpy.arange(SHAPE[0])" + " / 4" * any(type(each) is float for each in ends)
    return Data(code, (int(-((start - stop) // (step or 1))),), made.name)


def _given(made: Made, places: "list[Any]") -> "Form | None":
    """By one of these keywords or positions."""
    by_place: "dict[Any, Form]" = dict(enumerate(made.positional))
    by_place.update(enumerate(made.positional, -len(made.positional)))
    by_place.update(made.keywords)
    return next((by_place[each] for each in places if each in by_place), None)


def _count(form: Form) -> "int | None":
    return form.thing if isinstance(form, Constant) and type(form.thing) is int else None
