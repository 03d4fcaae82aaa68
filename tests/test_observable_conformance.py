"""Every observable passes `pes_core.observable_conformance`, on a cheap surface."""

import importlib
import inspect
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from instanton_models import Triatomic
from observable_models import LEPS, TradingBonds, WithARotor, saddle_with_rotor

from pes_core import load
from pes_core.observable_conformance import ObservableCase, Outcome, Stopped, checks_for
from pes_core.observing import Observable
from pes_data import Frame, Molecule
from pes_data.units import WAVENUMBER
from pes_delta import Corrected
from pes_dmc import QUICK_DIFFUSION, CorrectedZeroPoint, ZeroPointObservable, diffuse, explore, walk
from pes_gdml import KernelLearner
from pes_instanton import SplittingObservable, instanton_rates, tunnelling_splitting
from pes_pip import PolynomialLearner, ReactivePolynomialLearner
from pes_qct import CollisionObservable, Conditions, run_trajectories
from pes_rates import RateObservable, find_reaction, isotope_effect, rate_constants
from pes_sample import run_study
from pes_vpt import SpectrumObservable, anharmonic_spectrum

LIBRARIES = sorted(path.name for path in Path(__file__).parents[1].glob("packages/*/src/pes_*"))
# Observables that have no case, and why.
EXEMPT = {
    "SteeringObservable": "It trains networks, which needs torch and minutes, on many molecules."
}

FEW_WALKERS = {"walkers": 1000, "steps": 500, "dt": 0.2}
HEAT = [200, 300, 1500]
ROUGH_LEPS = "leps,H-H=107/0.75/1.9,sato=0.165"
TRIANGLE = Frame(Molecule.from_symbols("O H H"), np.array([[0, 0, 0], [1, 0, 0], [0.5, 0.8, 0]]))
HYDROXYL = Frame(Molecule.from_symbols("O H"), np.array([[0, 0, 0], [0, 0, 1.0]]))
TRADING = Frame(TRIANGLE.molecule, Triatomic.START)
H3_SADDLE = Frame(Molecule([1, 1, 1]), np.array([[0, 0, -0.93], [0, 0, 0], [0, 0, 0.93]]))
APART = Frame(Molecule.from_symbols("H H D"), np.array([[0, 0, 0], [0, 0, 0.74], [0, 0, 9.0]]))
ROTOR = Frame(Molecule.from_symbols("Cl H H O O F"), saddle_with_rotor(180))


def ratio_of(compute, from_logs=False):
    """For a method with no isotope effect of its own, the ratio is that of two runs."""

    def ratios(trial, isotopologue):
        other = replace(trial, molecule=isotopologue, folder=trial.folder / "isotopologue")
        other.folder.mkdir()
        first, second = compute(trial).values, compute(other).values
        return np.exp(first - second) if from_logs else first / second

    return ratios


def zero_point(trial, walkers=1000, steps=1000, dt=0.2, **more):
    surface = load("morse").surface(trial.molecule)
    settings = {"walkers": walkers, "steps": steps, "dt": dt, **more}
    state = diffuse(surface, trial.positions, checkpoint=trial.folder / "walk.h5", **settings)
    return Outcome(state.zero_point_energy / WAVENUMBER, state.error / WAVENUMBER)


def stopped_walk(trial):
    def save_and_stop(task, done, total):
        if task == "Diffusing" and done == 400:
            walk.CHECKPOINT_SECONDS = 0
        if task == "Diffusing" and done > 400:
            raise Stopped

    with patch.object(walk, "CHECKPOINT_SECONDS", walk.CHECKPOINT_SECONDS):
        zero_point(trial, progress=save_and_stop)


def splitting(trial, **settings):
    found = tunnelling_splitting(
        TradingBonds(4).surface(trial.molecule), trial.positions, **settings
    )
    return Outcome(np.log(found.splitting), found.gap.convergence_error / found.splitting)


def exchange(trial, **options):
    return find_reaction(load(LEPS).surface(trial.molecule), trial.positions, **options)


def instanton(trial):
    reaction = exchange(trial)
    forward, reverse = (instanton_rates(way, [250]) for way in (reaction, reaction.reversed()))
    errors = np.array([one.error for one in forward])
    logs = [np.log([one.rate for one in way]) for way in (forward, reverse)]
    return Outcome(logs[0], errors, logs[1])


def of_rates(rates, errors=None):
    errors = rates.errors if errors is None else errors
    return Outcome(rates.log_rate, errors, np.log(rates.reverse_rate))


def variational(trial, **options):
    return of_rates(rate_constants(exchange(trial, **options), HEAT))


def kinetic_isotope_effects(trial, isotopologue, **options):
    rates = rate_constants(exchange(trial, **options), HEAT)
    effect = isotope_effect(rates, isotopologue, load(LEPS).surface)
    return np.array([effect.of_channel, effect.per_site, effect.overall])


