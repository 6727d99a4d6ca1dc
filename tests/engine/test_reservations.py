"""The book of a hard limit, against a seeded model of an API server with late, lost and repeated writes."""

import random

from fleetshare.engine.reservations import Book, Reservation, growth
from fleetshare.engine.selectors import Requirement, matches

LIMIT = 10


def test_what_exists_never_passes_the_limit():
    admitted = refused = 0
    for seed in range(400):
        rng, book = random.Random(seed), Book({}, {})
        history, seen = (
            [{}],
            0,
        )  # of the store: by UID, the size and version; and how far the counter has seen
        in_flight = []
        for step in range(200):
            store, roll = history[-1], rng.random()
            if roll < 0.4:
                uid = rng.choice([*store, f"new-{step}"])
                size, version = store.get(uid, (0, 0))
                wanted = rng.randint(0, 6)
                if added := growth({"gpu": size}, {"gpu": wanted}):
                    reservation = Reservation(uid, added, {"gpu": size}, version, str(step))
                    if book.excess(uid, reservation, {"gpu": LIMIT}):
                        refused += 1
                        continue
                    admitted += 1
                    book.reserve(uid, reservation)
                in_flight.append((uid, wanted, version))
            elif roll < 0.75 and in_flight:
                uid, size, version = in_flight.pop(rng.randrange(len(in_flight)))
                if store.get(uid, (0, 0))[1] == version and rng.random() < 0.9:
                    history.append(store | {uid: (size, len(history))})
            else:
                seen = rng.randint(seen, len(history) - 1)
                view = history[seen]
                quiet = seen == len(history) - 1 and not in_flight  # as after the write deadline
                used = {"gpu": sum(size for size, _ in view.values())}
                book = book.recounted(
                    used, lambda uid, r, v=view, q=quiet: q or v.get(uid, (0, 0))[1] > r.after
                )
            assert sum(size for size, _ in history[-1].values()) <= LIMIT, seed
    assert admitted > 2000 and refused > 2000


def test_a_repeated_request_is_not_counted_twice():
    book, wanted = Book({"gpu": 6}, {}), Reservation("p", {"gpu": 4}, {}, 0, "first")
    book.reserve("p", wanted)
    assert book.excess("p", wanted, {"gpu": LIMIT}) == []
    assert book.excess("q", wanted, {"gpu": LIMIT}) == [("gpu", 4, 10, 10)]
    book.withdraw("p")
    assert book.excess("q", wanted, {"gpu": LIMIT}) == []


def test_only_keys_that_grow_are_checked():
    book = Book({"gpu": 99, "cpu": 1}, {})
    assert book.excess("p", Reservation("p", {"cpu": 1}, {"gpu": 99}, 7, ""), {"gpu": 1, "cpu": 2}) == []


def test_selectors():
    requirements = [
        Requirement("a", *rest)
        for rest in (("In", ("1",)), ("NotIn", ("1",)), ("Exists",), ("DoesNotExist",))
    ]
    assert [
        [matches([each], labels) for each in requirements] for labels in ({"a": "1"}, {"a": "2"}, {})
    ] == [
        [True, False, True, False],
        [False, True, True, False],
        [False, True, False, True],
    ]
