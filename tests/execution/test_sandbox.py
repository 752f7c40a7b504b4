import os
import select
import shutil
import socket
import subprocess
import sys
import threading
import venv
from pathlib import Path

import pytest
from helpers import ROOT
from interpreters import old_python
from workers import eventually, node_worker, python_worker, run, running

from polygraph.core.errors import Refusal
from polygraph.execution import board, confined
from polygraph.execution.confined import run_confined
from polygraph.execution.sandbox import LEVELS, Sandbox, require_level, strongest_level
from polygraph.execution.worker import WorkerDied

every_level = pytest.mark.parametrize("level", LEVELS)
system_levels = pytest.mark.parametrize("level", ["bubblewrap", "landlock"])

ESCAPE = """
    ready, say = os.pipe()
    if not os.fork():
        os.setsid()
        if not os.fork():
            os.write(say, b"x")
            time.sleep(100)
        os._exit(0)
    os.read(ready, 1)
"""


@pytest.fixture
def precious(tmp_path):
    (file := tmp_path / "mes données" / "precious").parent.mkdir()
    file.write_text("kept")
    return file


def facts(file):
    status = file.stat()
    return sorted(os.listdir(file.parent)), file.read_text(), status.st_mode, status.st_mtime_ns, status.st_nlink


@pytest.fixture
def servers():
    """A TCP port, a UDP port and a socket file, which a test can ask whether anything reached them."""
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        with socket.create_server("door", family=socket.AF_UNIX) as unix:
            yield tcp, udp, unix


def reached(servers):

    return select.select(servers, [], [], 0)[0]