def reaction_with_rotor(molecule, positions, order):
    return find_reaction(WithARotor(molecule, np.argsort(order)), positions, reactants="H2 + ClO2F")


def variational_with_rotor(trial):
    reaction = reaction_with_rotor(trial.molecule, trial.positions, trial.order)
    return of_rates(rate_constants(reaction, HEAT, tunnelling="sct"))


def converged_to(module, tolerance, compute):
    """These methods converge themselves, and take no setting for it."""

    def tighter(trial):
        with patch(f"{module}._TOLERANCE", tolerance):
            return compute(trial)

    return tighter


def cross_section(trial, count=2000, dt=None):
    conditions = Conditions(collision_energy=1.0, b_max=2.0, dt=dt)
    surface = load(LEPS).surface(trial.molecule)
    path = trial.folder / "run.parquet"
    done = run_trajectories(surface, trial.positions, conditions, count, path=path)
    return Outcome(*done.cross_section())


def spectrum(trial):
    found = anharmonic_spectrum(load("morse").surface(trial.molecule), trial.positions)
    return Outcome(found.fundamentals / WAVENUMBER, found.fundamental_errors / WAVENUMBER)


def spectrum_with_short_steps(trial):
    with patch("pes_vpt.force_field._STEPS", (0.003,)):
        return spectrum(trial)


def studied(observable, learner, high, trial, **options):
    """Run a study with less of the sampling that its budget does not bound."""
    with (
        patch("pes_sample.study.errors._VARIANTS", 2),
        patch("pes_qct.observable._TRIAL_TRAJECTORIES", 100),
        patch("pes_dmc.observable.explore", partial(explore, walkers=300, steps=100)),
        patch.dict(QUICK_DIFFUSION, FEW_WALKERS),
    ):
        return run_study(observable, learner, high=high, folder=trial.folder / "study", **options)


def stopped_study(compute):
    """End a study as it reports its first round."""

    def stop(text):
        if " points: " in text:
            raise Stopped

    return partial(compute, remark=stop)


def zero_point_of_a_study(trial, samples=100, **options):
    observable = ZeroPointObservable(trial.start, samples, **FEW_WALKERS)
    return studied(observable, PolynomialLearner(5), load("morse"), trial, **options).result


def zero_point_study(trial, **options):
    found = zero_point_of_a_study(trial, **options)
    return Outcome(found.energy / WAVENUMBER, found.error / WAVENUMBER)


def corrected_zero_point_study(trial, budget=8, **options):
    low = zero_point_of_a_study(replace(trial, folder=trial.folder / "low"))
    observable = CorrectedZeroPoint(low, PolynomialLearner(5), **FEW_WALKERS)
    learner = Corrected(KernelLearner(), load("morse"))
    high = load("morse,depth=5.5")
    found = studied(observable, learner, high, trial, budget=budget, target=0, **options).result
    return Outcome(found.energy / WAVENUMBER, found.error / WAVENUMBER)


def splitting_study(trial, budget=10, **options):
    observable = SplittingObservable(trial.start, corrected=False)
    learner = Corrected(KernelLearner(), TradingBonds(4))
    study = studied(
        observable, learner, TradingBonds(4.2), trial, budget=budget, target=0, **options
    )
    return Outcome(study.values[:1], study.errors[:1])


def rate_study(trial, budget=11, **options):
    observable = RateObservable(trial.start, HEAT, tunnelling="sct")
    learner = Corrected(KernelLearner(), load(ROUGH_LEPS))
    found = studied(
        observable, learner, load(LEPS), trial, budget=budget, target=0, **options
    ).result
    return of_rates(found.rates, found.errors)


def collision_study(trial, budget=300, **options):
    rates = RateObservable(trial.start, HEAT, tunnelling="sct")
    learner = Corrected(ReactivePolynomialLearner(5), load(ROUGH_LEPS))
    study = studied(
        CollisionObservable(rates), learner, load(LEPS), trial, budget=budget, **options
    )
    found = study.result.rates
    return of_rates(found.rates, found.errors)


def spectrum_study(trial, budget=12, **options):
    learner = Corrected(KernelLearner(), load("morse"))
    high = load("morse,depth=5.5")
    study = studied(SpectrumObservable(trial.start), learner, high, trial, budget=budget, **options)
    found = study.result
    return Outcome(found.fundamentals / WAVENUMBER, found.fundamental_errors / WAVENUMBER)


def study_case(compute, start, tighter, **fields):
    """Which points a study takes depends on its input, so only its error bar binds."""
    return ObservableCase(
        compute,
        start,
        is_stochastic=True,
        examples=1,
        is_slow=True,
        tighter=partial(compute, **tighter),
        begun=stopped_study(compute),
        **fields,
    )


