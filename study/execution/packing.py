"""Groups fits into packs, one per Tune trial, and decides what happens to the fits of a worker that died."""

from collections import Counter, deque
from dataclasses import dataclass, replace

from study.execution.resources import Request
from study.plan.fit import Fit
from study.store.entries import Store
from study.store.records import Progress
from study.worker.last_words import take_last_words

_MOST_IN_A_PACK = 32
# About two seconds of one core: more than a Tune trial costs, and too little to leave another core idle for long.
_WORK_OF_A_CPU_PACK = 100
_MOST_STRIKES = 3
_SILENT_DEATH = "its process kept dying without an error: it was killed, as when memory runs out, or it called os._exit"


@dataclass(frozen=True)
class Terms:
    """How a fit is run.

    Attributes:
        alone: Whether it gets a pack to itself.
        lanes: The most concurrent fits on its GPU.
        cpu_factor: How many times its cores it reserves, so that fewer fits share the node's memory.
    """

    alone: bool = False
    lanes: int | None = None
    cpu_factor: int = 1


@dataclass(frozen=True)
class Pack:
    fits: list[Fit]
    terms: Terms


class Packer:
    """Pretrainings go first and then the longest fits; none goes before the pretraining that it awaits.

    `request` and `slots` may be changed as the cluster grows.
    """

    def __init__(self, store: Store, fits: list[Fit], request: Request, slots: int) -> None:
        self._store = store
        self.request = request
        self.slots = slots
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

    def ready(self, parallel: bool) -> list[Fit]:
        """The waiting data-parallel fits, or the others, that await no unfinished pretraining."""
        return [fit for fit in self.waiting if fit.start not in self._unfinished and (fit.workers > 1) == parallel]

    def take(self, parallel: bool) -> Pack | None:
        """The next pack of data-parallel fits, or of the others, if any is ready."""
        if not self._dealt:
            ready = self.ready(parallel)
            self._dealt.extend(self._deal(ready) if ready else [])
            taken = {fit.key for pack in self._dealt for fit in pack.fits}
            self.waiting = [fit for fit in self.waiting if fit.key not in taken]
        return self._dealt.popleft() if self._dealt else None

    def _deal(self, ready: list[Fit]) -> list[Pack]:
        terms = self._terms[ready[0].key]
        is_awaited = ready[0].key in self._awaited
        # Fits wait for a pretraining until its whole pack is done, so it shares a pack only with other pretrainings.
        alike = [fit for fit in ready if self._terms[fit.key] == terms and (fit.key in self._awaited) == is_awaited]
        if terms.alone:
            return [Pack(alike[:1], terms)]
        if not self.request.gpu:
            most = min(_MOST_IN_A_PACK, len(alike) // (2 * self.slots), int(_WORK_OF_A_CPU_PACK / (alike[0].work + 1)))
            return [Pack(alike[: max(most, 1)], terms)]
        packs = [Pack([], terms) for _ in range(min(self.slots, len(alike)))]
        for fit in alike[: self.slots * _MOST_IN_A_PACK]:
            min(packs, key=lambda pack: (sum(other.work for other in pack.fits), len(pack.fits))).fits.append(fit)
        return packs

    def settle(self, pack: Pack, setback: str | None = None) -> None:
        """Call when the pack's trial has ended, in any way. Each unfinished fit waits for another try, or fails."""
        undone: dict[str, Progress] = {}
        for fit in pack.fits:
            if self._store.record(fit.key):
                self._unfinished.discard(fit.key)
                continue
            progress = self._store.progress(fit.key) or Progress()
            if progress.error is None:
                undone[fit.key] = replace(progress, setback=progress.setback or setback)
            else:
                self._abandon_dependents(fit)
        were_running = [key for key, progress in undone.items() if progress.began is not None] or list(undone)[:1]
        lacked_memory = any(progress.out_of_memory for progress in undone.values())
        culprits = {key: cause for key in undone if (cause := take_last_words(self._store, key))}
        for fit in reversed([fit for fit in pack.fits if fit.key in undone]):
            failure = None
            if fit.key in culprits:
                failure = self._after_crash_or_hang(fit, undone[fit.key], culprits[fit.key])
            elif lacked_memory and self.request.gpu:
                failure = self._after_gpu_ran_out(fit, undone[fit.key], len(were_running))
            elif fit.key in were_running and not culprits:
                failure = self._after_death(fit, undone[fit.key], len(were_running))
            if failure:
                self._store.update_progress(fit.key, error=failure)
                self._abandon_dependents(fit)
            else:
                self._store.delete("progress", fit.key)
                self.waiting.insert(0, fit)

    def _after_gpu_ran_out(self, fit: Fit, progress: Progress, concurrent: int) -> str | None:
        """The fit is retried with half as many fits on the GPU. Returns the cause if it has to fail instead."""
        terms = self._terms[fit.key]
        if concurrent > 1:
            self._terms[fit.key] = replace(terms, lanes=concurrent // 2)
        elif progress.out_of_memory:
            if terms.alone:
                remedy = "lower batch_size or image_size, or set workers"
                return f"it needs more memory than a whole GPU has; {remedy} ({progress.setback})"
            self._terms[fit.key] = replace(terms, alone=True)
        return None

    def _after_crash_or_hang(self, fit: Fit, progress: Progress, cause: str) -> str | None:
        """The fit is known to have ended its process. It is retried alone, and the other fits lose nothing."""
        self._forgive_if_saved(fit, progress)
        self._strikes[fit.key] += 1
        self._terms[fit.key] = replace(self._terms[fit.key], alone=True)
        return cause if self._strikes[fit.key] >= _MOST_STRIKES else None

    def _forgive_if_saved(self, fit: Fit, progress: Progress) -> bool:
        """Whether the fit has saved a new checkpoint, which clears its strikes."""
        if progress.saved_at <= self._saved_at.get(fit.key, 0):
            return False
        self._saved_at[fit.key] = progress.saved_at
        self._strikes[fit.key] = 0
        return True

    def _after_death(self, fit: Fit, progress: Progress, concurrent: int) -> str | None:
        """A death counts against a fit unless it has saved a new checkpoint, so losing spot nodes fails nothing."""
        if self._forgive_if_saved(fit, progress) and progress.setback is None:
            return None
        self._strikes[fit.key] += 1
        strikes, terms = self._strikes[fit.key], self._terms[fit.key]
        if strikes >= _MOST_STRIKES and terms.alone:
            return progress.setback or f"{_SILENT_DEATH}; see ray.log"
        # Alone, it cannot take other fits down again. With more cores, fewer fits share the node's memory with it.
        needs_memory = not self.request.gpu and (strikes > 1 or progress.out_of_memory)
        alone = terms.alone or concurrent == 1 or strikes > 1
        self._terms[fit.key] = replace(terms, alone=alone, cpu_factor=terms.cpu_factor * (2 if needs_memory else 1))
        return None

    def _abandon_dependents(self, failed: Fit) -> None:
        for fit in [fit for fit in self.waiting if fit.start == failed.key]:
            self.waiting.remove(fit)
            self._store.update_progress(fit.key, error=f"it awaits {failed.name}, which failed")
            self._abandon_dependents(fit)
