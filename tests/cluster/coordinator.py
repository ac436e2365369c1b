#!/usr/bin/env python3
"""Jobs that meet at a coordinator on the loopback address: coordinator.py BUILD [long] [TEST...]

The long tests take time, or depend on it.
"""

import os
import random
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path

BUILD = Path(sys.argv.pop(1)).resolve()
IS_LONG = sys.argv[1:2] == ["long"] and bool(sys.argv.pop(1))
WEFT, MEMBER = BUILD / "weft", BUILD / "cluster_member"
PROGRAM = Path(__file__).with_name("column_sums.mlir")
LIMIT = 120  # seconds, after which a test has hung
LAUNCHERS = ("WEFT_", "SLURM_", "JAX_", "UCX_", "OMPI_", "PMI", "NNODES", "NODE_RANK")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(LAUNCHERS)}
ENVIRONMENT |= {"WEFT_BACKEND": "cpu", "WEFT_CACHE": "off", "WEFT_THREADS": "1"}
GPUS = {
    "WEFT_BACKEND": "cuda",
    "CUDA_VISIBLE_DEVICES": "0,1,2,3",
    "STANDIN_DEVICES": 4,
    "LD_LIBRARY_PATH": BUILD / "tests/standin",
}
LEAKS = {"ASAN_OPTIONS": "detect_leaks=0"}  # for scenarios that release nothing

long_test = unittest.skipUnless(IS_LONG, "./dev cluster runs it")


def listening_addresses(process):
    sockets = set()
    for file in Path(f"/proc/{process.pid}/fd").iterdir():
        try:
            sockets.add(os.readlink(file))
        except FileNotFoundError:
            continue
    found = []
    for table in Path("/proc/net").glob("tcp*"):
        for row in (line.split() for line in table.read_text().splitlines()[1:]):
            if row[3] == "0A" and f"socket:[{row[9]}]" in sockets:
                host, port = row[1].split(":")
                if len(host) == 8:
                    host = socket.inet_ntoa(struct.pack("=I", int(host, 16)))
                found.append((host, int(port, 16)))
    return found


