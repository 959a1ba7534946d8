"""One recording that was found under several names: as a link, a hard link or a copy."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

from ..cases.case import Case
from ..cases.listing import is_reached_by_link
from ..storage.identity import Identity


def group_twins(cases: Iterable[Case], identities: Mapping[str, Identity]) -> list[list[Case]]:
    """Group the cases that show one recording, in the order in which they were found.

    A sample decides, so that a copy whose header was retouched is a twin too. A case that has no identity, since it
    cannot be read, has no twin.
    """
    groups: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for case in cases:
        identity = identities.get(case.name)
        groups[("sample", identity.sample) if identity else ("name", case.name)].append(case)
    return list(groups.values())


def leading_twin(twins: Iterable[Case], labelled: Container[str], known: Container[str]) -> Case:
    """The twin whose name the case goes by: the one that has labels, and else the real file.

    A pseudonym comes before both. Among copies, the real one is that under which something stored is `known`, and else
    the one in the fewest folders.
    """

    def precedence(case: Case) -> tuple[bool | int, ...]:
        name = case.name
        is_preferred = case.is_pseudonymous, name in labelled, not is_reached_by_link(case), name in known
        return *is_preferred, -name.count("/"), -len(name)

    return max(twins, key=precedence)