def exchange_case(**options):
    compute = partial(variational, **options)
    return ObservableCase(
        compute,
        H3_SADDLE,
        largest_error=0.01,
        tolerance=1e-3,
        examples=2,
        tighter=converged_to("pes_rates.rates", 0, compute),
        isotope_ratios=partial(kinetic_isotope_effects, **options),
        is_identity_reaction=True,
    )


METHODS = {
    "zero-point energy": ObservableCase(
        zero_point,
        TRIANGLE,
        largest_error=40,
        is_stochastic=True,
        examples=2,
        tighter=partial(zero_point, walkers=2000, steps=2000, dt=0.1),
        begun=stopped_walk,
        isotope_ratios=ratio_of(zero_point),
    ),
    "spectrum": ObservableCase(
        spectrum,
        TRIANGLE,
        largest_error=1,
        tolerance=0.01,
        tighter=spectrum_with_short_steps,
        isotope_ratios=ratio_of(spectrum),
    ),
    "splitting": ObservableCase(
        splitting,
        TRADING,
        largest_error=0.02,
        tolerance=3e-3,
        tighter=partial(splitting, temperature=40),
        isotope_ratios=ratio_of(splitting, from_logs=True),
    ),
    "instanton rate": ObservableCase(
        instanton,
        H3_SADDLE,
        largest_error=0.01,
        tolerance=1e-3,
        examples=2,
        tighter=converged_to("pes_instanton.thermal", 0.003, instanton),
        isotope_ratios=ratio_of(instanton, from_logs=True),
        is_identity_reaction=True,
    ),
    "rate": exchange_case(),
    "rate with a given symmetry number": replace(
        exchange_case(symmetry_number=1), examples=1, tighter=None
    ),
    "rate with a rotor": ObservableCase(
        variational_with_rotor,
        ROTOR,
        largest_error=0.01,
        tolerance=0.02,
        other_starts=[saddle_with_rotor(60)],
        examples=1,
        is_slow=True,
    ),
    "cross section": ObservableCase(
        cross_section,
        APART,
        largest_error=0.1,
        is_stochastic=True,
        examples=2,
        tighter=partial(cross_section, dt=0.05),
        begun=partial(cross_section, count=1200),
        isotope_ratios=ratio_of(cross_section),
    ),
}
STUDIES = {
    ZeroPointObservable: study_case(zero_point_study, HYDROXYL, {"samples": 200}, largest_error=20),
    CorrectedZeroPoint: study_case(
        corrected_zero_point_study, HYDROXYL, {"budget": 12}, largest_error=20
    ),
    SpectrumObservable: study_case(spectrum_study, TRIANGLE, {"budget": 16}, largest_error=5),
    SplittingObservable: study_case(splitting_study, TRADING, {"budget": 16}, largest_error=0.1),
    RateObservable: study_case(
        rate_study,
        H3_SADDLE,
        {"budget": 17},
        largest_error=0.2,
        tolerance=0.01,
        is_identity_reaction=True,
    ),
    CollisionObservable: study_case(
        collision_study,
        H3_SADDLE,
        {"budget": 400},
        largest_error=0.3,
        tolerance=0.01,
        is_identity_reaction=True,
    ),
}
CASES = METHODS | {observable.__name__: case for observable, case in STUDIES.items()}


@pytest.mark.parametrize(
    ("case", "check"),
    [
        pytest.param(case, check, id=f"{name}-{check.__name__}")
        for name, case in CASES.items()
        for check in checks_for(case)
    ],
)
def test_conformance(case, check):
    check(case)


def test_every_exported_observable_has_a_case():
    names = [name for name in LIBRARIES if name != "pes_nn" or find_spec("torch")]
    libraries = map(importlib.import_module, names)
    exported = [getattr(library, name) for library in libraries for name in library.__all__]
    observables = {
        one.__name__
        for one in exported
        if inspect.isclass(one) and issubclass(one, Observable) and not inspect.isabstract(one)
    }
    assert observables - EXEMPT.keys() == {observable.__name__ for observable in STUDIES}


def test_a_spectator_rotor_cancels_and_the_factors_say_what_they_did():
    reaction = reaction_with_rotor(ROTOR.molecule, saddle_with_rotor(60), range(6))
    gauche = rate_constants(reaction, HEAT, tunnelling="sct")
    harmonic = rate_constants(reaction, HEAT, tunnelling="sct", harmonic=True)
    assert [len(one.conformers) for one in gauche.structures.saddles] == [2]
    np.testing.assert_allclose(gauche.torsion_factor, 1, atol=0.03)
    product = gauche.torsion_factor * gauche.conformer_factor
    np.testing.assert_allclose(gauche.tst, product * harmonic.tst, rtol=1e-6)
    assert np.all(harmonic.torsion_factor == 1) and np.allclose(harmonic.conformer_factor, 1)
