"""`fanpipe.map` on this machine, with the binaries that `cargo test` has built."""

import functools
import itertools
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import unittest
import venv
from pathlib import Path

import cloudpickle

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT = 60

sys.path.insert(0, str(ROOT / "python"))
os.environ["PATH"] = f"{ROOT / 'target/debug'}:{os.environ['PATH']}"

import fanpipe  # noqa: E402

# A test run that was started with `&` ignores SIGINT, and its scripts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def outcomes(function, items, **options):
    return list(fanpipe.map(function, items, errors="return", **options))


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def assert_failed(self, error, index, reason):
        self.assertIsInstance(error, fanpipe.JobError)
        self.assertEqual(error.index, index)
        self.assertRegex(str(error), f"^item {index} failed: .*{reason}")


class Results(Case):
    def test_a_cached_function_that_cannot_be_imported_travels_too(self):
        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        self.assertEqual(outcomes(lambda n: fibonacci(n), [10, 80]), [55, 23416728348467685])

    def test_results_come_in_order_for_any_kind_of_callable(self):
        step = 3

        class Adder:
            def __init__(self):
                self.calls = 0

            def __call__(self, item):
                self.calls += 1
                return self.calls

        self.assertEqual(outcomes(lambda n: n + step, range(20_000)), list(range(3, 20_003)))
        self.assertEqual(outcomes(Adder, "abc", jobs=1), [1, 2, 3])
        self.assertEqual(outcomes(int, ["1", "2"]), [1, 2])
        self.assertEqual(outcomes(type, [1, "2"]), [int, str])
        self.assertEqual(outcomes(functools.partial(pow, 2), iter([3])), [8])
        self.assertEqual(outcomes(str, []), [])

    def test_values_arrive_as_they_were(self):
        items = [
            None,
            "a\nb\udcff",
            b"\0",
            (),
            (None, "x"),
            {1: [2]},
            ValueError,
            2**99,
            "é" * 10**5,
        ]
        items += ["", "\x80", "\ud83d\ude00"]
        items += [bytes(70 << 20), bytearray(b"ab" * 10**5), 0.5]
        self.assertTrue(outcomes(lambda item: item, items) == items)

    def test_an_item_or_a_result_may_be_changed_to_make_the_next(self):
        def reuse(shared):
            for number in range(3000):
                shared[0] = number % 256
                yield shared

        kept = [0]

        def keep(item):
            kept[0] = item[0]
            return kept

        for shared in ([0], bytearray(100_000)):
            self.assertEqual(outcomes(keep, reuse(shared)), [[n % 256] for n in range(3000)])

    def test_a_class_that_cannot_be_imported_comes_back_untouched(self):
        class Item:
            def made(self):
                return Made()

        class Made:
            pass

        method = Item.made
        results = outcomes(lambda item: (item, Made()), [Item()] * 3)
        self.assertEqual([tuple(map(type, each)) for each in results], [(Item, Made)] * 3)
        self.assertIs(Item.made, method)

    def test_unordered_results_pass_a_slow_one(self):
        gate = self.folder / "gate"
        results = fanpipe.map(
            lambda n: n or wait_for(gate.exists) or 0, range(5000), jobs=2, ordered=False
        )
        self.assertEqual(sorted(itertools.islice(results, 4999)), list(range(1, 5000)))
        gate.touch()
        self.assertEqual(list(results), [0])

    def test_slow_items_after_quick_ones_reach_every_slot(self):
        folder = self.folder

        def work(number):
            if number >= 20_000:
                (folder / str(number)).touch()
                wait_for(lambda: len(os.listdir(folder)) == 4)

        self.assertEqual(outcomes(work, range(20_004), jobs=4), [None] * 20_004)

    def test_bad_arguments_are_refused_at_the_call(self):
        for options in ({"jobs": 0}, {"batch": -1}, {"errors": "skip"}, {"timeout": 0}, {"on": []}):
            self.assertRaises(ValueError, fanpipe.map, str, [1], **options)
        self.assertRaises(TypeError, fanpipe.map, [1], str)
        self.assertRaises(TypeError, fanpipe.map, str, 1)
        with self.assertRaisesRegex(fanpipe.JobError, "is not a host"):
            outcomes(str, [1], on="a b")


