import tracemalloc

from asynccrawl import Scheduler, Spider
from asynccrawl.report import Stats
from asynccrawl.scheduler.intake import Intake
from asynccrawl.scheduler.store import Done


def test_a_policy_of_the_users_own_leaves_no_links_in_memory():
    class Own(Scheduler):
        def push(self, request):
            super().push(request)

    intake = Intake(Own(), Spider(print)._plan.scope, Stats(), None)
    tracemalloc.start()
    try:
        for page in range(50):
            entries = intake.links([f"https://a.test/{page}/{link}/{'x' * 1000}" for link in range(20)], 1)
            intake.stored(Done(entries, [], 0))
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert len(entries) == 20
    assert held < 300_000
