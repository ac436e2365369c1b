"""Drives the weft command as a user does: command.py WEFT capped|uncapped [unittest's options]."""

import json
import os
import re
import resource
import signal
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

WEFT = os.path.abspath(sys.argv.pop(1))
CAPPED = sys.argv.pop(1) == "capped"
ROOT = Path(__file__).resolve().parents[2]
SEEDS = ROOT / "tests/fuzz/seeds/program"
T = "tensor<3xf32>"
SQUARE = f"""func.func @main(%x: {T}) -> ({T}, {T}) {{
  %y = stablehlo.multiply %x, %x : {T}
  return %y, %x : {T}, {T}
}}"""
CALLING = r"""func.func @main(%t: !stablehlo.token, %x: tensor<3xf32> loc("w['*/ #error /*\n']"))
    -> (tensor<3xf32> {jax.result_info = "loss"}) {
  %r = stablehlo.custom_call @mine(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}"""
GATHER = """sdy.mesh @m = <["x"=2048]>
func.func @main(%x: tensor<4096xf32> {sdy.sharding = #sdy.sharding<@m, [{"x"}]>})
    -> (tensor<4096xf32> {sdy.sharding = #sdy.sharding<@m, [{}]>}) {
  return %x : tensor<4096xf32>
}"""


def npy(*numbers):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({len(numbers)},), }}"
    start = b"\x93NUMPY\1\0v\0" + header.ljust(117).encode() + b"\n"
    return start + struct.pack(f"{len(numbers)}f", *numbers)


def constant(literal, tensor):
    return f"""func.func @main() -> {tensor} {{
      %c = stablehlo.constant dense<{literal}> : {tensor}
      return %c : {tensor} }}"""


class Command(unittest.TestCase):
    cap = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        os.chdir(folder.name)
        Path("p.mlir").write_text(SQUARE)
        Path("x.npy").write_bytes(npy(1.5, -2, 3))

    def weft(self, line, status=0, text="", out=subprocess.PIPE, **settings):
        environment = {**os.environ, "WEFT_BACKEND": "cpu", "WEFT_CACHE": "off"}
        environment |= {f"WEFT_{name.upper()}": value for name, value in settings.items()}
        done = subprocess.run(
            [WEFT, *line.split()],
            input=text,
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            env=environment,
            preexec_fn=self.cap and (lambda: resource.setrlimit(resource.RLIMIT_AS, self.cap)),
            check=False,
        )
        self.assertEqual(done.returncode, status, f"weft {line}: {done.stderr}")
        self.assertFalse(done.stdout if status else done.stderr)
        return done.stderr if status else done.stdout


