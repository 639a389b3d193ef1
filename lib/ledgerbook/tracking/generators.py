"""The global random generators of Python, NumPy and torch, as a job gets them.

A job starts from the state that the notebook seeded, and depends on it only if it draws from it.
A generator that nobody seeded is seeded from the job's key, so that the result can be repeated.
"""

import contextlib
import functools
import hashlib
import importlib
import random
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ledgerbook import importing
from ledgerbook.files import json_digest

UNSEEDED = "unseeded"


class _Python:
    module = "random"
    seeder = "seed"
    has_been_seeded = False

    def is_seeded(self) -> bool:
        return self.has_been_seeded

    def state(self) -> Any:
        return random.getstate()

    def restore(self, state: Any) -> None:
        random.setstate(state)

    def seed(self, number: int) -> None:
        self.restore(random.Random(number).getstate())

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        before = self.state(), self.has_been_seeded
        try:
            yield
        finally:
            state, self.has_been_seeded = before
            self.restore(state)


class _NumPy(_Python):
    module = "numpy.random"

    def is_seeded(self) -> bool:
        return sys.modules[self.module].get_bit_generator().seed_seq is None

    def state(self) -> Any:
        name, words, *rest = sys.modules[self.module].get_state()
        return name, words.tolist(), *rest

    def restore(self, state: Any) -> None:
        sys.modules[self.module].set_state(state)

    def seed(self, number: int) -> None:
        self.restore(sys.modules[self.module].RandomState(number).get_state())

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        module = sys.modules[self.module]
        generator, state = module.get_bit_generator(), self.state()
        module.set_bit_generator(module.MT19937())
        try:
            yield
        finally:
            module.set_bit_generator(generator)
            self.restore(state)


class _Torch(_Python):
    module = "torch"
    seeder = "manual_seed"

    def is_seeded(self) -> bool:
        return bool(sys.modules["torch"].initial_seed() < 2**32)  # Its own seeds are longer.

    def state(self) -> Any:
        torch = sys.modules["torch"]
        return torch.initial_seed(), torch.get_rng_state().numpy().tobytes().hex()

    def restore(self, state: Any) -> None:
        torch = sys.modules["torch"]
        self.seed(state[0])
        torch.set_rng_state(torch.frombuffer(bytearray.fromhex(state[1]), dtype=torch.uint8))

    def seed(self, number: int) -> None:
        sys.modules["torch"].random.manual_seed(number)  # This reaches the GPUs too.


_GENERATORS = {each.module: each for each in (_Python(), _NumPy(), _Torch())}


@functools.cache
def install_hook() -> None:
    """Note when Python's generator is seeded, since it alone keeps no sign of that."""
    original = random.seed

    @functools.wraps(original)
    def seed(a: Any = None, version: int = 2) -> None:
        _GENERATORS["random"].has_been_seeded = a is not None
        original(a, version)

    seed.__module__, seed.__qualname__ = "random", "seed"  # So that it is pickled by name.
    random.seed = seed


@dataclass(frozen=True)
class Seeds:
    """The `states` of the generators that the notebook has seeded, for the job at one `place`.

    The first job of a call gets them as they are. Each other gets seeds of its own from them, or
    else repeats would all draw the same numbers.
    """

    states: Mapping[str, Any]
    place: int = 0

    @classmethod
    def of_notebook(cls) -> "Seeds":
        loaded = (x for x in _GENERATORS.values() if sys.modules.get(x.module))
        return cls({each.module: each.state() for each in loaded if each.is_seeded()})

    def digest(self, name: str) -> str:
        if name not in self.states:
            return UNSEEDED
        return hashlib.sha256(repr((self.states[name], self.place)).encode()).hexdigest()

    def _start(self, name: str, key: str) -> None:
        if name in self.states and self.place == 0:
            _GENERATORS[name].restore(self.states[name])
        else:
            source = self.digest(name) if name in self.states else key
            _GENERATORS[name].seed(int(json_digest(source)[:8], 16))

    @contextlib.contextmanager
    def for_job(self, key: str, on_gpu: bool) -> Iterator[dict[str, str]]:
        """Set the generators for the block. The dict that it gives gains those drawn from."""
        drawn: dict[str, str] = {}
        with contextlib.ExitStack() as stack:

            def set_up(name: str) -> None:
                stack.enter_context(_GENERATORS[name].kept())
                self._start(name, key)
                # Draws on a GPU leave no sign in the state that is watched.
                stack.enter_context(self._watching(name, drawn, on_gpu and name == "torch"))

            for name in ("numpy.random", "random"):
                importlib.import_module(name)
                set_up(name)
            if sys.modules.get("torch"):
                set_up("torch")
            else:  # It takes seconds to import, and a job that could use it may do without.
                stack.enter_context(importing.watching("torch", set_up))
            yield drawn

    @contextlib.contextmanager
    def _watching(self, name: str, drawn: dict[str, str], is_assumed: bool) -> Iterator[None]:
        generator, module = _GENERATORS[name], sys.modules[name]
        seeder = generator.seeder
        original = getattr(module, seeder)
        first = generator.state()
        is_reseeded = False

        @functools.wraps(original)
        def seed(*arguments: Any, **keywords: Any) -> Any:
            nonlocal is_reseeded
            if not is_reseeded and generator.state() != first:
                drawn[name] = self.digest(name)
            is_reseeded = True
            return original(*arguments, **keywords)

        setattr(module, seeder, seed)
        try:
            yield
        finally:
            setattr(module, seeder, original)
        if not is_reseeded and (is_assumed or generator.state() != first):
            drawn[name] = self.digest(name)
