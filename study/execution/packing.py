"""Which fits go to a worker next, in packs, and what becomes of those whose worker died. Knows nothing of Ray."""

from collections import Counter, deque
from dataclasses import dataclass, replace

from study.execution.resources import Request
from study.fit import Fit
from study.progress import record_failure
from study.store import Store

_MOST_IN_A_PACK = 32
# About two seconds of one core: more than a Tune trial costs, and too little to leave another core idle for long.
_WORK_OF_A_CPU_PACK = 100
_MOST_STRIKES = 3


@dataclass(frozen=True)
class Terms:
    """How a fit is run. `lanes` caps its company on a GPU; `room` multiplies the cores that it keeps from others."""

    alone: bool = False
    lanes: int | None = None
    room: int = 1


@dataclass(frozen=True)
class Pack:
    fits: list[Fit]
    terms: Terms


class Packer:
    """Pretrainings go first and then the longest fits; none goes before the pretraining that it awaits."""

    def __init__(self, store: Store, fits: list[Fit], request: Request, slots: int) -> None:
        self._store, self._request, self._slots = store, request, slots
        self._awaited = {fit.start for fit in fits if fit.awaits}
        self.waiting: list[Fit] = []
        self._unfinished: set[str] = set()
        self._terms: dict[str, Terms] = {}
        self._dealt: deque[Pack] = deque()
        self._strikes: Counter[str] = Counter()
        self._saved_at: dict[str, int] = {}
        for fit in sorted(fits, key=lambda fit: (fit.key not in self._awaited, -fit.work)):
            self.add(fit)

    def add(self, fit: Fit) -> None:
        self.waiting.append(fit)
        self._unfinished.add(fit.key)
        self._terms[fit.key] = Terms(alone=fit.workers > 1)

    def take(self, parallel: bool) -> Pack | None:
        """The next pack of data-parallel fits, or of the others, if any is ready."""
        if not self._dealt:
            ready = [f for f in self.waiting if f.start not in self._unfinished and (f.workers > 1) == parallel]
            self._dealt.extend(self._deal(ready) if ready else [])
            taken = {fit.key for pack in self._dealt for fit in pack.fits}
            self.waiting = [fit for fit in self.waiting if fit.key not in taken]
        return self._dealt.popleft() if self._dealt else None

    def _deal(self, ready: list[Fit]) -> list[Pack]:
        terms, is_awaited = self._terms[ready[0].key], ready[0].key in self._awaited
        # Fits wait for a pretraining until its whole pack is done, so it shares one only with its like.
        alike = [fit for fit in ready if self._terms[fit.key] == terms and (fit.key in self._awaited) == is_awaited]
        if terms.alone:
            return [Pack(alike[:1], terms)]
        if not self._request.gpu:
            most = min(_MOST_IN_A_PACK, len(alike) // (2 * self._slots), int(_WORK_OF_A_CPU_PACK / (alike[0].work + 1)))
            return [Pack(alike[: max(most, 1)], terms)]
        packs = [Pack([], terms) for _ in range(min(self._slots, len(alike)))]
        for fit in alike[: self._slots * _MOST_IN_A_PACK]:
            min(packs, key=lambda pack: (sum(other.work for other in pack.fits), len(pack.fits))).fits.append(fit)
        return packs

    def settle(self, pack: Pack, setback: str | None = None) -> None:
        """Once the pack's worker has ended, well or not: what it left undone goes back to wait, or fails."""
        undone = {}
        for fit in pack.fits:
            if self._store.read("records", fit.key):
                self._unfinished.discard(fit.key)
            elif (progress := self._store.read("progress", fit.key)) and "error" in progress.facts:
                self._abandon_dependents(fit)
            else:
                undone[fit.key] = ({"setback": setback} if setback else {}) | (progress.facts if progress else {})
        at_work = [key for key, facts in undone.items() if "began" in facts] or list(undone)[:1]
        lacked_memory = any(facts.get("out_of_memory") for facts in undone.values())
        for fit in reversed([fit for fit in pack.fits if fit.key in undone]):
            facts = undone[fit.key]
            if lacked_memory and self._request.gpu:
                failure = self._widen(fit, facts, len(at_work))
            else:
                failure = self._strike(fit, facts, len(at_work)) if fit.key in at_work else None
            if failure:
                record_failure(self._store, fit.key, failure)
                self._abandon_dependents(fit)
            else:
                self._store.delete("progress", fit.key)
                self.waiting.insert(0, fit)

    def _widen(self, fit: Fit, facts: dict, company: int) -> str | None:
        """A GPU ran out of memory with `company` fits on it, so each gets twice the share."""
        terms = self._terms[fit.key]
        if company > 1:
            self._terms[fit.key] = replace(terms, lanes=company // 2)
        elif facts.get("out_of_memory"):
            if terms.alone:
                return (
                    f"it does not fit a whole GPU; lower batch_size or image_size, or set workers ({facts['setback']})"
                )
            self._terms[fit.key] = replace(terms, alone=True)
        return None

    def _strike(self, fit: Fit, facts: dict, company: int) -> str | None:
        """A death counts against a fit unless it has saved new work, so a run of lost spot nodes fails nothing."""
        if facts.get("saved_at", 0) > self._saved_at.get(fit.key, 0):
            self._saved_at[fit.key], self._strikes[fit.key] = facts["saved_at"], 0
            if "setback" not in facts:
                return None
        self._strikes[fit.key] += 1
        strikes, terms = self._strikes[fit.key], self._terms[fit.key]
        if strikes >= _MOST_STRIKES and terms.alone:
            return facts.get("setback", "its process kept dying, as when memory runs out; see ray.log")
        # Alone, it cannot take others down again; with more cores, it has fewer neighbours in the node's memory.
        widens = not self._request.gpu and (strikes > 1 or facts.get("out_of_memory"))
        alone = terms.alone or company == 1 or strikes > 1
        self._terms[fit.key] = replace(terms, alone=alone, room=terms.room * (2 if widens else 1))
        return None

    def _abandon_dependents(self, failed: Fit) -> None:
        for fit in [fit for fit in self.waiting if fit.start == failed.key]:
            self.waiting.remove(fit)
            record_failure(self._store, fit.key, f"it awaits {failed.name}, which failed")
            self._abandon_dependents(fit)
