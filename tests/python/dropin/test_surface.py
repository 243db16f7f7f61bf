"""Walks ONNX Runtime's public names. Each is compared with plain, or is listed as falling back.

A release that adds a class, a function, a method or a config key fails here until it is sorted in.
`make test-runtimes` runs this on the oldest release and the newest.
"""

import inspect
import queue
import re
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import ortlane
import pytest
from onnxruntime import OrtValue, RunOptions, SessionOptions
from onnxruntime.capi import _pybind_state as native
from ortlane.dropin import FallbackWarning, config_keys

from . import models
from .models import assert_same, rows, unseen

WALKED = (
    "InferenceSession",
    "IOBinding",
    "SessionOptions",
    "RunOptions",
    "NodeArg",
    "ModelMetadata",
)
X, WEIGHTS = rows(0), np.float32([5, 6, 7])
CPU = "CPUExecutionProvider"

# The other public names, by the reason why each needs no case of its own.
NO_CASE = {
    "is data, or an argument or a result of a method that has a case": """
        AdapterFormat ExecutionMode ExecutionOrder GraphOptimizationLevel LoraAdapter
        OrtAllocatorType OrtArenaCfg OrtDevice OrtDeviceMemoryType OrtDeviceVendorId
        OrtEpAssignedNode OrtEpAssignedSubgraph OrtEpContextData OrtEpContextDataBuffer OrtEpDevice
        OrtExecutionProviderDevicePolicy OrtHardwareDevice OrtHardwareDeviceType OrtMemType
        OrtMemoryInfo OrtMemoryInfoDeviceType OrtSparseFormat OrtSyncStream OrtValue SparseTensor
        copy_tensors""",
    "makes models or native sessions, which ortlane never stands in for": """
        ModelCompiler ModelPackage ModelPackageComponentContext ModelPackageContext
        ModelPackageOptions ModelPackageWriteMode OrtCompileApiFlags OrtExternalInitializerInfo
        SessionIOBinding""",
    "describes or prepares the installation": """
        cuda_version get_all_providers get_available_providers get_build_info get_device
        get_ep_devices get_version_string has_collective_ops import_capi_exception package_name
        preload_dlls print_debug_info version""",
    "concerns only ONNX Runtime's own log and telemetry": """
        disable_telemetry_events enable_telemetry_events set_default_logger_callback
        set_default_logger_severity set_default_logger_verbosity""",
    "acts through session.use_env_allocators, which gives a notice (test_options.py)": """
        create_and_register_allocator create_and_register_allocator_v2""",
    "acts through a provider that is not ours, which falls back (test_providers.py)": """
        register_execution_provider_library unregister_execution_provider_library""",
    "is compared in test_passthrough.py": "set_seed",
    "is compared in test_processes.py": "set_global_thread_pool_sizes",
}


def arrays(values):
    return [values[index].numpy().copy() for index in range(len(values))]


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


def run(side, session=None, options=None):
    return (session or side.open()).run(None, {"x": X}, options)


def after(method, *arguments, **keywords):
    """Calls a method of a session, and then runs that."""

    def case(side):
        session = side.open()
        return [getattr(session, method)(*arguments, **keywords), run(side, session)]

    return case


def query(method, shown=lambda answer: answer):
    return lambda side: shown(getattr(side.open(), method)())


def run_async(side):
    answers, session = queue.Queue(), side.open(threads=2)
    session.run_async(None, {"x": X}, lambda *answer: answers.put(answer), "data")
    return list(answers.get(timeout=60))


def run_with_vectors(side):
    feeds, fetches = native.OrtValueVector(), native.OrtValueVector()
    feeds.push_back(OrtValue.ortvalue_from_numpy(X)._ortvalue)
    host = onnxruntime.OrtDevice.make("cpu", 0)._get_c_device()
    side.open().run_with_ortvaluevector(RunOptions(), ["x"], feeds, ["y"], fetches, [host])
    return arrays(fetches)


def created_value(side):
    value = side.open().create_ortvalue_from_shape_and_type([2, 3], np.float32, "cpu")
    return [value.shape(), value.data_type(), value.device_name()]


def assignment(side):
    options = side.options()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return [part.ep_name for part in side.open(options).get_provider_graph_assignment_info()]


def bound(change=lambda binding: None, read=lambda binding: binding.copy_outputs_to_cpu()):
    """Changes a binding that has x and y, runs it, and reads it."""

    def case(side):
        session = side.open()
        binding = session.io_binding()
        binding.bind_cpu_input("x", X)
        binding.bind_output("y")
        side.kept.append(change(binding))
        session.run_with_iobinding(binding)
        return read(binding)

    return case


