"""The hooks for a machine with no C++ compiler. They do what torch/hooks.cpp does, more slowly."""

import ctypes
import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey

from . import _switches
from ._hooks_gradients import backward_call, with_gradient
from ._route import Call, operators, tell
from ._torch import (
    HookedArrays,
    as_words_take,
    aten_operator,
    is_watched,
    needs_gradient,
    needs_tangent,
)


def is_hookable(name: str, key: str) -> bool:
    """An older PyTorch lacks some operators."""
    exists = name.startswith("aten::") and torch._C._dispatch_has_kernel(name)
    return exists and torch._C._dispatch_has_computed_kernel_for_dispatch_key(name, key)


class PythonHooks:
    language = "Python"

    def __init__(self) -> None:
        self.router, self.flags, self.arrays = ctypes.c_void_p(), 0, HookedArrays()
        self.library: Any = None

    def configure(self, router: ctypes.c_void_p, flags: int) -> None:
        self.router, self.flags = router, flags

    def serve(self, name: str, arguments: list[Any]) -> tuple[Tensor | None, Tensor | None]:
        """Both results are None if PyTorch's kernel must run."""
        router = self.router
        call = Call(
            name, self.arrays, [*map(as_words_take, arguments)], _switches.read() | self.flags
        )
        route = call.find(router)
        if route.outcome != 0:
            return None, None
        result, second, status = call.follow(router, route)
        tell(route.notice)
        return (None, None) if status else (result, second)

    def serves_gradient(self, name: str, arguments: list[Any]) -> bool:
        """If no winner does, PyTorch's operator runs whole, so this also records that call."""
        flags = _switches.read() | self.flags
        if backward_call(name, arguments, flags).is_served(self.router):
            return True
        Call(name, self.arrays, arguments, flags).is_served(self.router)
        return False

    def hook(self, name: str, key: str) -> Callable[..., Any]:
        operator = aten_operator(name)
        original = torch.library.get_kernel(operator, key)
        defaults = [(each.name, each.default_value) for each in operator._schema.arguments]
        is_above_autograd = key.startswith("Autograd")

        def kernel(keys: Any, *given: Any, **named: Any) -> Tensor:
            arguments = [*given, *(named.get(*each) for each in defaults[len(given) :])]
            result = None
            if is_above_autograd and (needs_gradient(given[1:]) or needs_tangent() or is_watched()):
                pass
            elif not is_above_autograd or not needs_gradient(given):
                result, _ = self.serve(name, arguments)
            elif self.serves_gradient(name, arguments):
                result = with_gradient(name, *arguments)
            return original.call_boxed(keys, *given, **named) if result is None else result

        def kernel_in_parts(keys: Any, *given: Any) -> Any:
            """PyTorch's kernel is asked for whatever no winner has made."""
            *arguments, wanted = given
            first, rest = (
                self.serve(name, [*arguments, mask]) if any(mask) else (None, None)
                for mask in ([wanted[0], False, False], [False, *wanted[1:]])
            )
            made = first[0], *(rest if wanted[1] else rest[::-1])
            left = [
                is_wanted and each is None for is_wanted, each in zip(wanted, made, strict=True)
            ]
            if any(wanted) and not any(left):
                return made
            theirs = original.call_boxed(keys, *arguments, left)
            return tuple(theirs[i] if each is None else each for i, each in enumerate(made))

        return kernel_in_parts if defaults[-1][0] == "output_mask" else kernel

    def install(self, key: str) -> None:
        """A composite operator is hooked at the autograd key too, or it would lose its gradient."""
        self.library = torch.library.Library("aten", "IMPL")
        register = functools.partial(self.library.impl, with_keyset=True, allow_override=True)
        for name in (each for each in operators() if is_hookable(each, key)):
            is_composite = aten_operator(name).has_kernel_for_dispatch_key(
                DispatchKey.CompositeImplicitAutograd
            )
            hooks = {
                each: self.hook(name, each) for each in [f"Autograd{key}"] * is_composite + [key]
            }
            for each, hook in hooks.items():
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # that a kernel is replaced
                    register(aten_operator(name), hook, each)

    def remove(self) -> None:
        self.library._destroy()
