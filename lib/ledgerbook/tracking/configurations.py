"""The global configuration of the common libraries, which a job gets as the notebook has it."""

import ast
import contextlib
import importlib
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from ledgerbook.project.fingerprints import parse
from ledgerbook.tracking.module_state import dotted, package_of

Options = dict[str, Any]


class _Library(NamedTuple):
    """Each function is given the library's module."""

    defaults: Callable[[Any], Options]
    current: Callable[[Any], Options]
    change: Callable[[Any, str, Any], object]


def _pandas_defaults(pandas: Any) -> Options:
    config = pandas._config.config
    shown = ("display.", "styler.", "plotting.", "io.", "mode.chained", "mode.string_storage")
    options = config._registered_options.items()
    known = {name: x.defval for name, x in options if name not in config._deprecated_options}
    return {name: value for name, value in known.items() if not name.startswith(shown)}


def _torch_options(torch: Any) -> Options:
    is_strict = not torch.is_deterministic_algorithms_warn_only_enabled()
    return {
        "default_dtype": str(torch.get_default_dtype()).removeprefix("torch."),
        "default_device": str(torch.get_default_device()),
        "float32_matmul_precision": torch.get_float32_matmul_precision(),
        "grad_enabled": torch.is_grad_enabled(),
        "deterministic": torch.are_deterministic_algorithms_enabled() and (is_strict or "warn"),
    }


def _change_torch(torch: Any, name: str, value: Any) -> None:
    if name == "deterministic":
        torch.use_deterministic_algorithms(bool(value), warn_only=value == "warn")
    elif name == "default_dtype":
        torch.set_default_dtype(getattr(torch, value))
    else:
        getattr(torch, f"set_{name}")(None if value == "cpu" else value)


def _keras_options(keras: Any) -> Options:
    config = keras.config
    return {
        "floatx": config.floatx(),
        "epsilon": config.epsilon(),
        "image_data_format": config.image_data_format(),
        "dtype_policy": config.dtype_policy().name,
    }


def _tensorflow_options(_: Any) -> Options:
    eager = sys.modules["tensorflow.python.eager.context"]
    settings = sys.modules["tensorflow.python.framework.config"]
    return {"seed": eager.global_seed(), "determinism": settings.is_op_determinism_enabled()}


def _change_tensorflow(tensorflow: Any, name: str, value: Any) -> None:
    if name == "seed":
        tensorflow.random.set_seed(value)
    else:
        settings = sys.modules["tensorflow.python.framework.config"]
        (settings.enable_op_determinism if value else settings.disable_op_determinism)()


def _rc_parameters(parameters: Any) -> Options:
    # Asking for the backend would choose one.
    return {x: parameters[x] for x in parameters if x not in ("backend", "interactive")}