class Failures(Case):
    def test_exactly_the_items_that_crash_hang_or_raise_fail(self):
        def work(number):
            if number == 20_000:
                os.kill(os.getpid(), signal.SIGSEGV)
            if number == 50_000:
                time.sleep(1000)
            return number // (number != 70_000)

        results = outcomes(work, range(100_000), jobs=2, timeout=2)
        self.assertIsInstance(results.pop(70_000), ZeroDivisionError)
        self.assert_failed(results.pop(50_000), 50_000, "timed out after 2s")
        self.assert_failed(results.pop(20_000), 20_000, "signal 11")
        self.assertTrue(results == [n for n in range(100_000) if n not in (20_000, 50_000, 70_000)])

    def test_an_exception_is_raised_in_its_place_with_the_workers_traceback(self):
        class Odd(Exception):
            def __init__(self, row, why):
                super().__init__(f"row {row} is {why}")
                self.row = row

        def work(number):
            if number == 500:
                raise Odd(number, "odd")
            return number

        results = []
        with self.assertRaisesRegex(Odd, "^row 500 is odd$") as caught:
            results.extend(fanpipe.map(work, range(1000)))
        self.assertEqual((results, caught.exception.row), (list(range(500)), 500))
        self.assertRegex(str(caught.exception.__cause__), '(?s)item 500.*raise Odd\\(number, "odd"')

    def test_an_exception_with_arguments_of_its_own_keeps_its_built_in_fields(self):
        class Missing(ValueError, OSError):
            def __init__(self, path):
                OSError.__init__(self, 2, "gone", path)

        class Gone(OSError):
            def __init__(self, path):
                super().__init__(2, "gone", path)

        def work(kind):
            raise kind("a.txt")

        for kind, error in zip((Missing, Gone), outcomes(work, [Missing, Gone])):
            self.assertEqual((type(error), error.errno, error.filename), (kind, 2, "a.txt"))

    def test_every_item_may_fail(self):
        results = outcomes(lambda n: 1 / 0, range(2000))
        self.assertEqual([type(each) for each in results], [ZeroDivisionError] * 2000)

    def test_an_item_gets_its_tries(self):
        folder = self.folder

        def work(failures):
            with open(folder / str(failures), "a") as file:
                if file.write("x") and file.tell() <= failures:
                    raise KeyError(file.tell())
            return failures

        results = outcomes(work, range(4), tries=3)
        self.assertEqual((results[:3], repr(results[3])), ([0, 1, 2], "KeyError(3)"))

    def test_what_cannot_be_pickled_is_named(self):
        class Bomb:
            def __reduce__(self):
                return int, ("bomb",)

        def work(item):
            if item == "exception":
                raise ValueError("held", threading.Lock())
            return {"result": threading.Lock(), "bomb": Bomb()}.get(item, item)

        results = outcomes(work, [threading.Lock(), "result", "exception", Bomb(), "bomb", "fine"])
        self.assert_failed(results[0], 0, r"it \(.*lock.*\) cannot be pickled")
        self.assert_failed(results[1], 1, r"its result \(.*lock.*\) cannot be pickled")
        self.assert_failed(results[2], 2, r"its exception \(ValueError: .*held.*cannot be pickled")
        self.assert_failed(results[3], 3, "it cannot be unpickled: ValueError")
        self.assert_failed(results[4], 4, "its result cannot be unpickled: ValueError")
        self.assertEqual(results[5], "fine")
        lock = threading.Lock()
        self.assertRaisesRegex(pickle.PicklingError, "lock", fanpipe.map, lambda _: lock, [1])

    def test_a_class_that_cannot_start_gives_its_exception_or_an_error(self):
        class Model:
            def __init__(self):
                open("/absent/model").close()

            __call__ = str

        class Crasher(Model):
            def __init__(self):
                os._exit(7)

        self.assertRaisesRegex(FileNotFoundError, "/absent/model", next, fanpipe.map(Model, [1]))
        self.assertRaisesRegex(fanpipe.JobError, "exit status 7", outcomes, Crasher, [1])

    def test_an_exit_fails_its_item(self):
        results = outcomes(lambda n: n or sys.exit(0), [1, 0, 2], jobs=1)
        self.assert_failed(results.pop(1), 1, "exit status 0")
        self.assertEqual(results, [1, 2])

    def test_a_killed_worker_uses_up_no_try(self):
        runs = self.folder / "runs"

        def work(_):
            with open(runs, "ab", buffering=0) as file:
                file.write(b"x")
                if file.tell() == 1:
                    os.kill(os.getppid(), signal.SIGKILL)
                    time.sleep(TIMEOUT)
                raise KeyError(file.tell())

        self.assertEqual(repr(outcomes(work, [0], tries=2)), "[KeyError(3)]")

    def test_a_killed_worker_loses_and_repeats_no_result(self):
        mark = self.folder / "killed"

        def work(number):
            if number == 30_000 and not mark.exists():
                mark.touch()
                os.kill(os.getppid(), signal.SIGKILL)
            return number

        self.assertTrue(outcomes(work, range(60_000), jobs=2) == list(range(60_000)))


