"""Describes a module's public names, to compare with the record in public_api.txt."""

import enum
import inspect
from importlib import import_module
from pathlib import Path


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])


def describe(name, value):
    if isinstance(value, enum.EnumType):
        yield from (f"{name}.{member.name} = {member.value}" for member in value)
    elif callable(value):
        yield f"{name}{signature(value)}"
        for member, inner in sorted(vars(value).items()) if inspect.isclass(value) else ():
            if member == "__call__" or not member.startswith("_"):
                yield from describe(f"{name}.{member}", inner)
    else:
        yield f"{name} = {int(value)}" if isinstance(value, int) else name


def actual(module_name):
    module = import_module(module_name)
    return [
        line
        for name in sorted(module.__all__)
        for line in describe(f"{module_name}:{name}", getattr(module, name))
    ]


def recorded(module_name):
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    return [line for line in lines if line.startswith(f"{module_name}:")]