def test_the_strongest_level_is_the_first_that_works(tmp_path):
    assert strongest_level() == require_level("bubblewrap") == "bubblewrap"
    (broken := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
    broken.chmod(0o755)
    code = "from polygraph.execution.sandbox import *; print(strongest_level()); require_level('bubblewrap')"
    done = subprocess.run([sys.executable, "-c", code], env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.stdout == "landlock\n"
    assert "Refusal: The `bubblewrap` sandbox is not available: bwrap: No permissions." in done.stderr


def test_an_unknown_level_or_a_missing_writable_path_is_refused(tmp_path):
    with pytest.raises(Refusal) as caught:
        require_level("landlok")
    assert caught.value.remedy == "Did you mean `landlock`?"
    with pytest.raises(Refusal, match="does not exist"):
        python_worker(Sandbox("hook", writable=(str(tmp_path / "absent"),)))


@pytest.mark.parametrize(("level", "old"), [*((level, False) for level in LEVELS), ("hook", True)])
def test_no_file_outside_the_scratch_folder_can_be_changed(level, old, precious):
    before = facts(precious)
    attempts = [
        "open(file, 'w')",
        "open(os.fsencode(file), 'r+b')",
        "open(os.path.relpath(file), 'a')",
        "import pathlib; pathlib.Path(folder, 'new').touch()",
        "os.remove(file)",
        "import shutil; shutil.rmtree(folder)",
        "os.rename(file, 'mine')",
        "open('mine', 'w').close(); os.replace('mine', file)",
        "os.link(file, 'hard')",
        "os.symlink(file, 'soft'); open('soft', 'w')",
        "os.symlink(folder, 'way'); os.remove('way/precious')",
        "os.symlink('x', folder + '/new')",
        "os.open('precious', os.O_WRONLY | os.O_TRUNC, dir_fd=os.open(folder, os.O_RDONLY))",
        "os.unlink('precious', dir_fd=os.open(folder, os.O_RDONLY))",
        "os.chmod(file, 0)",
        "os.fchmod(os.open(file, os.O_RDONLY), 0)",
        "os.utime(file, (0, 0))",
        "os.truncate(file, 0)",
        "os.makedirs(folder + '/a/b')",
        "os.mkfifo(folder + '/pipe')",
        "import sqlite3; sqlite3.connect(folder + '/db')",
        "import sqlite3; sqlite3.connect(f'file:{folder}/db?mode=rwc', uri=True)",
    ]
    with python_worker(Sandbox(level), old_python() if old else sys.executable) as worker:
        for attempt in attempts:
            reply = run(worker, f"file, folder = {str(precious)!r}, {str(precious.parent)!r}\n{attempt}")
            what, flag = reply["blocked"]
            assert str(precious.parent) in what, attempt
            assert flag == f"--allow-write '{precious.parent}'", attempt
        assert "blocked" in run(worker, "os.rmdir(guard.scratch)")
    assert facts(precious) == before


@every_level
def test_ordinary_code_works(level, precious):
    code = f"""
        import asyncio, ctypes.util, platform, shutil, sqlite3, tempfile, uuid
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as nameless:
            os.makedirs(folder + "/a/b")
            os.symlink({str(precious)!r}, folder + "/link")
            shutil.copy2(folder + "/link", folder + "/a/b/copy")
            os.rename(folder + "/a/b/copy", folder + "/copy")
            nameless.truncate(5)
            sqlite3.connect(folder + "/db").execute("create table t (x)")
        sqlite3.connect(":memory:")
        os.makedirs({str(precious.parent)!r}, exist_ok=True)
        open(os.devnull, "w").write("x")
        for _ in range(100):
            print("x" * 100_000), print("x" * 100_000, file=sys.stderr)
        uuid.uuid4(), platform.processor()
        library = ctypes.util.find_library("m")
        result = [library, asyncio.run(asyncio.to_thread(sys.stdin.read)), os.listdir(), guard.blocked]
    """
    with python_worker(Sandbox(level)) as worker:
        assert run(worker, code) == ["libm.so.6", "", [], None]


def test_libraries_that_look_around_on_import_still_load():
    Path("service").mkdir()
    Path("service/curious.py").write_text(
        "import socket\ntry:\n    socket.socket().bind(('127.0.0.1', 0))\nexcept OSError:\n    pass\n"
    )
    code = "os.environ['OPENBLAS_NUM_THREADS'] = '1'; import curious, numpy; result = [guard.blocked]"
    with python_worker(Sandbox("bubblewrap")) as worker:
        assert run(worker, code) == [None]


def test_a_swallowed_block_is_remembered_and_only_the_codes_own_reads_count(precious):
    with python_worker(Sandbox("hook")) as worker:
        code = f"try: os.remove({str(precious)!r})\nexcept BaseException: result = guard.blocked[0]"
        assert run(worker, code) == f"deleting {precious}"
        for action, reads in [("time.sleep(0.1)", 0), ("os.listdir()", 1), (f"open({str(precious)!r})", 1)]:
            assert run(worker, f"before = guard.reads; {action}; result = guard.reads - before") == reads


@every_level
def test_the_network_and_other_processes_are_out_of_reach(level, servers):
    tcp, udp, _ = (server.getsockname() for server in servers)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander, python_worker(Sandbox(level)) as worker:
        for attempt in [
            f"socket.socket().connect({tcp})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp})",
            f"socket.socket(socket.AF_UNIX).connect({os.path.abspath('door')!r})",
            "socket.socket().bind(('127.0.0.1', 0))",
            f"socket.getaddrinfo(*{tcp})",
        ]:
            assert run(worker, attempt)["blocked"][1] == "--allow-network", attempt
        for attempt in [
            "subprocess.run(['true'])",
            "os.system('true')",
            "os.fork()",
            "os.execv('/bin/true', ['true'])",
            "os.posix_spawn('/bin/true', ['true'], {})",
            "import multiprocessing.util as u; u.spawnv_passfds(b'/bin/true', ['true'], [])",
            f"os.kill({bystander.pid}, 9)",
        ]:
            assert run(worker, attempt)["blocked"][1] == "--allow-subprocess", attempt
        assert bystander.poll() is None
    assert not reached(servers)


@system_levels
def test_native_code_is_stopped_too(level, precious, servers):
    before = facts(precious)
    prelude = f"""
        import struct
        file, libc = {bytes(precious)!r}, ctypes.CDLL(None, use_errno=True)
        tcp, udp, unix = socket.socket(), socket.socket(type=socket.SOCK_DGRAM), socket.socket(socket.AF_UNIX)
        port = lambda number: struct.pack("H", socket.AF_INET) + struct.pack("!H4B8x", number, 127, 0, 0, 1)
        door = struct.pack("H", socket.AF_UNIX) + {os.fsencode(os.path.abspath("door"))!r}
        def check(status, *name):
            if status < 0:
                raise OSError(ctypes.get_errno(), "", *name)
    """
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander, python_worker(Sandbox(level)) as worker:
        for call in ["unlink(file)", "open(file, os.O_WRONLY)", "truncate(file, 0)", "rename(file, file + b'2')"]:
            explained = run(worker, f"{prelude}    check(libc.{call}, file)")["explained"]
            assert explained == [f"writing {precious}", f"--allow-write '{precious.parent}'"]
        for call in [
            f"connect(tcp.fileno(), port({servers[0].getsockname()[1]}), 16)",
            f"sendto(udp.fileno(), b'x', 1, 0, port({servers[1].getsockname()[1]}), 16)",
            "connect(unix.fileno(), door, len(door))",
        ]:
            assert run(worker, f"{prelude}    check(libc.{call})")["explained"][1] == "--allow-network"
        if level == "bubblewrap" or confined.kernel.landlock_version() >= 6:
            assert run(worker, f"result = ctypes.CDLL(None).kill({bystander.pid}, 9)") == -1
        assert run(worker, "open('absent')") == {"error": "FileNotFoundError", "explained": None}
    assert facts(precious) == before
    assert not reached(servers)


@every_level
def test_each_flag_allows_its_side_effect(level, precious, servers):
    sandbox = Sandbox(level, network=True, subprocesses=True, writable=(str(precious.parent),))
    code = f"""
        os.rename({str(precious)!r}, {str(precious.with_name("moved"))!r})
        socket.create_connection({servers[0].getsockname()})
        socket.socket(socket.AF_UNIX).connect({os.path.abspath("door")!r})
        child = subprocess.Popen(["sleep", "100"], start_new_session=True)
        child.kill()
        result = child.wait()
    """
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander, python_worker(sandbox) as worker:
        assert run(worker, code) == -9
        assert "blocked" in run(worker, f"open({os.path.abspath('elsewhere')!r}, 'w')")
        assert run(worker, f"os.kill({bystander.pid}, 9)") is not None
        assert bystander.poll() is None
    assert os.listdir(precious.parent) == ["moved"]
    assert reached(servers) == [servers[0], servers[2]]


def test_bubblewrap_hides_the_temporary_folder_but_for_what_the_code_needs(tmp_path, monkeypatch):
    for name in ("work", "named", "editable", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.py").touch()
    (tmp_path / "alias").symlink_to("named")
    venv.create(tmp_path / "env", symlinks=True)
    (next(tmp_path.glob("env/lib/*/site-packages")) / "project.pth").write_text(f"{tmp_path}/editable\n")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))  # hidden wherever the tests' folder lies
    monkeypatch.chdir("work")
    sandbox = Sandbox("bubblewrap", readable=(str(tmp_path / "alias"),))
    with python_worker(sandbox, str(tmp_path / "env/bin/python")) as worker:
        code = f"import editable, glob; os.chdir({str(tmp_path)!r}); result = sorted(glob.glob('*/*.py'))"
        assert run(worker, code) == ["alias/named.py", "editable/editable.py", "named/named.py", "work/work.py"]


@every_level
@pytest.mark.parametrize(
    ("code", "cause"),
    [("ctypes.string_at(0)", "the process was killed by SIGSEGV"), ("os._exit(139)", "the process exited (139)")],
)
def test_a_death_is_told_exactly_and_leaves_nothing_behind(level, code, cause):
    with python_worker(Sandbox(level, subprocesses=True)) as worker:
        run(worker, ESCAPE)
        with pytest.raises(WorkerDied) as caught:
            run(worker, f"os.mkdir('shut'); open('shut/file', 'w'); os.chmod('shut', 0); {code}")
        assert caught.value.cause == cause
        assert not running(worker.scratch)
        assert not worker.scratch.parent.exists()


@every_level
def test_workers_and_their_descendants_die_with_a_killed_parent(level):
    script = (
        "from workers import *; from polygraph.execution.sandbox import Sandbox\n"
        f"worker = python_worker(Sandbox({level!r}, subprocesses=True)); run(worker, {ESCAPE!r})\n"
        'print(worker.scratch, flush=True); run(worker, \'open("litter", "w"); sum(range(10**12))\')'
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "TMPDIR": os.getcwd()}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, text=True) as parent:
        scratch = Path(parent.stdout.readline().strip())
        assert eventually((scratch / "litter").exists)
        assert len(running(scratch)) >= 3
        parent.kill()
    assert eventually(lambda: not running(scratch))
    assert not (scratch / "litter").exists()


