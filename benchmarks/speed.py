"""Run every speed benchmark, each with its baseline. Run on an idle machine.

    python benchmarks/speed.py DATA_DIRECTORY [PART...]

Each part is a script in this directory, and runs in a separate process.
"""

import argparse
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import torch

PARTS = {
    "ask_latency": ["{data}"],
    "predict_throughput": ["{data}"],
    "startup_time": ["{data}"],
    "knowledge_base_scaling": [
        "--large",
        "--questions",
        "{data}/fvqa/train.csv",
        "--images",
        "{data}/images",
    ],
    "link_prediction": ["{data}", "--race"],
    "training_throughput": ["{data}"],
    "command_latency": ["{data}"],
}
CPU_EXTENSIONS = ["avx2", "avx512_f", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "neon"]


def describe_machine():
    cpu = torch.cpu.get_capabilities()
    extensions = ", ".join(name for name in CPU_EXTENSIONS if cpu.get(name))
    libraries = ", ".join(f"{n} {version(n)}" for n in ("torch", "transformers", "openvino"))
    return (
        f"{cpu['cpu_name']}, {cpu['num_logical_cores']} cores ({extensions}); "
        f"Python {platform.python_version()}, {libraries}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="by default, all")
    arguments = parser.parse_args()
    print(describe_machine())
    failed_parts = []
    for part in arguments.parts or PARTS:
        print(f"\n## {part}\n", flush=True)
        script = Path(__file__).with_name(f"{part}.py")
        script_arguments = [template.format(data=arguments.data) for template in PARTS[part]]
        failed_parts += [part] * bool(
            subprocess.run([sys.executable, script, *script_arguments]).returncode
        )
    sys.exit(f"Failed: {', '.join(failed_parts)}" if failed_parts else 0)


if __name__ == "__main__":
    main()
