import numpy as np
import pytest

from greywatch_training.optimisers import grasshoppers


def test_the_social_force_repels_up_to_the_comfort_distance():
    # s(0) = 0.5 - 1; s(1) = 0.5 e^(-2/3) - e^-1; s is 0 where r = 3 ln 2.
    forces = grasshoppers.social_force(np.array([0, 1, 3 * np.log(2), 3]))
    assert forces == pytest.approx([-0.5, -0.111171, 0, 0.017881], abs=1e-6)


def test_c_falls_as_equation_12_says():
    assert [grasshoppers.shrinking_factor(k, 100) for k in (0, 50, 100)] == pytest.approx([1, 0.500005, 1e-5])


def test_a_step_follows_equation_11():
    # Three in a line, 5 apart, along (0.6, 0.8). The distances scale to 1 and 2, where s is -0.111171 and
    # -0.003537. With c = 0.5 and a range of 40, the sum of the forces is multiplied by 0.25 x 20.
    swarm, bound = np.array([[0.0, 0], [3, 4], [6, 8]]), np.full(2, 20.0)
    outwards = 5 * (0.111171 + 0.003537) * np.array([0.6, 0.8])
    expected = np.array([-outwards, [0, 0], outwards])
    assert grasshoppers.offsets(swarm, 0.5, -bound, bound) == pytest.approx(expected, abs=1e-5)


def test_a_swarm_on_one_spot_stays_finite():
    assert (grasshoppers.offsets(np.ones((4, 3)), 1, np.zeros(3), np.full(3, 2.0)) == 0).all()


@pytest.mark.parametrize(
    ("function", "bottom"),
    [
        (lambda x: ((x - 3) ** 2).sum(axis=1), (3, 3)),
        (lambda x: (x**2 - 10 * np.cos(2 * np.pi * x) + 10).sum(axis=1), (0, 0)),  # Rastrigin
        (lambda x: (x @ (1, 2) - 7) ** 2 + (x @ (2, 1) - 5) ** 2, (1, 3)),  # Booth
    ],
)
def test_the_swarm_finds_the_bottom_of_a_test_function(function, bottom):
    bound = np.full(2, 5.12)
    bests = list(grasshoppers.forage(function, -bound, bound, 20, 100, np.random.default_rng(0)))
    assert (np.diff([best.fitness for best in bests]) <= 0).all()
    assert bests[-1].position == pytest.approx(bottom, abs=0.01)