class Results(Command):
    def test_run_writes_each_result_into_a_new_folder(self):
        for backend in ("cpu", "interpreter"):
            self.weft(f"run p.mlir x.npy -o new/{backend}", backend=backend)
            files = {path.name: path.read_bytes() for path in Path("new", backend).iterdir()}
            self.assertEqual(files, {"out0.npy": npy(2.25, 4, 9), "out1.npy": npy(1.5, -2, 3)})

    def test_run_without_a_folder_prints_a_summary(self):
        expected = "out0: f32[3] [2.25, 4, 9]\nout1: f32[3] [1.5, -2, 3]\n"
        self.assertEqual(self.weft("run p.mlir x.npy"), expected)

    def test_a_summary_shows_each_type_exactly(self):
        for literal, tensor, shown in [
            ("18446744073709551615", "ui64", "u64[] [18446744073709551615]"),
            ("[0x0001, 0xFC00, 1.5]", "3xf16", "f16[3] [5.960464e-08, -inf, 1.5]"),
            ("-2.5", "bf16", "bf16[] [-2.5]"),
            ("(1.0,-2.0)", "complex<f64>", "complex128[] [1-2i]"),
            ("", "0x4xi1", "bool[0,4] []"),
            (
                "[1, 1, 1, 1, 1, 1, 1, 1, 10, 0x7FC00000]",
                "10xf32",
                "f32[10] [1, 1, 1, 1, 1, 1, 1, 1, ...]  min 1, max 10, mean 2  1 NaN",
            ),
        ]:
            summary = self.weft("run -", text=constant(literal, f"tensor<{tensor}>"))
            self.assertEqual(summary, f"out0: {shown}\n")

    def test_bench_prints_one_object_with_given_or_random_inputs(self):
        for line in ("p.mlir x.npy", "p.mlir --profile", f"{SEEDS}/calls.mlir"):
            report = json.loads(self.weft(f"bench {line} --json --seconds 0.01"))
            self.assertGreater(report["compile_ms"], 0)
            self.assertTrue(0 < report["minimum_us"] <= report["median_us"])
            self.assertEqual("profile" in report, "--profile" in line)
        self.assertIn("median", self.weft("bench p.mlir --seconds=0"))

    def test_a_profile_groups_equal_kernels_and_names_each_ones_ceiling(self):
        matrix = "tensor<48x48xf32>"
        layers = "".join(
            f"%{i + 1} = stablehlo.dot %0, %{i} : ({matrix}, {matrix}) -> {matrix}"
            f' loc("model.py":{10 + i}:1)\n'
            for i in range(5)
        )
        head = f"func.func @main(%0: {matrix}) -> {matrix} {{\n"
        Path("m.mlir").write_text(f"{head}{layers}return %5 : {matrix} }}")
        profile = json.loads(self.weft("bench m.mlir --json --profile --seconds 0"))["profile"]
        for kernel in profile["kernels"]:
            self.assertLessEqual(kernel["of_ceiling"], 1)
            self.assertIn(kernel["ceiling"], ("f32", "memory", "L1", "L2", "L3"))
            self.assertEqual(kernel["source"], kernel["sources"][0])
        shared = max(profile["kernels"], key=lambda kernel: kernel["runs"])
        self.assertGreaterEqual(shared["runs"], 3)
        self.assertEqual(len(shared["sources"]), shared["runs"])
        self.assertIn("model.py:12", shared["sources"])

    def test_a_lowered_program_runs_again(self):
        for stage in ("simplified", "propagated"):
            text = self.weft(f"lower p.mlir --stage {stage}")
            self.assertEqual(self.weft("run - x.npy", text=text), self.weft("run p.mlir x.npy"))

    def test_lower_needs_no_device(self):
        text = self.weft(f"lower {SEEDS}/sharded.mlir --stage spmd", backend="cuda")
        self.assertIn("weft.partitions = 8", text)
        self.assertIn("vmul", self.weft("lower p.mlir --stage asm --arch x86-64-v3"))

    def test_explain_plans_for_more_devices_than_there_are(self):
        Path("s.mlir").write_text(GATHER)
        report = json.loads(self.weft("explain s.mlir --json"))
        (gather,) = report["collectives"]
        self.assertEqual((report["devices"], gather["op"]), (2048, "all_gather"))
        self.assertEqual((gather["axes"], gather["bytes"]), ("x", 2047 * 8))
        self.assertIn("all_gather of f32[2] over x", self.weft("explain s.mlir"))
        self.assertTrue(self.weft("explain s.mlir --dot").startswith("digraph"))
        self.assertIn("nothing was sharded", self.weft("explain p.mlir"))

    def test_devices_lists_each(self):
        devices = json.loads(self.weft("devices --json", cpu_devices="2", memory_limit="1MiB"))
        self.assertEqual([device["name"] for device in devices], ["cpu:0", "cpu:1"])
        self.assertEqual(devices[1]["memory_limit"], 1 << 20)
        self.assertIn("cpu:2", self.weft("devices", cpu_devices="3"))

    def test_help_and_version(self):
        self.assertIn("weft devices", self.weft("--help"))
        self.assertIn("--seconds", self.weft("bench -h"))
        self.assertRegex(self.weft("--version"), r"^weft \d+\.\d+\.\d+\n$")

    def test_help_names_every_setting(self):
        table = (ROOT / "runtime/objects/settings.c").read_text()
        names = {f"WEFT_{name.upper()}" for name in re.findall(r'SETTING\("(\w+)"', table)}
        names.add("WEFT_LAPACK")  # exported programs read it too, so it is no context's setting
        self.assertEqual(set(re.findall(r"WEFT_\w+", self.weft("--help"))), names)


