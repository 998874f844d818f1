"""Each test runs a subprocess, because these libraries disable telemetry under a test runner."""

import os
import subprocess
import sys

import pytest

IMPORT_EVERY_MODULE = """
import importlib, pkgutil, sys

def report_environment_write(event, arguments):
    if event in ("os.putenv", "os.unsetenv"):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"] in ("os", "collections.abc"):
            frame = frame.f_back
        if frame.f_globals["__name__"].startswith("vkmn"):  # dependencies set their own variables
            print(frame.f_globals["__name__"], "sets", arguments[0])

sys.addaudithook(report_environment_write)
import vkmn
for module in pkgutil.walk_packages(vkmn.__path__, "vkmn."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
print([name for name in ("openvino", "openvino_telemetry", "onnxruntime") if name in sys.modules])
"""
PRINT_TELEMETRY_STATE = """
import os, sys
from huggingface_hub import constants
print(constants.HF_HUB_DISABLE_TELEMETRY, os.environ["ORT_DISABLE_TELEMETRY"])
print({name: m for name, m in sys.modules.items() if name.startswith("openvino_telemetry")})
"""
FIRST_USES = {
    "backend": "from vkmn.runtime.backend_factory import create_backend\ncreate_backend({}, 'cpu')",
    "openvino": "from vkmn.runtime.openvino_core import get_core\nget_core()",
    "ocr": "from vkmn.encoders.ocr import load_ocr_engine\nload_ocr_engine()",
    "hub_imported_earlier": "import huggingface_hub.constants\n"
    "from vkmn.runtime.hub import MINILM\nMINILM._resolve_files([])",
}


def run_python(code):
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    environment["CI"] = "true"  # OpenVINO then sends nothing even if a test fails
    process = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


def test_importing_changes_neither_the_environment_nor_the_module_table():
    assert run_python(IMPORT_EVERY_MODULE) == ["[]"]


@pytest.mark.parametrize("code", FIRST_USES.values(), ids=FIRST_USES)
def test_first_use_disables_telemetry(code):
    assert run_python(code + PRINT_TELEMETRY_STATE) == ["True 1", "{'openvino_telemetry': None}"]
