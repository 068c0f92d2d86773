from decimal import Decimal

from orefine_sdk import NUMBER, TEXT, testing

KINDS = testing.Table("SHOP.KINDS", {"ID": NUMBER, "NAME": TEXT}, key=["ID"])
THINGS = testing.Table("SHOP.THINGS", {"ID": NUMBER, "KIND": NUMBER, "NAME": TEXT}, key=["ID"])


def test_state_lasts_from_call_to_call() -> None:
    stream = testing.Stream({"mode": "remember"}, [KINDS, THINGS])
    saw, name = {"ID": Decimal(1), "KIND": Decimal(5), "NAME": "saw"}, {"ID": Decimal(1), "NAME": "saw"}
    stream.send(KINDS, [{"op": "c", "after": {"ID": Decimal(5), "NAME": "tool"}}])
    assert stream.send(THINGS, [{"op": "c", "after": saw}]) == [
        {"op": "c", "after": saw | {"KIND_NAME": "tool"}},
        {"op": "c", "table": "NAMES", "after": name},
    ]
    stream.send(KINDS, [{"op": "t"}])
    assert stream.entries == 1
    assert stream.send(THINGS, [{"op": "d", "before": saw}]) == [
        {"op": "d", "before": saw | {"KIND_NAME": None}},
        {"op": "d", "table": "NAMES", "before": name},
    ]
    assert stream.entries == 0