class Names(Command):
    def test_reports_are_utf8_whatever_the_names(self):
        name = r"caf\E9 \C3\A9"
        Path("p.mlir").write_text(f"""func.func @main(%x: {T} loc("{name}")) -> {T} {{
          %y = stablehlo.negate %x : {T} loc("{name}":3:4)
          return %y : {T} }}""")
        shown = "caf\ufffd \xe9"
        report = json.loads(self.weft("explain p.mlir --json"))
        self.assertEqual(report["arguments"][0]["name"], shown)
        self.assertIn(shown, self.weft("explain p.mlir --dot"))
        report = json.loads(self.weft("bench p.mlir --json --profile --seconds 0"))
        self.assertIn(shown, report["profile"]["kernels"][0]["source"])

    def test_devices_are_utf8_whatever_the_host_is_called(self):
        isolate = ["unshare", "--map-root-user", "--uts"]
        if subprocess.run([*isolate, "true"], check=False).returncode:
            self.skipTest("this system does not let us make namespaces")
        rename = (
            "import os, socket, sys;"
            r"socket.sethostname(b'\xc3\xa9\xe9\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82');"
            "os.execv(sys.argv[1], sys.argv[1:])"
        )
        line = [*isolate, sys.executable, "-c", rename, WEFT, "devices", "--json"]
        report = subprocess.check_output(line, env={**os.environ, "WEFT_BACKEND": "cpu"})
        self.assertEqual(json.loads(report.decode())[0]["host"], "\xe9" + "\ufffd" * 10)

    def test_an_export_is_refused_if_its_name_collides_with_what_its_header_includes(self):
        compiler = ["cc", "-I.", f"-I{ROOT}/include"]
        source = ROOT / "include/weft/exported.h"
        seen = subprocess.check_output([*compiler, "-E", "-dD", "-dI", source], text=True)
        taken = re.findall(r"(\w+)_(?:run|program|workspace_bytes)\b", seen)
        taken += re.findall(r"#include <(\w+)\.h>", seen)
        self.assertIn("wf_exported", taken)
        for name in set(taken):
            self.assertIn(f'cannot export as "{name}"', self.weft(f"compile p.mlir -o {name}", 1))
        self.assertEqual(sorted(os.listdir()), ["p.mlir", "x.npy"])

        free = ["int", "class", "NULL", "size_t", "wf_threads", "WF_API", "_"]
        for name in free:
            self.weft(f"compile p.mlir -o {name}")
        Path("all.c").write_text("".join(f'#include "{name}.h"\n' for name in free))
        subprocess.check_call([*compiler, "-fsyntax-only", "all.c"])

    def test_a_header_names_parameters_and_calls_as_text(self):
        Path("c.mlir").write_text(CALLING)
        self.assertIn("@mine is not supported", self.weft("compile c.mlir -o c", 1))
        self.weft("compile c.mlir -o c --call other --call mine")
        header = Path("c.h").read_text()
        self.assertIn('in1, /* "w[\'\\u002a/ #error /\\u002a\\n\']": f32[3] */', header)
        self.assertIn('out0, /* "loss": f32[3] */', header)
        self.assertIn('It calls "mine"', header)
        compiler = ["cc", f"-I{ROOT}/include", "-Wall", "-Werror", "-fsyntax-only"]
        subprocess.check_call([*compiler, "-include", "c.h", "-x", "c", "/dev/null"])
        self.assertNotIn(b"wf_builtin", Path("c.o").read_bytes())

    def test_a_token_needs_no_file(self):
        text = CALLING.replace("@mine", "@LayoutConstraint")
        self.assertIn("f32[3]", self.weft("run - x.npy", text=text))
        self.assertIn("takes 1 input", self.weft("run -", 1, text=text))