def rebind(clear, bind):
    return bound(lambda binding: (getattr(binding, clear)(), bind(binding)))


def setting(name, value, also=lambda side, session: None):
    """Sets an attribute of `SessionOptions`."""

    def case(side):
        options = side.options()
        setattr(options, name, value(side) if callable(value) else value)
        session = side.open(options)
        return [
            run(side, session),
            getattr(session.get_session_options(), name),
            also(side, session),
        ]

    return case


def calling(name, *arguments, external=False):
    """Calls a method of `SessionOptions`."""

    def case(side):
        options = side.options()
        given = [each(side) if inspect.isfunction(each) else each for each in arguments]
        side.kept.append(given)
        side.call(options, name, *given)
        session = side.open(options, external)
        return [run(side, session), described(session.get_inputs())]

    return case


def reading(name, *arguments):
    def case(side):
        options = side.options()
        side.call(options, "add_session_config_entry", "session.disable_prepacking", "1")
        return getattr(side.open(options).get_session_options(), name)(*arguments)

    return case


def run_setting(name, value):
    def case(side):
        options = RunOptions()
        setattr(options, name, value)
        return run(side, options=options)

    return case


def run_entry(side):
    options = RunOptions()
    side.call(options, "add_run_config_entry", "memory.enable_memory_arena_shrinkage", "cpu:0")
    answer = run(side, options=options)
    return [answer, options.get_run_config_entry("memory.enable_memory_arena_shrinkage")]


def with_adapter(side):
    adapter, options = models.adapter_for(WEIGHTS, side.folder), RunOptions()
    side.call(options, "add_active_adapter", adapter)
    return run(side, options=options)


def profile_has_nodes(_side, session):
    return "Mul" in Path(session.end_profiling()).read_text()


def profiled(side):
    options = side.options()
    options.enable_profiling, options.profile_file_prefix = True, str(side.folder / "profile")
    session = side.open(options)
    return [run(side, session), profile_has_nodes(side, session)]


def saved_model(side, _session):
    file = side.folder / "saved.onnx"
    content = file.read_bytes()
    file.unlink()
    return content


def cpu_devices(_side):
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == CPU]


def weights(_side):
    return OrtValue.ortvalue_from_numpy(WEIGHTS)


def ports(getter):
    return lambda side: [getattr(port, getter) for port in side.open().get_inputs()]


METADATA = (
    "custom_metadata_map description domain graph_description graph_name producer_name version"
)
OTHER = rows(1)

