"""Finding saved state again after the config has renamed its owner."""

from collections.abc import Mapping, Sequence


def former_names(old: Mapping[str, Sequence[object]], new: Mapping[str, Sequence[object]]) -> dict[str, str]:
    """For each new name, the old name of the same thing, where one can be found.

    Each name comes with its marks, the most telling first. Two things are the same if they share a mark, and the best
    match wins. A single old one and a single new one that are left over are taken to be the same too.
    """
    scores = {
        (name, former): [mark == former_mark for mark, former_mark in zip(marks, former_marks, strict=True)]
        for name, marks in new.items()
        for former, former_marks in old.items()
    }
    found: dict[str, str] = {}
    for (name, former), score in sorted(scores.items(), key=lambda item: item[1], reverse=True):
        if any(score) and name not in found and former not in found.values():
            found[name] = former
    names, formers = new.keys() - found.keys(), old.keys() - found.values()
    if len(names) == len(formers) == 1:
        found[names.pop()] = formers.pop()
    return found
