"""Runs the package as the consumer does: in a process of its own, over pipes."""

import json
import os
import select
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
TIMEOUT = 60
GREETING = {"fanpipe": 1, "gives_back": True}
MODULE = ("-m", "fanpipe", "work:run")


def requests(*jobs):
    lines = (json.dumps({"id": n, "job": job}, ensure_ascii=False) for n, job in enumerate(jobs))
    return "".join(f"{line}\n" for line in lines).encode()


class Worker(unittest.TestCase):
    def start(self, source, arguments=MODULE):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        (self.folder / "work.py").write_text(textwrap.dedent(source))
        process = subprocess.Popen(
            [sys.executable, *arguments],
            bufsize=0,
            cwd=self.folder,
            env={**os.environ, "PYTHONPATH": str(PACKAGE), "PYTHONSAFEPATH": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, given=b"", code=0):
        output, log = process.communicate(given, TIMEOUT)
        self.assertEqual(process.returncode, code, log)
        self.log = log.decode()
        return output

    def answers(self, source, *jobs):
        """The answers without their ids, which are checked here."""
        output = self.finish(self.start(source), requests(*jobs))
        greeting, *answers = map(json.loads, output.splitlines())
        self.assertEqual(greeting, GREETING)
        self.assertEqual([answer.pop("id") for answer in answers], list(range(len(jobs))))
        return answers

    def next_line(self, process):
        self.assertTrue(select.select([process.stdout], [], [], TIMEOUT)[0], "no line came")
        return process.stdout.readline()

    def test_text_is_output_none_is_nothing_and_the_rest_is_json(self):
        answers = self.answers("run = eval", r"'é\n\"'", "''", "None", "0", "{'é': [True]}")
        outputs = [{"output": text} for text in ('é\n"', "", "0", '{"é":[true]}')]
        self.assertEqual(answers, [*outputs[:2], {}, *outputs[2:]])

    def test_each_form_of_job_arrives_as_text(self):
        answers = self.answers("run = ascii", "é\u2028", {"hex": "61ff"}, ["a", {"hex": "fe"}, ""])
        expected = ["é\u2028", "a\udcff", "a\t\udcfe\t"]
        self.assertEqual(answers, [{"output": ascii(job)} for job in expected])

    def test_an_async_function_or_a_generator_is_refused(self):
        for source in ("async def run(job): pass", "def run(job): yield"):
            self.assertEqual(self.start(source).wait(TIMEOUT), 1)

    def test_requests_may_span_reads(self):
        jobs = [*map(str, range(20_000)), "é" * 1_000_000, "last"]
        self.assertEqual(self.answers("run = str", *jobs), [{"output": job} for job in jobs])

    def test_an_exception_fails_only_its_job(self):
        source = r"""
            class Mute(Exception):
                __str__ = None
            def run(job):
                if job:
                    raise eval(job)
        """
        jobs = ("KeyError('a')", "BrokenPipeError", r"OSError('\udcff')", "Mute", "")
        reasons = ("KeyError: 'a'", "BrokenPipeError", r"OSError: \udcff", "Mute")
        self.assertEqual(self.answers(source, *jobs), [*({"error": r} for r in reasons), {}])
        self.assertIn('work.py", line 6, in run', self.log)
        self.assertNotIn("_exchange", self.log)

    def test_a_result_that_cannot_be_written_fails_only_its_job(self):
        jobs = (r"'\ud800'", r"['\udcff']", "{1}", "float('nan')", "None")
        kinds = [a.get("error", "").split(":")[0] for a in self.answers("run = eval", *jobs)]
        self.assertEqual(kinds, [*["UnicodeEncodeError"] * 2, "TypeError", "ValueError", ""])

    def test_nothing_else_reaches_the_pipes(self):
        source = """
            import ctypes, os, sys
            def run(job):
                print('{"id":0,"output":"wrong"}')
                ctypes.CDLL(None).puts(b"from C")
                os.system("printf 'from a child'; cat")
                return job + sys.stdin.read()
            run("while it loads")
        """
        self.assertEqual(self.answers(source, "a", "b"), [{"output": "a"}, {"output": "b"}])
        for text in ("wrong", "from C", "from a child"):
            self.assertEqual(self.log.count(text), 3)

    def test_a_forked_child_does_not_keep_the_pipes_open(self):
        process = self.start("""
            import os
            os.mkfifo("gate")
            def run(job):
                if os.fork() == 0:
                    open("gate").close()
                os._exit(0)
        """)
        self.next_line(process)
        process.stdin.write(requests("a"))
        self.addCleanup((self.folder / "gate").write_text, "")
        self.assertEqual(self.next_line(process), b"")

    def test_an_answer_does_not_wait_for_a_later_call(self):
        process = self.start("""
            import os
            def run(job):
                while job == "slow" and not os.path.exists("go"):
                    pass
        """)
        process.stdin.write(requests("quick", "slow"))
        self.assertEqual(json.loads(self.next_line(process)), GREETING)
        self.assertEqual(json.loads(self.next_line(process)), {"id": 0})
        (self.folder / "go").touch()
        self.assertEqual(json.loads(self.next_line(process)), {"id": 1})

    def test_answers_are_written_before_an_exit(self):
        output = self.finish(self.start("run = eval"), requests("None", "exit(3)"), code=3)
        self.assertEqual(output, b'{"fanpipe":1,"gives_back":true}\n{"id":0}\n')

    def test_a_live_thread_holds_up_no_exit_and_the_exit_handlers_run(self):
        start = """
            import atexit, sys, threading
            threading.Thread(target=threading.Event().wait).start()
            atexit.register(print, "saved")
            run = eval
        """
        for rest, arguments, job, code in (
            ("", MODULE, "exit(3)", 3),
            ("    import fanpipe; fanpipe.serve(run)", ["work.py"], "exit('bad row')", 1),
            ("    import absent", MODULE, "None", 1),
        ):
            with self.subTest(rest):
                self.finish(self.start(start + rest, arguments), requests(job), code)
                self.assertEqual(self.log.count("saved"), 1)

    def test_a_busy_pool_or_child_holds_up_no_exit(self):
        source = """
            import atexit, time
            from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
            from multiprocessing import Process
            def run(job):
                atexit.register(print, "saved")
                eval(job)
                exit(3)
        """
        for job in (
            "ThreadPoolExecutor().submit(time.sleep, 100)",
            "ProcessPoolExecutor(1).submit(time.sleep, 100)",
            "Process(target=time.sleep, args=[100]).start()",
        ):
            with self.subTest(job):
                self.finish(self.start(source), requests(job), code=3)
                self.assertEqual(self.log.count("saved"), 1)

    def test_a_thread_that_outlasts_the_last_job_is_named_and_finishes(self):
        process = self.start("""
            import os, threading
            os.mkfifo("gate")
            threading.Thread(target=lambda: print(open("gate").read()), name="saver").start()
            run = str
        """)
        process.stdin.close()
        self.assertTrue(select.select([process.stderr], [], [], TIMEOUT)[0], "no line came")
        self.assertIn(b"not daemons: saver", process.stderr.readline())
        (self.folder / "gate").write_text("saved")
        self.assertEqual(process.wait(TIMEOUT), 0)
        self.assertEqual(process.stderr.read(), b"saved\n")

    def test_an_exit_handler_that_fails_is_a_bad_end(self):
        for handler, code in (("open, 'no/file'", 1), ("exit, 3", 1), ("exit, 0", 0), ("str", 0)):
            source = f"""
                import atexit, threading
                atexit.register(print, "first")
                atexit.register({handler})
                atexit.register(print, "last")
                threading.Timer(0.2, print, ["thread"]).start()
                run = str
            """
            with self.subTest(handler):
                self.finish(self.start(source), requests("a"), code)
                printed = [line for line in self.log.splitlines() if line.isalpha()]
                self.assertEqual(printed, ["thread", "last", "first"])

    def test_serve_greets_on_a_line_of_its_own(self):
        source = """
            import fanpipe
            print("loading", end="", flush=True)
            fanpipe.serve(str.upper)
            print("ended")
        """
        output = self.finish(self.start(source, ["work.py"]), requests("a").rstrip())
        lines = [b"loading", b'{"fanpipe":1,"gives_back":true}', b'{"id":0,"output":"A"}', b""]
        self.assertEqual(output.split(b"\n"), lines)
        self.assertEqual(self.log, "ended\n")

    def test_it_ends_quietly_when_the_consumer_has_gone(self):
        process = self.start("run = str")
        self.next_line(process)
        process.stdout.close()
        process.stdin.write(requests("a"))
        self.assertEqual(process.wait(TIMEOUT), 0)
        self.assertEqual(process.stderr.read(), b"")

    def test_input_that_is_not_a_request_is_explained(self):
        for line in (b"text\n", b"7\n", b'{"id":"a","job":""}\n', b'{"id":1,"job":{}}\n'):
            with self.subTest(line):
                self.finish(self.start("run = str"), line, code=2)
                self.assertIn("fanpipe-consumer --persistent", self.log)

    def test_a_bad_target_is_explained_before_the_greeting(self):
        for target, message in {
            "work": "expected MODULE:FUNCTION",
            "./work.py:run": "expected MODULE:FUNCTION",
            "work.py:run": "without .py: work:run",
            "absent.inner:run": "no module 'absent.inner'",
            "work:absent": "has no function 'absent'",
            "work:run": "its type is int",
        }.items():
            with self.subTest(target):
                process = self.start("run = 1", ["-m", "fanpipe", target])
                self.assertEqual(self.finish(process, code=2), b"")
                self.assertIn(message, self.log)

    def test_a_failed_import_keeps_its_traceback(self):
        self.assertEqual(self.finish(self.start("1 / 0"), code=1), b"")
        self.assertIn('work.py", line 1', self.log)

    def test_a_missing_library_is_left_to_the_consumer_to_name(self):
        line = json.loads(self.finish(self.start("import absent"), code=1))
        self.assertRegex(line["fanpipe_refuses"], "No module named 'absent' .*work.py, line 1")
        self.assertEqual(self.log, "")

    def test_dates_paths_and_dataclasses_are_written_as_json(self):
        source = """
            from dataclasses import make_dataclass
            from datetime import date, datetime
            from pathlib import Path
            Row = make_dataclass("Row", ["day", "files"])
            def run(job):
                return eval(job)
        """
        jobs = {
            "Row(date(2020, 1, 2), [Path('a/b')])": '{"day":"2020-01-02","files":["a/b"]}',
            "datetime(2020, 1, 2, 3, 4)": '"2020-01-02T03:04:00"',
            "[{date(2020, 1, 2): {Path('a'): 1}}]": '[{"2020-01-02":{"a":1}}]',
        }
        self.assertEqual(self.answers(source, *jobs), [{"output": it} for it in jobs.values()])

    def test_a_recall_gives_back_what_waits_behind_a_slow_call(self):
        process = self.start("""
            import os
            def run(job):
                print(job)
                while not os.path.exists("go"):
                    pass
        """)
        self.next_line(process)
        process.stdin.write(requests("a", "b", "c"))
        self.assertEqual(process.stderr.readline(), b"a\n")
        process.stdin.write(b'{"recall":true}\n')
        for number in (1, 2):
            self.assertEqual(json.loads(self.next_line(process)), {"id": number, "returned": True})
        (self.folder / "go").touch()
        self.assertEqual(self.finish(process), b'{"id":0}\n')
