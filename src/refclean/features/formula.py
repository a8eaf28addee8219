"""Formulas of spectral indices, such as ``(R800 - R670) / (R800 + R670)``."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from refclean.errors import OptionError

#: The wavelength of ``R800``, or the two ends of ``mean(690, 740)``, in nm.
Term = tuple[float, ...]

_BAND = re.compile(r"R(\d+)(?:_(\d+))?")
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_FUNCTIONS: dict[str, np.ufunc] = {"sqrt": np.sqrt, "log": np.log, "abs": np.abs}
_GRAMMAR = (
    "A formula has numbers, bands such as R800 (or R531_5 for 531.5 nm), + - * / ** and brackets, "
    "sqrt(), log(), abs(), and mean(690, 740) for the mean of a range."
)


@dataclass(frozen=True)
class Formula:
    """Arithmetic on reflectances. The text is interpreted here, and never run as Python."""

    text: str

    @cached_property
    def _tree(self) -> ast.expr:
        try:
            return ast.parse(self.text.strip(), mode="eval").body
        except (SyntaxError, AttributeError) as error:
            raise OptionError(f"The formula {self.text!r} cannot be read. {_GRAMMAR}") from error

    @cached_property
    def terms(self) -> list[Term]:
        """The reflectances that it uses."""
        found: dict[Term, float] = {}
        self(lambda term: found.setdefault(term, 1.0))
        if not found:
            raise OptionError(f"The formula {self.text!r} uses no band. {_GRAMMAR}")
        return list(found)

    @cached_property
    def needs_scale(self) -> bool:
        """Whether its value changes when all reflectances are multiplied by one factor."""
        trials = np.random.default_rng(0).uniform(0.05, 0.9, (len(self.terms), 32))
        plain, scaled = (
            self(dict(zip(self.terms, factor * trials, strict=True)).__getitem__)
            for factor in (1, 100)
        )
        return not np.allclose(plain, scaled, equal_nan=True)

    def __call__(self, reflectance: Callable[[Term], Any]) -> Any:
        """Work it out from each term's values. Where any step is undefined, it is NaN."""
        with np.errstate(all="ignore"):
            return _finite(self._value(self._tree, reflectance))

    def _value(self, node: ast.expr, reflectance: Callable[[Term], Any]) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return np.float32(number)
            case ast.Name(id=name) if band := _BAND.fullmatch(name):
                return reflectance((float(f"{band[1]}.{band[2] or 0}"),))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._value(operand, reflectance)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                sides = self._value(left, reflectance), self._value(right, reflectance)
                value = _OPERATORS[type(op)](*sides)
                # Infinity must not turn back into a number further on, as 1 / inf would.
                return _finite(value) if isinstance(op, ast.Div | ast.Pow) else value
            case ast.Call(func=ast.Name(id=name), args=[inner], keywords=[]) if name in _FUNCTIONS:
                return _finite(_FUNCTIONS[name](self._value(inner, reflectance)))
            case ast.Call(
                func=ast.Name(id="mean"),
                args=[ast.Constant(int() | float() as low), ast.Constant(int() | float() as high)],
                keywords=[],
            ) if low < high:
                return reflectance((float(low), float(high)))
        raise OptionError(f"The formula {self.text!r} cannot use {ast.unparse(node)!r}. {_GRAMMAR}")


def _finite(values: Any) -> Any:
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values
