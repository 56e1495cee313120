from benchmarks.side_by_side import Bench, Row


def test_contenders_take_turns_in_both_orders(tmp_path):
    calls = []
    contenders = {name: lambda name=name: calls.append(name) or len(calls) for name in "ab"}
    assert Bench(None, tmp_path, repeats=2).alternate(contenders) == {"a": [1, 4], "b": [2, 3]}


def test_a_row_gives_the_median_of_paired_ratios_and_owns_up_to_a_miss():
    row = Row("Work", "s", "Peer", ours=[1, 2, 4], theirs=[3, 3, 4], target=2)
    assert str(row) == "| Work | Peer | 2 s | 3 s | 1.5 [1, 3] | 2, missed |"
