import json
import os
import pty
import random
import resource
import shutil
import signal
import time
import unittest
from pathlib import Path

from harness import ProgramTest

TRAIN = "train --train train.txt --valid valid.txt --hidden 16 --batch 4 --window 8 --rate 0.3 --recipe variational"


def sentences(count, seed):
    draw = random.Random(seed)
    return "".join(
        f"the {draw.choice(['cat', 'dog'])} {draw.choice(['sat on', 'ate'])} a 魚{draw.randrange(4)}\n"
        for _ in range(count)
    )


class LanguageModelTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.write("train.txt", sentences(400, 0) + "unique\n")
        self.write("valid.txt", sentences(40, 1))

    def metrics(self, run):
        return [json.loads(line) | {"seconds": 0} for line in self.read(f"{run}/metrics.jsonl").splitlines()]

    def assert_same_run(self, one, other):
        self.assertEqual(self.read(f"{one}/model.safetensors"), self.read(f"{other}/model.safetensors"))
        self.assertEqual(self.metrics(one), self.metrics(other))

    def test_a_long_monte_carlo_run_shows_its_perplexity_so_far(self):
        self.result(f"{TRAIN} --init 0.5 --epochs 1 --out run")
        command = "eval --model run --text valid.txt --mc"
        half = self.result(f"{command} 50")["perplexity"]
        output, errors = self.start(f"{command} 100").communicate()
        self.assertRegex(errors, rf"\A50/100 samples  perplexity {half:.2f} \(0.00% unknown\)  \d+:\d\d:\d\d left\n\Z")
        self.assertRegex(output, r"\Aperplexity .*\n\Z")

    def test_int8_scores_and_samples_nearly_as_float32(self):
        self.result(f"{TRAIN.replace('--hidden 16', '--hidden 48')} --epochs 2 --out run")
        for flags in ("", "--mc 3"):
            command = f"eval --model run --text valid.txt {flags}"
            ratio = self.result(f"{command} --precision int8")["perplexity"] / self.result(command)["perplexity"]
            self.assertTrue(0 < abs(ratio - 1) < 0.01, ratio)
        self.assertTrue(self.result("sample --model run --precision int8 --length 9")["text"])

    def test_bf16_is_refused_without_its_instructions(self):
        environment = os.environ | {"VRNN_MAX_ISA": "avx2"}
        self.refused(f"{TRAIN} --out run --precision bf16", "avx512_bf16", env=environment)
        self.refused(f"{TRAIN} --out run --precision int8", "--precision")
        self.assertFalse((self.directory / "run").exists())

    @unittest.skipUnless("avx512_bf16" in Path("/proc/cpuinfo").read_text(), "the CPU lacks avx512_bf16")
    def test_bf16_training_resumes_exactly(self):
        command = f"{TRAIN} --epochs 2"
        expected = self.result(f"{command} --out float32")["valid"]
        ratio = self.result(f"{command} --out whole --precision bf16")["valid"] / expected
        self.assertTrue(0 < abs(ratio - 1) < 0.02, ratio)
        self.result(f"{command} --out parts --precision bf16 --max-steps 30")
        environment = os.environ | {"VRNN_MAX_ISA": "avx2"}
        self.refused(f"{command} --out parts --resume", "pass --precision float32", env=environment)
        self.result(f"{command} --out parts --resume")
        self.assert_same_run("whole", "parts")

    def test_a_full_log_does_not_end_training(self):
        self.result(f"{TRAIN} --epochs 2 --out heard")
        with open("/dev/full", "w") as full:
            self.assertEqual(self.start(f"{TRAIN} --epochs 2 --out unheard", stdout=full, stderr=full).wait(), 1)
        self.assert_same_run("heard", "unheard")

    def test_every_command_reports_a_full_disk(self):
        self.assert_reports_full_disk(f"{TRAIN} --epochs 1 --out run --json")
        for command in ["eval --text valid.txt", "eval --text valid.txt --json", "sample --length 1000000000"]:
            self.assert_reports_full_disk(f"{command} --model run")
        self.assert_reports_full_disk("--help")

    def test_format_1_runs_score_and_resume(self):
        source = Path(__file__).parent.parent / "reference" / "format1"
        shutil.copytree(source, self.directory, dirs_exist_ok=True)
        for run, expected in json.loads(self.read("expected.json")).items():
            command = f"eval --model {run} --text valid.txt"
            self.assertAlmostEqual(self.result(command)["perplexity"] / expected["perplexity"], 1, delta=1e-4)
            self.result(f"train --train train.txt --valid valid.txt --out {run} --resume")
            ratio = self.result(command)["perplexity"] / expected["perplexity_after_resume"]
            self.assertAlmostEqual(ratio, 1, delta=1e-2)

    def test_text_without_spaces_needs_unit_char(self):
        generator = random.Random(0)
        for name in ["train.txt", "valid.txt"]:
            self.write(name, "".join("".join(generator.choices("猫犬魚本家海", k=12)) + "\n" for _ in range(200)))
        self.refused(f"{TRAIN} --out run", "--unit char")
        self.refused(f"{TRAIN.replace('--batch 4', '--batch 100')} --out run", "--unit char")  # also too short by word
        self.assertGreater(self.result(f"{TRAIN} --out run --epochs 1 --unit char")["valid"], 5)

    def test_mostly_unknown_text_needs_max_unknown(self):
        self.write("upper.txt", "THE CAT ate\n" * 20)
        error = "upper.txt: 66.7% of the words are unknown"
        self.refused(f"{TRAIN} --out run --test upper.txt", error)
        self.refused(f"{TRAIN.replace('valid.txt', 'upper.txt')} --out run", error)
        command = f"{TRAIN} --out run --epochs 1 --test upper.txt --max-unknown 0.7"
        log = self.start(command).communicate()[0]
        self.assertRegex(log, r"train \S+ \(0.04% unknown\)  valid \S+ \(0.00% unknown\).*\ntest .*50.00% unknown")
        result = self.result(f"{command} --resume")
        self.assertEqual((result["valid_unknown"], result["test_unknown"]), (0, 0.5))
        self.refused("eval --model run --text upper.txt", error)
        self.refused("eval --model run --text upper.txt --max-unknown nan", "must be in [0, 1]")
        self.assertEqual(self.result("eval --model run --text upper.txt --max-unknown 1")["unknown"], 0.5)

    def test_monte_carlo_needs_dropout(self):
        self.result(f"{TRAIN} --epochs 1 --drop 0 --drop-state 0 --drop-word 0.1 --out run")
        self.refused("eval --model run --text valid.txt --mc 5", "--mc needs a model with dropout")

    def test_sample_streams_and_names_unknown_tokens(self):
        self.result(f"{TRAIN} --epochs 1 --out run")
        command = 'sample --model run --prompt "zebra"'
        result = self.result(command)
        self.assertEqual(result["unknown_tokens"], ['"zebra"'])
        with self.start(f"{command} --length 1000000000") as process:
            output = process.stdout.read(len(result["text"]))
            process.kill()
            self.assertIn("zebra", process.stderr.read())
        self.assertEqual(output, result["text"])

    def test_eval_memory_is_bounded_for_a_large_vocabulary(self):
        words = [f"w{i}" for i in range(500_000)]
        self.write("train.txt", " ".join(words))
        self.write("valid.txt", " ".join(words[:50]))
        self.write("long.txt", " ".join(words[:1100]))
        self.result(f"{TRAIN} --layers 1 --min-count 1 --max-steps 0 --out run")
        for flags in ["--text long.txt", "--text valid.txt --mc 50"]:
            with self.start(f"eval --model run --threads 1 {flags}") as process:
                _, status, usage = os.wait4(process.pid, 0)
            self.assertEqual(status, 0)
            self.assertLess(usage.ru_maxrss, 1 << 20)  # KiB

    def test_resume_replaces_a_deleted_model_and_refuses_a_corrupt_one(self):
        steps = self.result(f"{TRAIN} --epochs 1 --out run")["steps"]
        command = f"{TRAIN} --epochs 2 --out run --resume --max-steps {steps + 3}"
        self.result(command)
        self.write("run/model.safetensors", self.read("run/model.safetensors")[:-4])
        self.refused(command, "cannot resume")
        (self.directory / "run/model.safetensors").unlink()
        valid = self.result(command)["valid"]
        self.assertAlmostEqual(self.result("eval --model run --text valid.txt")["perplexity"], valid)

    def test_sighup_saves_a_checkpoint_unless_ignored(self):
        for handler, expected in [(signal.SIG_DFL, signal.SIGHUP), (signal.SIG_IGN, signal.SIGINT)]:
            process = self.start(
                f"{TRAIN} --epochs 100000 --out {expected}",
                preexec_fn=lambda handler=handler: signal.signal(signal.SIGHUP, handler),
            )
            process.stdout.readline()
            process.send_signal(signal.SIGHUP)
            if expected != signal.SIGHUP:
                for _ in range(3):
                    self.assertIn("epoch", process.stdout.readline())
                process.send_signal(expected)
            self.assertIn("stopped after step", process.communicate()[0])
            self.assertEqual(process.returncode, 128 + expected)
            self.assertTrue((self.directory / f"{expected}/checkpoint.safetensors").exists())

    def test_learns_scores_and_samples(self):
        for run, flags in enumerate(["--cell lstm", "--cell gru --masks per-step", "--unit char --masks per-gate"]):
            result = self.result(f"{TRAIN} {flags} --drop 0.1 --init 0.3 --epochs 6 --out {run} --test valid.txt")
            *epochs, last = self.metrics(run)
            self.assertEqual([line["epoch"] for line in epochs], [1, 2, 3, 4, 5, 6])
            self.assertLess(result["test"], 2.2)
            self.assertAlmostEqual(last["test"], min(line["valid"] for line in epochs))
            self.assertAlmostEqual(last["test_last"], epochs[-1]["valid"])
            self.assertEqual(self.result(f"eval --model {run} --text valid.txt")["perplexity"], last["test"])
            self.assertLess(self.result(f"eval --model {run} --text valid.txt --mc 10")["perplexity"], 2.5)
            self.assertRegex(
                self.result(f"sample --model {run} --prompt the --temperature 0 --length 9")["text"],
                "^the (cat|dog) (sat|ate)",
            )
        self.assertNotIn(b"unique", self.read("0/vocab.txt"))
        self.write("new.txt", "the zebra sat\n")
        self.assertEqual(
            self.result("eval --model 0 --text new.txt") | {"perplexity": 0},
            {"perplexity": 0, "tokens": 3, "unknown": 0.25},
        )

    def test_the_default_rate_suits_the_cell_and_the_optimiser(self):
        for rate, flags in [("1", ""), ("0.25", "--cell gru"), ("0.002", "--optimiser adamw")]:
            self.result(f"{TRAIN.replace('--rate 0.3', flags)} --max-steps 1 --out {rate}")
            self.assertIn(f'"config.rate":"{rate}"'.encode(), self.read(f"{rate}/model.safetensors"))

    def test_the_default_recipe_drops_words_but_no_letters(self):
        for unit, rate in [("word", "0.1"), ("char", "0")]:
            self.result(f"train --train train.txt --valid valid.txt --unit {unit} --max-steps 1 --out {unit}")
            self.assertIn(f'"config.drop-word":"{rate}"'.encode(), self.read(f"{unit}/model.safetensors"))

    def test_the_default_recipe_learns(self):
        result = self.result("train --train train.txt --valid valid.txt --out run")
        self.assertLess(result["valid"], 1.7)  # the text's own perplexity is 1.53

    def test_stopping_changes_nothing(self):
        for run, flags in enumerate(["--hold 1 --recipe gal", "--optimiser adamw --average 0.9 --drop-weight 0.3"]):
            command = f"{TRAIN.replace('--recipe variational', '')} {flags} --epochs 3 --out"
            self.result(f"{command} whole{run} --test valid.txt")
            self.assertEqual(self.result(f"{command} parts{run} --max-steps 5")["steps"], 5)
            self.result(f"eval --model parts{run} --text valid.txt")
            self.assertEqual(self.result(f"{command} parts{run} --max-steps 100 --resume --threads 1")["steps"], 100)
            self.result(f"train --train train.txt --valid valid.txt --out parts{run} --resume")
            self.result(f"{command} parts{run} --resume --test valid.txt")
            self.result(f"{command} parts{run} --resume")
            self.assert_same_run(f"whole{run}", f"parts{run}")

    def test_signals_and_crashes_lose_nothing(self):
        command = f"{TRAIN} --epochs 60 --resume --out"
        self.result(f"{command} whole")
        draw = random.Random(0)
        for number in [signal.SIGTERM, signal.SIGINT, *[signal.SIGKILL] * 10]:
            process = self.start(f"{command} parts")
            process.stdout.readline()
            time.sleep(0.01 + draw.random() * 0.02)
            process.send_signal(number)
            self.assertEqual(process.communicate()[1], "")
            if process.returncode == 128 + number:
                self.result("eval --model parts --text valid.txt")
        self.result(f"{command} parts")
        self.assert_same_run("whole", "parts")

    def test_a_full_disk_and_a_broken_loss_keep_the_checkpoint(self):
        self.result(f"{TRAIN} --epochs 1 --hold 1 --factor 1e300 --out run")
        before = self.read("run/checkpoint.safetensors")
        self.refused(f"{TRAIN} --epochs 2 --out run --resume", "not finite")
        steps = self.result(f"{TRAIN} --out run --resume")["steps"]
        self.refused(f"{TRAIN} --epochs 2 --out run --resume --max-steps {steps + 1}", "not finite")
        self.assertEqual(self.read("run/checkpoint.safetensors"), before)

        def fill_disk():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        self.result(f"{TRAIN} --epochs 2 --out whole")
        self.result(f"{TRAIN} --epochs 2 --out parts --max-steps 9")
        self.refused(f"{TRAIN} --out parts --resume", "cannot write", preexec_fn=fill_disk)
        self.result(f"{TRAIN} --out parts --resume")
        self.assert_same_run("whole", "parts")

    def test_refusals_name_their_cause(self):
        self.write("empty.txt", " \n")
        self.write("short.txt", "a b c\n")
        self.write("latin.txt", b"ok\ncaf\xe9\n")
        for text, words in [
            ("missing", "cannot read missing.txt"),
            ("empty", "empty.txt is empty"),
            ("short", "too short for one batch"),
            ("latin", "line 2, byte 4"),
        ]:
            self.refused(f"train --train {text}.txt --valid valid.txt --out new", words)
        for flag in [
            "--drop 1",
            "--drop-state -0.1",
            "--drop-word nan",
            "--clip 0",
            "--layers 0",
            "--epochs -1",
            "--cell rnn",
            "--hold 2 --schedule linear",
            "--shrink 0.1 --optimiser adamw",
        ]:
            self.refused(f"{TRAIN} --out new {flag}", flag.split()[0])
        self.refused(f"{TRAIN} --out new --test missing.txt", "missing.txt")
        self.assertFalse((self.directory / "new").exists())

        self.result(f"{TRAIN} --epochs 1 --out run")
        self.refused(f"{TRAIN} --out run", "pass --resume")
        self.refused(f"{TRAIN} --out run --resume --cell gru", "--cell is gru, but this run began with lstm")
        self.refused("train --train valid.txt --valid valid.txt --out run --resume", "--train is not the text")
        self.refused("train --train train.txt --valid train.txt --out run --resume", "--valid is not the text")
        self.assertEqual(self.result(f"{TRAIN} --epochs 2 --out run --resume")["epochs"], 2)
        self.write("run/vocab.txt", self.read("run/vocab.txt").replace(b"cat", b"cut"))
        self.refused("eval --model run --text valid.txt", "vocab.txt is damaged")
        model = self.read("run/model.safetensors")
        self.write("run/model.safetensors", model[:-9] + bytes([model[-9] ^ 1]) + model[-8:])
        self.refused("eval --model run --text valid.txt", "checksum")

    def test_a_terminal_gets_a_bar_and_a_pipe_plain_lines(self):
        self.assertNotIn("\r", self.start(f"{TRAIN} --epochs 2 --out piped").communicate()[0])
        ours, theirs = pty.openpty()
        process = self.start(f"{TRAIN} --epochs 100000 --out shown", stdout=theirs)
        os.close(theirs)
        seen = b""
        while b" left" not in seen:
            seen += os.read(ours, 4096)
        process.kill()
        process.communicate()
        self.assertRegex(seen, rb"\[[= ]+\].*perplexity.*tokens/s")


unittest.main(verbosity=2)