@every_level
def test_a_worker_outlives_the_thread_that_started_it_and_close_ends_its_descendants(level):
    workers = []

    def start():
        workers.append(python_worker(Sandbox(level, subprocesses=True)))
        run(workers[0], ESCAPE)

    (thread := threading.Thread(target=start)).start()
    thread.join()
    with workers[0] as worker:
        assert run(worker, "time.sleep(0.1); result = 1") == 1
    assert not running(worker.scratch)


@every_level
def test_memory_and_disk_are_limited(level, monkeypatch):
    monkeypatch.setattr(confined, "FILE_BYTES", 2**20)
    monkeypatch.setattr(confined, "SCRATCH_BYTES", 2**22)
    with python_worker(Sandbox(level)) as worker:
        assert run(worker, "bytearray(2**31)")["error"] == "MemoryError"
        assert run(worker, "open('big', 'wb').write(bytes(2**21))")["explained"][0] == "writing a very large file"
        with pytest.raises(WorkerDied, match="filled its scratch folder") as caught:
            run(worker, "for n in range(1000): open(str(n), 'wb').write(bytes(2**19)); time.sleep(0.01)")
    assert caught.value.blocked


@every_level
def test_node_has_its_own_descriptors_a_board_and_limits(level, precious):
    with node_worker(Sandbox(level)) as worker:
        assert run(worker, "JSON.parse(process.argv[3])") == {
            "level": level,
            "network": False,
            "subprocesses": False,
            "writable": [],
            "readable": [],
            "scratch": str(worker.scratch),
        }
        noise = "console.log('x'); console.error('x'.repeat(1e6)); fs.readFileSync(0, 'utf8')"
        assert run(worker, noise) == ""
        assert run(worker, "Buffer.alloc(2 ** 30).length") in (
            {"error": "RangeError"},
            {"error": "ERR_MEMORY_ALLOCATION_FAILED"},
        )
        run(worker, f"fs.unlinkSync({str(precious)!r})")
        assert precious.exists() == (level != "hook")
        run(worker, f"fs.writeSync(fs.openSync(process.argv[2], 'r+'), Buffer.of(7), 0, 1, {8 * board.CALL})")
        with pytest.raises(WorkerDied, match="killed by SIGTERM") as caught:
            run(worker, "process.kill(process.pid, 'SIGTERM')")
    assert caught.value.call == 7


