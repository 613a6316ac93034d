"""Flags as LIBSVM's programs take them: before the files, each apart from its value, and including -h and -w-1."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple


class LibsvmFlag(NamedTuple):
    default: Any
    #: What the flag takes, for error messages.
    description: str = "a number"
    accepts: Callable[[float], bool] = lambda value: True
    n_values: int = 1
    #: The words that it takes, if it takes no number.
    words: tuple[str, ...] = ()


SWITCH = LibsvmFlag(False, "nothing", n_values=0)
FILE = LibsvmFlag(None, "a file")
PAIR = LibsvmFlag(None, "two numbers", n_values=2)
_WEIGHT_LABEL = LibsvmFlag(None, "a label joined to it, as in -w1 or -w-1")


def choice(*, n_choices: int, default: int) -> LibsvmFlag:
    description = "0 or 1" if n_choices == 2 else f"a whole number from 0 to {n_choices - 1}"
    return LibsvmFlag(default, description, lambda value: value in range(n_choices))


def one_of(default: str, *others: str) -> LibsvmFlag:
    return LibsvmFlag(default, " or ".join([default, *others]), words=(default, *others))


def positive(*, default: float) -> LibsvmFlag:
    return LibsvmFlag(default, "a number above 0", lambda value: value > 0)


def non_negative(*, default: float) -> LibsvmFlag:
    return LibsvmFlag(default, "a number of at least 0", lambda value: value >= 0)


def parse_arguments(
    program: str, arguments: list[str], flags: dict[str, LibsvmFlag], file_names: list[str]
) -> tuple[dict[str, Any], list[str]]:
    """Return each flag's value, and the files. One whose name is in brackets may be left out.

    The value of "w" is a dict of weights by label. Weights that are given twice for a label multiply.
    """
    usage = f"Usage: riskmin {program} [options] {' '.join(file_names)}. Try --help."
    values: dict[str, Any] = {name: {} if name == "w" else flag.default for name, flag in flags.items()}
    rest = list(arguments)
    while rest and _is_flag(rest[0]):
        word = rest.pop(0)
        name = "w" if word.startswith("-w") else word[1:]
        if name not in flags:
            raise ValueError(f"{program} has no option {word}. {usage}")
        flag = flags[name]
        if len(rest) < flag.n_values:
            raise ValueError(f"{word} needs {flag.description}. {usage}")
        texts = [rest.pop(0) for _ in range(flag.n_values)]
        if name == "w":
            label = _parse_number(word[2:], "-w", _WEIGHT_LABEL)
            values["w"][label] = values["w"].get(label, 1.0) * _parse_number(texts[0], word, flag)
        else:
            values[name] = _parse_value(texts, word, flag)

    for word in rest:
        if _is_flag(word):
            raise ValueError(f"options go before the files, but {word} comes after. {usage}")
    n_required = sum(not name.startswith("[") for name in file_names)
    if not n_required <= len(rest) <= len(file_names):
        raise ValueError(f"{program} was given {len(rest)} {'file' if len(rest) == 1 else 'files'}. {usage}")
    return values, rest


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _parse_value(texts: list[str], word: str, flag: LibsvmFlag) -> Any:
    if flag is SWITCH:
        return True
    if flag.words and texts[0] not in flag.words:
        raise ValueError(f"{word} needs {flag.description}, not {texts[0]!r}.")
    if flag is FILE or flag.words:
        return texts[0]
    numbers = [_parse_number(text, word, flag) for text in texts]
    return numbers if flag is PAIR else numbers[0]


def _parse_number(text: str, word: str, flag: LibsvmFlag) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not (math.isfinite(value) and flag.accepts(value)):
        raise ValueError(f"{word} needs {flag.description}, not {text!r}.")
    return value