class Files(Command):
    def contents(self, folder):
        return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}

    def test_a_failed_run_leaves_the_old_results(self):
        Path("out/out1.npy").mkdir(parents=True)
        Path("out/out0.npy").write_text("old")
        self.assertIn("out/out1.npy", self.weft("run p.mlir x.npy -o out", 1))
        self.assertEqual(self.contents("out"), {"out0.npy": b"old"})

    def test_a_failed_export_leaves_the_old_object(self):
        Path("out/p.h").mkdir(parents=True)
        Path("out/p.o").write_text("old")
        self.assertIn("out/p.h", self.weft("compile p.mlir -o out/p", 1))
        self.assertEqual(self.contents("out"), {"p.o": b"old"})

    def test_a_killed_write_leaves_no_temporary_file_for_good(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        for line, settings in [
            ("run p.mlir x.npy -o out", {}),
            ("compile p.mlir -o p", {}),
            ("run p.mlir x.npy", {"cache": "cache"}),
        ]:
            environment = {"WEFT_BACKEND": "cpu", "WEFT_CACHE": settings.get("cache", "off")}
            status = subprocess.call([WEFT, *line.split()], env=environment, preexec_fn=limit_files)
            self.assertEqual(status, -signal.SIGXFSZ)
            self.weft(line, **settings)
            self.assertEqual(list(Path().rglob("*.tmp")), [])

    def test_a_result_can_be_linked_to_standard_output(self):
        Path("out").mkdir()
        Path("out/out1.npy").symlink_to("/proc/self/fd/1")
        with open("log", "a+b", buffering=0) as log:
            log.write(b"before")
            self.weft("run p.mlir x.npy -o out", out=log)
            log.seek(0)
            self.assertEqual(log.read(), b"before" + npy(1.5, -2, 3))


class Failures(Command):
    def test_wrong_usage_exits_with_2(self):
        for line, words in [
            ("", "weft run"),
            ("walk", "unknown command 'walk'"),
            ("run", "needs a program"),
            ("run p.mlir --fast", "unknown option --fast"),
            ("run p.mlir -xy", "unknown option -x"),
            ("run p.mlir -o", "-o needs a value"),
            ("run p.mlir --json", "does not take --json"),
            ("bench p.mlir --seconds soon", "'soon'"),
            ("bench p.mlir --seconds -1", "'-1'"),
            ("lower p.mlir", "needs --stage"),
            ("lower p.mlir --stage final", "simplified, propagated"),
            ("compile p.mlir", "needs --output"),
            ("devices p.mlir", "does not take 'p.mlir'"),
        ]:
            self.assertIn(words, self.weft(line, 2))

    def test_bad_input_exits_with_1_and_writes_nothing(self):
        Path("short.npy").write_bytes(npy(1, 2, 3)[:-1])
        Path("two.npy").write_bytes(npy(1, 2))
        for line, words in [
            ("absent.mlir", "cannot read absent.mlir"),
            (".", "Is a directory"),
            ("p.mlir", "takes 1 input, but was given 0"),
            ("p.mlir absent.npy", "cannot read absent.npy"),
            ("p.mlir p.mlir", "expected a .npy file"),
            ("p.mlir short.npy", "short.npy: truncated"),
            ("p.mlir two.npy", "two.npy holds f32[2], but p.mlir expects f32[3]"),
        ]:
            self.assertIn(words, self.weft(f"run {line} -o out", 1))
            self.assertFalse(Path("out").exists())
        self.assertIn("cannot make the folder", self.weft("run p.mlir x.npy -o x.npy", 1))
        self.assertIn("interpreter", self.weft("devices", 1, backend="tpu"))

    def test_an_error_in_the_program_starts_with_its_place(self):
        Path("p.mlir").write_text(SQUARE.replace("%x, %x", "%x, %z"))
        self.assertEqual(self.weft("run p.mlir", 1), "p.mlir:2:31: %z is not defined here\n")

    def test_a_full_disk_is_a_failure(self):
        with open("/dev/full", "w") as full:
            self.assertIn("cannot write", self.weft("run p.mlir x.npy", 1, out=full))


def nested(depth):
    opening = "".join(f'%v{i} = "stablehlo.case"(%i) ({{\n' for i in range(depth))
    closing = "stablehlo.return %i : tensor<i32> }) : (tensor<i32>) -> tensor<i32>\n" * depth
    return f"func.func @main(%i: tensor<i32>) {{\n{opening}{closing}return }}"


class Limits(Command):
    cap = (1 << 30, 1 << 30) if CAPPED else None

    def assert_refused(self, text, words):
        self.assertIn(words, self.weft("lower - --stage simplified", 1, text))

    def test_rank(self):
        self.weft("run -", text=constant("1", f"tensor<{'1x' * 16}i8>"))
        self.assert_refused(constant("1", f"tensor<{'1x' * 17}i8>"), "limit of 16")

    def test_size(self):
        self.assert_refused(constant("1", f"tensor<{2**40}x{2**40}xi8>"), "2^62")
        self.assert_refused(constant("[1]", f"tensor<{2**40}xi8>"), "too short")

    def test_nesting(self):
        self.weft("lower - --stage simplified", text=nested(256))
        for depth in (257, 100_000):
            self.assert_refused(nested(depth), "limit of 256")

    def test_nesting_through_calls(self):
        inner = nested(200).replace("@main", "@inner")
        call = "func.call @inner(%i) : (tensor<i32>) -> ()\nstablehlo.return"
        self.assert_refused(inner + nested(200).replace("stablehlo.return", call, 1), "256")

    def test_ops(self):
        line = "%a=chlo.erf %x:tensor<f32>\n"
        self.assert_refused("func.func @main() {\n" + line * 10_000_001, "10 million")

    def test_calls_that_explode_or_recur(self):
        text = "func.func @main() { call @f0() : () -> () return }"
        for i in range(80):
            text += f"func.func @f{i}() {{ {f'call @f{i + 1}() : () -> () ' * 2} return }}"
        self.assert_refused(text + "func.func @f80() { return }", "10 million")
        self.assert_refused(text.replace("@f80", "@f3"), "recursive")

    def test_text(self):
        os.truncate("p.mlir", 2**31 + 1)
        self.assertIn("2 GiB", self.weft("run p.mlir", 1))

    def test_devices(self):
        self.assert_refused('sdy.mesh @m = <["a"=65536, "b"=2]>' + SQUARE, "65536 devices")


unittest.main()
