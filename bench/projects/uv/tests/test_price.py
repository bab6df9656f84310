from shop import price


def test_a_price_has_two_decimals() -> None:
    assert price(150) == "1.50"
