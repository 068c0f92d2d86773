from orefine_sdk import TEXT, testing


def test_both_images_are_put_in_lower_case() -> None:
    table = testing.Table("SHOP.CUSTOMERS", {"EMAIL": TEXT})
    update = {"op": "u", "before": {"EMAIL": "Old@Example.com"}, "after": {"EMAIL": None}}
    changes = testing.run({"column": "EMAIL"}, table, [update])
    assert changes == [{"op": "u", "before": {"EMAIL": "old@example.com"}, "after": {"EMAIL": None}}]