class Batches(Case):
    def test_the_function_gets_full_lists(self):
        results = outcomes(lambda items: [(n, len(items)) for n in items], range(6400), batch=64)
        self.assertEqual([number for number, _ in results], list(range(6400)))
        sizes = sorted(size for _, size in results)
        self.assertEqual((sizes[3200], sizes[-1]), (64, 64))
        self.assertEqual(outcomes(lambda items: [items], [7], batch=1), [[7]])

    def test_only_the_guilty_item_fails(self):
        def work(items):
            numbers = [item.pop() for item in items]
            if 25 in numbers:
                os._exit(3)
            return [10 // (number - 15) for number in numbers]

        results = outcomes(work, [[n] for n in range(40)], batch=10)
        self.assert_failed(results.pop(25), 25, "exit status 3")
        self.assertIsInstance(results.pop(15), ZeroDivisionError)
        self.assertEqual(results, [10 // (n - 15) for n in range(40) if n not in (15, 25)])

    def test_a_wrong_number_of_results_shifts_none(self):
        for work in (lambda it: it[1:], lambda it: [*it, 0], dict.fromkeys, lambda _: "abcd", len):
            for error in outcomes(work, range(4), batch=4):
                self.assertRegex(repr(error), "ValueError.*for a batch of 4")

    def test_a_batch_works_on_the_command_line_too(self):
        source = "def run(jobs): return [f'{100 // int(job)} of {len(jobs)}' for job in jobs]"
        (self.folder / "work.py").write_text(source)
        (self.folder / "jobs").write_text("1\n2\n4\n5\n0\n10\n")
        command = ["fanpipe", "run", "-kj1", "--batch=3", "--persistent", "jobs", "--"]
        ended = subprocess.run(
            [*command, sys.executable, "-m", "fanpipe", "work:run"],
            cwd=self.folder,
            env={**os.environ, "PYTHONPATH": str(ROOT / "python")},
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
        self.assertEqual(ended.stdout, "100 of 3\n50 of 3\n25 of 3\n20 of 1\n10 of 1\n")
        self.assertIn("5 done, 1 failed", ended.stderr)


class Iterables(Case):
    def test_its_exception_follows_the_earlier_results(self):
        def items():
            yield from range(1000)
            raise OSError("the disk")

        results = []
        with self.assertRaisesRegex(OSError, "the disk"):
            results.extend(fanpipe.map(abs, items(), errors="return"))
        self.assertEqual(results, list(range(1000)))

    def test_an_exception_that_is_kept_does_not_keep_the_workers_of_an_inner_map(self):
        def fail(worker):
            raise KeyError(worker)

        try:
            list(fanpipe.map(fail, fanpipe.map(lambda _: os.getpid(), itertools.count()), jobs=1))
        except KeyError as error:
            wait_for(functools.partial(is_gone, error.args[0]))

    def test_results_arrive_while_it_blocks(self):
        answered = threading.Semaphore(0)

        def items():
            for number in range(5):
                yield number
                self.assertTrue(answered.acquire(timeout=TIMEOUT))

        results = fanpipe.map(abs, items())
        self.assertEqual([answered.release() or each for each in results], list(range(5)))

    def test_an_endless_one_is_read_little_further_than_the_work(self):
        numbers = itertools.count()
        results = fanpipe.map(lambda n: time.sleep(0.02) or n, numbers, jobs=2)
        self.assertEqual(list(itertools.islice(results, 20)), list(range(20)))
        results.close()
        self.assertLess(next(numbers), 100)

    def test_results_do_not_pile_up_behind_a_slow_one(self):
        numbers = itertools.count()
        results = fanpipe.map(lambda n: bytes(1 << 20) if n else time.sleep(3), numbers, jobs=2)
        next(results)
        results.close()
        self.assertLess(next(numbers), 300)


class Scripts(Case):
    """Each runs a script that has no `__main__` guard."""

    def start(self, source, **environment):
        (self.folder / "main.py").write_text(f"import fanpipe, os, time\n{textwrap.dedent(source)}")
        inherited = {name: it for name, it in os.environ.items() if "THREADS" not in name}
        process = subprocess.Popen(
            [sys.executable, "-u", "main.py"],
            cwd=self.folder,
            env={**inherited, "PYTHONPATH": str(ROOT / "python"), **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def run_script(self, source, **environment):
        process = self.start(source, **environment)
        output, log = process.communicate(timeout=TIMEOUT)
        self.assertEqual(process.returncode, 0, log)
        return output, log

    def test_the_function_may_print_start_a_pool_and_map(self):
        (self.folder / "helper.py").write_text("def double(n): return 2 * n")
        source = """
            import helper, multiprocessing, threading
            def square(n):
                return helper.double(n) * n // 2
            def work(n):
                print("at", n)
                threading.Thread(target=time.sleep, args=[1000]).start()
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    return pool.map(square, [n]) + list(fanpipe.map(square, [n + 1]))
            print(list(fanpipe.map(work, [2, 4], jobs=1)))
        """
        output, log = self.run_script(source, PYTHONWARNINGS="ignore")
        self.assertEqual((output, log), ("[[4, 9], [16, 25]]\n", "at 2\nat 4\n"))

    def test_a_long_line_that_the_function_prints_arrives_whole(self):
        log = self.run_script("[*fanpipe.map(print, ['€' * 200_000])]", PYTHONUTF8="1")[1]
        self.assertTrue(log == "€" * 200_000 + "\n")

    def test_a_library_does_not_hide_the_standard_module_of_its_name(self):
        venv.create(self.folder, symlinks=True)
        (packages,) = self.folder.glob("lib/*/site-packages")
        (packages / "fanpipe").symlink_to(ROOT / "python/fanpipe")
        (packages / "others.pth").write_text(str(Path(cloudpickle.__file__).parents[1]))
        (packages / "pickle.py").write_text("raise ImportError('an old backport')")
        command = [self.folder / "bin/python", "-Ic", "import fanpipe; [*fanpipe.map(abs, [1])]"]
        subprocess.run(command, check=True, timeout=TIMEOUT)

    def test_it_works_from_threads_and_leaves_the_caller_as_it_was(self):
        source = """
            import resource, signal, threading
            from concurrent.futures import ThreadPoolExecutor
            def state():
                limits = resource.getrlimit(resource.RLIMIT_NOFILE)
                handlers = [*map(signal.getsignal, signal.valid_signals())]
                return limits, handlers, dict(os.environ), len(os.listdir("/proc/self/fd"))
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            before = state()
            with ThreadPoolExecutor() as pool:
                print(*pool.map(lambda n: sum(fanpipe.map(abs, range(n), jobs=1)), [10, 100, 1000]))
            next(fanpipe.map(len, iter(lambda: bytes(10**6), None)))
            while threading.active_count() > 1:
                time.sleep(0.01)
            print(state() == before)
        """
        self.assertEqual(self.run_script(source, PYTHONDEVMODE="1"), ("45 4950 499500\nTrue\n", ""))

    def test_each_slot_gets_its_share_of_threads_unless_the_user_has_chosen(self):
        source = """
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            print(*fanpipe.map(os.getenv, ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"]))
        """
        self.assertEqual(self.run_script(source)[0], "1 1\n")
        self.assertEqual(self.run_script(source, OPENBLAS_NUM_THREADS="5")[0], "1 5\n")
        self.assertEqual(self.run_script(source, OMP_NUM_THREADS="5")[0], "5 None\n")

    def test_the_bar_counts_the_items(self):
        self.assertIn("30/30", self.run_script("[*fanpipe.map(abs, range(30), progress=True)]")[1])

    def test_no_worker_outlives_the_call(self):
        start = """
            import itertools
            results = fanpipe.map(lambda n: time.sleep(1000 * n) or os.getpid(), [0, 1, 1], jobs=1)
            print(next(results))
        """
        endings = {
            "close": ("results.close(); time.sleep(1000)", None),
            "exit": ("1 / 0", None),
            "Ctrl-C": ("next(results)", lambda pid: os.killpg(pid, signal.SIGINT)),
            "its own SIGINT": ("next(results)", lambda pid: os.kill(pid, signal.SIGINT)),
            "death": ("next(results)", lambda pid: os.kill(pid, signal.SIGKILL)),
            "death with a fork": ("os.fork() and os._exit(0); time.sleep(1000)", None),
        }
        for name, (rest, end) in endings.items():
            with self.subTest(name):
                process = self.start(start + f"    {rest}")
                self.assertTrue(select.select([process.stdout], [], [], TIMEOUT)[0])
                worker = int(process.stdout.readline())
                if end:
                    end(process.pid)
                wait_for(functools.partial(is_gone, worker))
                os.killpg(process.pid, signal.SIGKILL)
