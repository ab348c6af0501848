"""What a bisection says is left."""

from kit.features.search.countdown import Countdown
from kit.model.comparison import Comparison
from kit.model.samples import Pair, Sample


def test_the_steps_so_far_tell_the_time_that_is_left():
    pair = Pair(baseline=Sample(first_call=1), candidate=Sample(first_call=1), seconds=10)
    now = [0]
    countdown = Countdown(Comparison(baseline="a", candidate="b", pairs=[pair] * 4), lambda: now[0])
    said = []
    for untried in (15, 7, 3, 1, 0):
        countdown.begin(untried)
        said.append(countdown())
        now[0] += 20
    assert said == [
        "5 steps left, about 3 min",
        "4 steps left, about 100 s",
        "3 steps left, about 80 s",
        "2 steps left, about 60 s",
        "1 step left, about 40 s",
    ]