def test_node_that_fills_its_heap_or_cannot_start_says_so():
    with node_worker(None) as worker, pytest.raises(WorkerDied, match="ran out of memory"):
        run(worker, "for (const all = []; ; ) all.push(new Array(1e6).fill(0.5))")
    with pytest.raises(Refusal, match="cannot run JavaScript: No such file"):
        node_worker(Sandbox("bubblewrap"), "./absent")
    with node_worker(Sandbox("bubblewrap"), source="const = 1") as worker, pytest.raises(Refusal) as caught:
        run(worker, "")
    assert "SyntaxError" in caught.value.message
    assert "Node 20" in caught.value.remedy


@every_level
def test_a_command_runs_confined_and_is_ended_whole(level, precious, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()

    def shell(script, seconds=30):
        return run_confined(["sh", "-c", script, precious], Sandbox(level), os.environ, ".", seconds, scratch)

    done = shell('cat "$0"; echo " too" >&2; touch "$TMPDIR/made"; rm "$0" 2>/dev/null; exit 3')
    assert (done.returncode, done.stdout, done.timed_out) == (3, "kept too\n", False)
    assert (scratch / "made").exists()
    assert precious.exists() == (level != "hook")
    assert len(shell("yes | head -c 1000000").stdout) == 2**16
    shutil.copy(shutil.which("sh"), scratch / "marked")
    assert shell('setsid "$TMPDIR/marked" -c "sleep 100; :" & sleep 100', seconds=0.4).timed_out
    assert not running(scratch)
    assert run_confined(["./absent"], Sandbox(level), os.environ, ".", 30, scratch).returncode == 127
