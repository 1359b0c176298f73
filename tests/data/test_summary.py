from genelang.data.summary import summarise
from genelang.model.load import parse_model

EXPORT = "species A, B\n0 -> A @ 9\nA -> B @ 1\nB -> 0 @ 1\nstart steady"


def test_counts_too_large_to_fit_together_are_announced(read):
    assert "need some 350,000 states" in str(summarise(parse_model(EXPORT), [read("A,B\n499,699\n", model=EXPORT)]))
    assert "states" not in str(summarise(parse_model(EXPORT), [read("A,B\n49,69\n", model=EXPORT)]))