_ONLY_SHOWN = ("display", "print_changed_only")
_LIBRARIES = {
    "decimal": _Library(
        lambda decimal: {"prec": 28, "rounding": decimal.ROUND_HALF_EVEN},
        lambda decimal: {x: getattr(decimal.getcontext(), x) for x in ("prec", "rounding")},
        lambda decimal, name, value: setattr(decimal.getcontext(), name, value),
    ),
    "numpy": _Library(
        lambda _: {"divide": False, "over": False, "under": False, "invalid": False},
        lambda numpy: {name: action == "raise" for name, action in numpy.geterr().items()},
        lambda numpy, name, raises: numpy.seterr(**{name: "raise" if raises else "ignore"}),
    ),
    "pandas": _Library(
        _pandas_defaults,
        lambda pandas: {name: pandas.get_option(name) for name in _pandas_defaults(pandas)},
        lambda pandas, name, value: pandas.set_option(name, value),
    ),
    "sklearn": _Library(
        lambda sklearn: dict(sklearn._config._global_config),
        lambda sklearn: {k: x for k, x in sklearn.get_config().items() if k not in _ONLY_SHOWN},
        lambda sklearn, name, value: sklearn.set_config(**{name: value}),
    ),
    "torch": _Library(
        lambda _: {
            "default_dtype": "float32",
            "default_device": "cpu",
            "float32_matmul_precision": "highest",
            "grad_enabled": True,
            "deterministic": False,
        },
        _torch_options,
        _change_torch,
    ),
    "keras": _Library(
        lambda _: {
            "floatx": "float32",
            "epsilon": 1e-7,
            "image_data_format": "channels_last",
            "dtype_policy": "float32",
        },
        _keras_options,
        lambda keras, name, value: getattr(keras.config, f"set_{name}")(value),
    ),
    "tensorflow": _Library(
        lambda _: {"seed": None, "determinism": False}, _tensorflow_options, _change_tensorflow
    ),
    "matplotlib": _Library(
        lambda matplotlib: _rc_parameters(matplotlib.rcParamsOrig),
        lambda matplotlib: _rc_parameters(matplotlib.rcParams),
        lambda matplotlib, name, value: matplotlib.rcParams.update({name: value}),
    ),
}
# These are sent only to a job that reaches one of the packages, since it takes long to import them.
_ONLY_WITH = {
    "matplotlib": {"matplotlib", "seaborn"},
    "tensorflow": {"tensorflow", "keras"},
    "keras": {"tensorflow", "keras"},
}
_CONFIGURES = re.compile(r"(^|\.)(set|enable|disable|use)(_\w+)?$|configure|config\.update$")
# The calls whose effect is sent, and those that change only what is shown or how fast it runs.
_NEEDS_NO_REFUSAL = re.compile(
    r"^(matplotlib|seaborn|plotly|altair|pandas|sklearn|tqdm|logging|warnings|IPython)\b"
    r"|seed|state|log|verbos|print|progress|thread|memory|anomaly|sharing|start_method"
    r"|^torch.*(default_d|matmul_precision|grad_enabled|deterministic)|op_determinism"
    r"|set_(floatx|epsilon|image_data_format|dtype_policy|global_policy)"
)


def _current(name: str) -> Options:
    return _LIBRARIES[name].current(sys.modules[name])


def _loaded() -> list[str]:
    return [name for name in _LIBRARIES if sys.modules.get(name)]


def changed(packages: Iterable[str]) -> dict[str, Options]:
    """Return, by library, the options that are not at their defaults, for a job on the packages."""
    found = {}
    for name in _loaded():
        if name not in _ONLY_WITH or _ONLY_WITH[name].intersection(packages):
            defaults = _LIBRARIES[name].defaults(sys.modules[name])
            found[name] = {k: x for k, x in _current(name).items() if x != defaults[k]}
    return {name: options for name, options in found.items() if options}


def _set(name: str, options: Options) -> None:
    now = _current(name)
    for option in (x for x in options if x in now and options[x] != now[x]):
        _LIBRARIES[name].change(sys.modules[name], option, options[option])


@contextlib.contextmanager
def applied(options: Mapping[str, Options]) -> Iterator[None]:
    """Set the options for the block. Whatever it sets itself is undone as well."""
    for name in options:
        importlib.import_module(name)
    before = {name: _current(name) for name in _loaded()}
    try:
        for name, each in options.items():
            _set(name, each)
        yield
    finally:
        for name in _loaded():
            _set(name, before.get(name) or _LIBRARIES[name].defaults(sys.modules[name]))


def _calls_outside_functions(node: ast.AST) -> Iterator[list[str]]:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        yield dotted(node.value.func)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
            yield from _calls_outside_functions(child)


def unknown_calls(cells: Iterable[str], namespace: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return, by package, the calls that seem to configure it in a way that is not sent."""
    found: dict[str, list[str]] = {}
    for cell in cells:
        for names in filter(None, _calls_outside_functions(parse(cell) or ast.Pass())):
            start = namespace.get(names[0])
            is_global = isinstance(start, ModuleType) or (len(names) == 1 and callable(start))
            package, call = package_of(start) if is_global else None, ".".join(names)
            is_known = _NEEDS_NO_REFUSAL.search(f"{package}.{call}")
            if package and _CONFIGURES.search(call) and not is_known:
                found.setdefault(package, []).append(call)
    return found