# ortlane serves these, with no warning.
COMPARED = {
    **{
        f"InferenceSession.{name}": case
        for name, case in {
            "create_ortvalue_from_shape_and_type": created_value,
            "disable_fallback": after("disable_fallback"),
            "enable_fallback": after("enable_fallback"),
            "end_profiling": after("end_profiling"),
            "get_inputs": query("get_inputs", described),
            "get_modelmeta": query("get_modelmeta", lambda meta: meta.graph_name),
            "get_outputs": query("get_outputs", described),
            "get_overridable_initializers": query("get_overridable_initializers", described),
            "get_profiling_start_time_ns": query("get_profiling_start_time_ns"),
            "get_provider_options": query("get_provider_options"),
            "get_providers": query("get_providers"),
            "get_session_options": query("get_session_options", lambda o: o.intra_op_num_threads),
            "io_binding": bound(),
            "release_captured_graph": after("release_captured_graph"),
            "run": run,
            "run_async": run_async,
            "run_with_iobinding": bound(),
            "run_with_ort_values": lambda side: arrays(
                side.open().run_with_ort_values(None, {"x": OrtValue.ortvalue_from_numpy(X)})
            ),
            "run_with_ortvaluevector": run_with_vectors,
            "set_ep_dynamic_options": after(
                "set_ep_dynamic_options", {"ep.dynamic.workload_type": "Efficient"}
            ),
            "set_providers": after("set_providers", [CPU]),
        }.items()
    },
    **{
        f"IOBinding.{name}": case
        for name, case in {
            "bind_cpu_input": bound(lambda b: b.bind_cpu_input("x", OTHER)),
            "bind_input": bound(
                lambda b: b.bind_input("x", "cpu", 0, np.float32, (2, 3), OTHER.ctypes.data)
            ),
            "bind_ortvalue_input": bound(
                lambda b: b.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(OTHER))
            ),
            "bind_ortvalue_output": bound(
                lambda b: b.bind_ortvalue_output(
                    "negated", OrtValue.ortvalue_from_shape_and_type((2, 3), np.float32)
                )
            ),
            "bind_output": bound(lambda b: b.bind_output("negated")),
            "clear_binding_inputs": rebind(
                "clear_binding_inputs", lambda b: b.bind_cpu_input("x", OTHER)
            ),
            "clear_binding_outputs": rebind(
                "clear_binding_outputs", lambda b: b.bind_output("negated")
            ),
            "copy_outputs_to_cpu": bound(),
            "get_outputs": bound(read=lambda b: arrays(b.get_outputs())),
            "get_outputs_as_ortvaluevector": bound(
                read=lambda b: arrays(b.get_outputs_as_ortvaluevector())
            ),
            "synchronize_inputs": bound(lambda b: b.synchronize_inputs()),
            "synchronize_outputs": bound(
                read=lambda b: [b.synchronize_outputs(), b.copy_outputs_to_cpu()]
            ),
        }.items()
    },
    **{
        f"SessionOptions.{name}": setting(name, value)
        for name, value in {
            "enable_cpu_mem_arena": False,
            "enable_mem_pattern": False,
            "enable_mem_reuse": False,
            "execution_mode": onnxruntime.ExecutionMode.ORT_PARALLEL,
            "execution_order": onnxruntime.ExecutionOrder.PRIORITY_BASED,
            "graph_optimization_level": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
            "inter_op_num_threads": 2,
            "intra_op_num_threads": 2,
            "log_verbosity_level": 1,
            "logid": "mine",
            "profile_file_prefix": "unused",
        }.items()
    },
    **{
        f"SessionOptions.{name}": calling(name, *arguments)
        for name, *arguments in (
            ("add_free_dimension_override_by_name", "batch", 2),
            ("add_session_config_entry", "session.disable_prepacking", "1"),
            ("clear_ep_context_data_read_func",),
            ("register_custom_ops_library", lambda side: side.library()),
            ("set_ep_context_data_read_func", lambda _: print, 1024),
            ("set_load_cancellation_flag", True),
        )
    },
    "SessionOptions.get_session_config_entry": reading(
        "get_session_config_entry", "session.disable_prepacking"
    ),
    "SessionOptions.has_providers": reading("has_providers"),
    **{
        f"RunOptions.{name}": run_setting(name, value)
        for name, value in {
            "log_verbosity_level": 1,
            "logid": "mine",
            "only_execute_path_to_fetches": True,
            "terminate": True,
        }.items()
    },
    "RunOptions.add_run_config_entry": run_entry,
    "RunOptions.get_run_config_entry": run_entry,
    **{f"NodeArg.{name}": ports(name) for name in ("name", "shape", "type")},
    **{
        f"ModelMetadata.{name}": query("get_modelmeta", lambda meta, name=name: getattr(meta, name))
        for name in METADATA.split()
    },
}
# These are meant to fail, on both sides alike.
FAILING = {"RunOptions.terminate", "SessionOptions.set_load_cancellation_flag"}

# Plain ONNX Runtime serves these, with a warning. They are compared too.
FALLING_BACK = {
    "InferenceSession.get_input_epdevices": query("get_input_epdevices", len),
    "InferenceSession.get_input_memory_infos": query("get_input_memory_infos", lambda i: i[0].name),
    "InferenceSession.get_output_memory_infos": query("get_output_memory_infos", len),
    "InferenceSession.get_provider_graph_assignment_info": assignment,
    "InferenceSession.get_tuning_results": after("get_tuning_results"),
    "InferenceSession.set_tuning_results": after("set_tuning_results", []),
    **{
        f"SessionOptions.{name}": calling(name, *arguments, external="external" in name)
        for name, *arguments in (
            ("add_external_initializers", ["w"], lambda side: [weights(side)]),
            ("add_external_initializers_from_files_in_memory", ["w.bin"], [WEIGHTS], [12]),
            ("add_free_dimension_override_by_denotation", "DATA_BATCH", 2),
            ("add_initializer", "w", weights),
            ("add_provider", CPU, {}),
            ("add_provider_for_devices", cpu_devices, {}),
            (
                "set_provider_selection_policy",
                onnxruntime.OrtExecutionProviderDevicePolicy.PREFER_CPU,
            ),
            ("set_provider_selection_policy_delegate", lambda _: lambda *_: cpu_devices(None)),
        )
    },
    "SessionOptions.enable_profiling": profiled,
    "SessionOptions.log_severity_level": setting("log_severity_level", 1),
    "SessionOptions.optimized_model_filepath": setting(
        "optimized_model_filepath", lambda side: str(side.folder / "saved.onnx"), saved_model
    ),
    "SessionOptions.use_deterministic_compute": setting("use_deterministic_compute", True),
    "RunOptions.add_active_adapter": with_adapter,
    "RunOptions.log_severity_level": run_setting("log_severity_level", 1),
}
# It needs a global pool, and so a process of its own: see test_processes.py.
FALLING_BACK_ELSEWHERE = {"SessionOptions.use_per_session_threads"}