class Case(unittest.TestCase):
    def setUp(self):
        # Bound but not listening, it keeps the system from dealing the port to anybody else.
        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.port = holder.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, *command, **variables):
        process = self.enterContext(
            subprocess.Popen(
                command,
                env=ENVIRONMENT | {name: str(value) for name, value in variables.items()},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        )
        watchdog = threading.Timer(LIMIT, process.kill)
        watchdog.start()
        self.addCleanup(process.kill)
        self.addCleanup(watchdog.cancel)
        return process

    def rank(self, rank, size, *command, **variables):
        place = {"WEFT_COORDINATOR": self.address, "WEFT_PROCESSES": size, "WEFT_PROCESS": rank}
        return self.start(*command, **place, **variables)

    def finish(self, *processes, status=0):
        """What each printed."""
        for process in processes:
            process.stdin.close()
        outputs = [process.stdout.read() for process in processes]
        statuses = [process.wait() for process in processes]
        self.assertEqual(statuses, [status] * len(processes), outputs)
        return outputs

    def fails(self, process, words):
        self.assertIn(words, self.finish(process, status=1)[0])

    def says(self, process, words):
        line = process.stdout.readline()
        self.assertIn(words, line)

    def await_listening(self, process):
        while ("127.0.0.1", self.port) not in listening_addresses(process):
            self.assertIsNone(process.poll())
            time.sleep(0.005)


class Launch(Case):
    def results(self, name):
        return [file.read_bytes() for file in sorted((self.folder / name).glob("*.npy"))]

    def run_into(self, name):
        return WEFT, "run", PROGRAM, "-o", self.folder / name

    def test_a_launch_script_gives_the_bytes_of_one_process(self):
        alone = self.finish(self.start(*self.run_into("alone"), WEFT_CPU_DEVICES=4))
        job = {"JAX_COORDINATOR_IP": "127.0.0.1", "JAX_COORDINATOR_PORT": self.port, "NNODES": 2}
        job |= {"WEFT_CPU_DEVICES": 2, "SLURM_STEP_NUM_TASKS": 2}
        ranks = [self.start(*self.run_into("job"), **job, NODE_RANK=rank) for rank in (1, 0)]
        self.assertEqual(self.finish(*ranks), ["", alone[0]])
        self.assertTrue(self.results("alone"))
        self.assertEqual(self.results("job"), self.results("alone"))

    @long_test
    def test_many_processes_give_the_bytes_of_one(self):
        command = WEFT, "run", PROGRAM.with_name("many.mlir"), "-o"
        self.finish(self.start(*command, self.folder / "alone", WEFT_CPU_DEVICES=64))
        self.assertEqual(len(self.results("alone")), 5)
        for size in (64, 16):
            job = *command, self.folder / str(size)
            share = {"WEFT_CPU_DEVICES": 64 // size}
            self.finish(*[self.rank(i, size, *job, **share) for i in range(size)])
            self.assertEqual(self.results(str(size)), self.results("alone"))

    def test_gpus_are_divided_and_use_nccl(self):
        log = {"WEFT_LOG": "cluster"}
        outputs = self.finish(
            *[self.rank(i, 2, *self.run_into("job"), **GPUS, **log) for i in (0, 1)]
        )
        self.assertIn("takes cuda:2 cuda:3 ", outputs[1])
        self.assertNotIn("without NCCL", "".join(outputs))
        self.assertTrue(self.results("job"))

    def test_an_error_of_nccls_network_is_named_with_no_timeout(self):
        gpus = GPUS | {"WEFT_COLLECTIVE_TIMEOUT": 2 * LIMIT, "STANDIN_FAIL": "network:2:6"}
        ranks = [self.rank(i, 2, *self.run_into("job"), **gpus, **LEAKS) for i in (0, 1)]
        self.assertIn("network error", "".join(rank.stdout.read() for rank in ranks))

    def test_every_collective(self):
        options = {"WEFT_CPU_DEVICES": 2} | LEAKS
        self.finish(*[self.rank(i, 2, MEMBER, "collectives", **options) for i in (0, 1)])

    def test_replicas_are_compared_tenants_listed_and_a_save_written_meanwhile(self):
        saved = self.folder / "saved"
        self.finish(*[self.rank(i, 2, MEMBER, "replicas", saved, **LEAKS) for i in (0, 1)])

    def test_variables_that_ask_for_no_job_leave_a_process_alone(self):
        self.finish(self.start(WEFT, "devices", NNODES=2, NODE_RANK=1))

    def test_abort_ends_processes_that_are_busy(self):
        self.finish(*[self.rank(i, 2, MEMBER, "abort") for i in (0, 1)], status=7)


class Refusals(Case):
    def test_half_set_variables(self):
        process = self.start(WEFT, "devices", WEFT_COORDINATOR=self.address, WEFT_PROCESS=0)
        self.fails(process, "WEFT_PROCESSES is not set")

    def test_missing_processes(self):
        brief = {"WEFT_COLLECTIVE_TIMEOUT": 0.1}
        self.fails(self.rank(1, 3, WEFT, "devices", **brief), "rank 0 is not there")
        self.fails(self.rank(0, 3, WEFT, "devices", **brief), "ranks 1, 2 of 3 did not come")

    @long_test
    def test_the_first_to_give_up_hears_who_is_missing(self):
        first = self.rank(0, 3, WEFT, "devices", WEFT_SECRET="a")
        self.fails(self.rank(2, 3, WEFT, "devices"), "another secret")
        second = self.rank(1, 3, WEFT, "devices", WEFT_SECRET="a", WEFT_COLLECTIVE_TIMEOUT=2)
        self.fails(second, "rank 2 of 3 did not come")
        self.fails(first, "turned away for having another secret")

    @long_test
    def test_a_newcomer_to_a_job_that_never_regroups(self):
        job = self.rank(0, 1, MEMBER, "guest")
        self.says(job, "rank 0 of 1")
        self.fails(self.rank("new", "", WEFT, "devices", WEFT_COLLECTIVE_TIMEOUT=1), "nobody in")
        self.finish(job)

    def another_build(self):
        name = (BUILD / "generated/weft_build.h").read_text().split('"')[1].encode()
        other = self.folder / "weft"
        other.write_bytes(WEFT.read_bytes().replace(name[:16], b"x" * 16))
        other.chmod(0o755)
        return other

    def stray_connections(self, process):
        """To each of the job's ports, UCX's among them. The last ones stay open, and silent."""
        for address in listening_addresses(process):
            for noise in b"", b"GET / HTTP/1.1\r\n\r\n", b"weft job" * 999, random.randbytes(9000):
                with socket.create_connection(address) as stray:
                    stray.send(noise)
            self.enterContext(socket.create_connection(address))

    def test_a_job_outlasts_those_that_do_not_belong(self):
        secret = {"WEFT_SECRET": "Open Sesame"}
        first = self.rank(0, 2, MEMBER, "guest", **secret)
        self.await_listening(first)
        self.stray_connections(first)
        self.fails(self.rank(1, 2, WEFT, "devices"), "another secret")
        self.fails(self.rank(1, 2, WEFT, "devices", WEFT_SECRET="open sesame"), "another secret")
        self.fails(self.rank(1, 3, WEFT, "devices", **secret), "counts 3 processes")
        self.fails(self.rank(0, 2, WEFT, "devices", **secret), "duplicate rank 0")
        other = self.rank(1, 2, self.another_build(), "devices", **secret, LD_LIBRARY_PATH=BUILD)
        self.fails(other, "another build")
        second = self.rank(1, 2, MEMBER, "guest", **secret)
        for rank, process in enumerate((first, second)):
            self.says(process, f"rank {rank} of 2")
            self.assertEqual({host for host, _ in listening_addresses(process)}, {"127.0.0.1"})
            self.stray_connections(process)
        self.fails(self.rank(1, 2, WEFT, "devices", **secret), "rank 1 is a duplicate")
        self.assertEqual(self.finish(first, second), ["", ""])

    @long_test
    def test_a_crowd_of_silent_connections(self):
        first = self.rank(0, 2, WEFT, "devices")
        self.await_listening(first)
        for _ in range(400):
            self.enterContext(socket.create_connection(("127.0.0.1", self.port)))
        self.finish(first, self.rank(1, 2, WEFT, "devices"))

    def test_a_coordinator_must_show_the_secret_and_is_not_told_it(self):
        name = (BUILD / "generated/weft_build.h").read_text().split('"')[1].encode()
        with socket.create_server(("127.0.0.1", self.port)) as mock:
            mock.settimeout(LIMIT)
            process = self.rank(1, 2, WEFT, "devices", WEFT_SECRET="Open Sesame")
            with mock.accept()[0] as line:
                line.sendall(b"weft job" + name.ljust(40, b"\0") + bytes(16))
                line.sendall(struct.pack("=Q", 1024) + bytes(1024 + 32))
                said = line.makefile("rb").read()
        self.fails(process, "another secret")
        self.assertIn(name, said)
        self.assertNotIn(b"Open Sesame", said)


class Changes(Case):
    def survive(self, **variables):
        variables |= LEAKS
        ranks = [self.rank(i, 4, MEMBER, "survive", self.folder, **variables) for i in range(4)]
        self.says(ranks[0], "rank 0 of 4")
        for process in ranks[1:]:
            self.says(process, "ready")
        ranks[0].kill()
        for process in ranks[1:]:
            self.says(process, "three")
        self.finish(*ranks[1:], self.rank("new", "", MEMBER, "late", **variables))

    def test_survivors_of_rank_0_go_on_and_let_another_in(self):
        self.survive()

    def test_the_same_on_gpus(self):
        self.survive(**GPUS)

    @long_test
    def test_a_gpu_that_waits_in_nccl_is_freed_by_regrouping(self):
        gpus = GPUS | LEAKS | {"CUDA_VISIBLE_DEVICES": "0,1,2"}
        ranks = [self.rank(i, 3, MEMBER, "stuck", **gpus) for i in range(3)]
        for process in ranks:
            self.says(process, " of 3")
        ranks[2].kill()
        ranks[2].wait()
        self.finish(*ranks[:2])

    def await_size(self, processes, size):
        for process in processes:
            while (line := process.stdout.readline()) != f"{size} processes\n":
                self.assertRegex(line, r"^\d+ processes$")

    @long_test
    def test_a_stopped_process_is_left_out(self):
        ranks = [self.rank(i, 3, MEMBER, "churn", WEFT_COLLECTIVE_TIMEOUT=2) for i in range(3)]
        self.await_size(ranks, 3)
        ranks[0].send_signal(signal.SIGSTOP)
        self.await_size(ranks[1:], 2)
        ranks[0].send_signal(signal.SIGCONT)
        self.assertIn("regrouped without this process", self.finish(ranks[0], status=2)[0])

    def churn(self, **variables):
        """Kills one at any moment, and sometimes a second while the others regroup."""
        living = [self.rank(i, 4, MEMBER, "churn", **variables) for i in range(4)]
        for _ in range(10):
            self.await_size(living, 4)
            for _ in range(random.choice((1, 2))):
                time.sleep(random.uniform(0, 0.15))
                living.pop(random.randrange(len(living))).kill()
            self.await_size(living, len(living))
            while len(living) < 4:
                living.append(self.rank("new", "", MEMBER, "churn", **variables))

    @long_test
    def test_processes_come_and_go_under_long_messages(self):
        self.churn()

    @long_test
    def test_the_same_over_tcp_alone(self):
        self.churn(UCX_TLS="tcp")

    @long_test
    def test_the_same_inside_nccl(self):
        self.churn(**GPUS, WEFT_COLLECTIVE_TIMEOUT=5)


unittest.main()
