"""Asserting the route that a call takes."""

from contextlib import contextmanager

from cann_ops._core.plan.explain import tracing

# Engines that take over from a general one, for some types and layouts, unless that one is forced.
SPECIAL_CASES = {"row sampler": "sampler", "byte separable": "separable"}


@contextmanager
def expecting(engine, preferred=None):
    """Every plan that runs meanwhile must take this engine, and one must run. Gives the plans."""
    with tracing(preferred) as plans:
        yield plans
    # ndimage converts cval by a plan of its own, of rank 0, or for a complex one of rank 1.
    plans[:] = [plan for plan in plans if plan.axes not in [(), ("identity",)]] or plans
    taken = {plan.engine for plan in plans}
    if preferred != engine:
        taken = {engine if SPECIAL_CASES.get(each) == engine else each for each in taken}
    assert taken == {engine}, [str(plan) for plan in plans]


def forcing(engine):
    """As `expecting`, and the planner takes the engine however small the call is."""
    return expecting(engine, preferred=engine)


@contextmanager
def calls_of(module, name):
    """Gives the arguments of each call of a kernel, for operators that have no planner."""
    calls, function = [], getattr(module, name)
    setattr(module, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    try:
        yield calls
    finally:
        setattr(module, name, function)