class Side:
    """How a case opens its session and calls setters."""

    def __init__(self, session_class, folder, early):
        self._class, self.folder, self._early = session_class, folder, early
        self.kept = []

    def options(self):
        options = SessionOptions()
        options.intra_op_num_threads = 1
        return options

    def call(self, options, name, *arguments):
        if self._early:
            unseen(options, name, *arguments)
        else:
            getattr(options, name)(*arguments)

    def open(self, options=None, external=False, threads=0):
        options = options or self.options()
        options.intra_op_num_threads = threads or options.intra_op_num_threads
        file = self.folder / ("external.onnx" if external else "model.onnx")
        self.kept.append(self._class(file, options, enable_fallback=0))
        return self.kept[-1]

    def library(self):
        return str(self.folder / "operators.so")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("surface")
    model = onnx.load_from_string(models.overridable())
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "of the model", "of the graph"
    onnx.helper.set_model_props(model, {"key": "value"})
    onnx.save(model, made / "model.onnx")
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([2, 3, 4]), "w"))
    del model.graph.input[1]
    external = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    onnx.save(model, made / "external.onnx", **external)
    models.build_operator_library(made / "operators.so")
    return made


def public_names():
    names = set()
    for name, member in vars(onnxruntime).items():
        if name in WALKED:
            names |= {f"{name}.{each}" for each in dir(member) if not each.startswith("_")}
        elif not name.startswith("_") and not inspect.ismodule(member):
            names.add(name)
    return names


def unsorted_names():
    known = {name for names in NO_CASE.values() for name in names.split()}
    return public_names() - known - {*COMPARED, *FALLING_BACK, *FALLING_BACK_ELSEWHERE}


def test_every_public_name_is_compared_or_listed():
    assert unsorted_names() == set()


def test_a_new_name_would_be_noticed(monkeypatch):
    monkeypatch.setattr(onnxruntime, "set_precision", print, raising=False)
    monkeypatch.setattr(RunOptions, "add_scale", print, raising=False)
    assert unsorted_names() == {"set_precision", "RunOptions.add_scale"}


def outcome(case, side):
    try:
        return SimpleNamespace(answer=case(side), failure=None)
    except Exception as failure:
        return SimpleNamespace(answer=None, failure=failure)


@pytest.mark.parametrize("way", ["as_shipped", "on_ortlane", "on_ortlane_with_early_options"])
@pytest.mark.parametrize("name", sorted({*COMPARED, *FALLING_BACK} & public_names()))
def test_it_does_what_plain_does(name, way, folder, monkeypatch):
    if way == "as_shipped":
        monkeypatch.undo()  # Puts the CPU back on its own path.
    case = COMPARED.get(name) or FALLING_BACK[name]
    theirs = outcome(case, Side(onnxruntime.InferenceSession, folder, early=False))
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", FallbackWarning)
        ours = outcome(case, Side(ortlane.InferenceSession, folder, way.endswith("early_options")))
    assert (theirs.failure is not None) == (name in FAILING), theirs.failure
    assert isinstance(ours.failure, type(theirs.failure)), ours.failure
    assert_same(ours.answer, theirs.answer)
    if way != "as_shipped":
        assert bool(warned) == (name in FALLING_BACK)


def test_every_config_key_in_orts_libraries_is_asked_for():
    libraries = Path(native.__file__).parent.glob("onnxruntime_pybind11_state*")
    key = re.compile(rb"\0((?:session|optimization|mlas|ep)\.[a-z0-9_.]*[a-z0-9])(?=\0)")
    found = {each.decode() for file in libraries for each in key.findall(file.read_bytes())}
    assert "session.disable_prepacking" in found
    assert found - config_keys.KNOWN == set()
