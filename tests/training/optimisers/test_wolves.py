import numpy as np
import pytest

from greywatch_training.optimisers import wolves
from greywatch_training.recipe import Mutation
from greywatch_training.selection.selectors import to_bits


def test_a_step_follows_equations_3_to_11():
    # a = 1, r1 = 0.75 and r2 = 0.25 give A = 0.5 and C = 0.5. For X = 1 and leaders 4, 2 and -2:
    # D = 1, 0, 2; X1, X2, X3 = 3.5, 2, -3; their mean is 2.5 / 3.
    moved = wolves.encircle(
        np.array([[1.0]]), np.array([[4.0], [2], [-2]]), 1, np.full((3, 1, 1), 0.75), np.full((3, 1, 1), 0.25)
    )
    assert moved == pytest.approx(2.5 / 3)


def test_the_mutation_chance_follows_equation_12():
    assert [wolves.mutation_chance(t) for t in (0, 0.1, 1)] == pytest.approx(
        [0.51, 0.193940, 0.010023], abs=1e-6
    )


def test_equation_13_as_printed_always_restarts_the_wolf_and_the_other_range_shrinks():
    def share(mutation, elapsed):
        return wolves.mutated_dimensions(mutation, elapsed, (500, 41), np.random.default_rng(0)).mean()

    assert share(Mutation.printed, 0.05) == share(Mutation.printed, 0.95) == 1
    assert (
        share(Mutation.shrinking, 0.05)
        > 0.6
        > 0.35
        > share(Mutation.shrinking, 0.5)
        > share(Mutation.shrinking, 0.95)
    )


@pytest.mark.parametrize("mutation", [None, *Mutation])
def test_the_pack_finds_the_bottom_of_a_shifted_bowl(mutation):
    bound = np.full(5, 10.0)
    hunt = wolves.hunt(
        lambda pack: ((pack - 3) ** 2).sum(axis=1), -bound, bound, 20, 200, mutation, np.random.default_rng(0)
    )
    bests = list(hunt)
    assert (np.diff([best.fitness for best in bests]) <= 0).all()
    assert bests[-1].position == pytest.approx(3, abs=0.05)


def test_the_transfer_function_is_a_sigmoid_within_the_limits():
    rng, usable = np.random.default_rng(0), np.array([True, True, True, True, False])
    bits = to_bits(np.tile([9, 0.4, 0.5, 0.7, 9], (20_000, 1)), usable, 1, 5, rng)
    assert bits.mean(axis=0) == pytest.approx([1, 0.269, 0.5, 0.881, 0], abs=0.01)
    assert to_bits(np.array([[9.0] * 5, [-9.0] * 5]), usable, 1, 2, rng).sum(axis=1).tolist() == [2, 1]
