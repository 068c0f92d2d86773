from orefine_sdk import CLOB, testing


def test_lines_are_counted() -> None:
    table = testing.Table("SHOP.PAGES", {"BODY": CLOB})
    changes = testing.run({"column": "BODY"}, table, [{"op": "c", "after": {"BODY": "one\ntwo\n"}}])
    assert changes == [{"op": "c", "after": {"BODY": {"LINES": 2}}}]
