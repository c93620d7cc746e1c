import unittest

from harness import ProgramTest


class BenchTest(ProgramTest):
    def test_counts_a_steps_arithmetic(self):
        result = self.result("lm train --hidden 10 --layers 1 --vocab 30 --batch 2 --window 5 --steps 1")
        halved, whole = 3 * 400 + 400 + 3 * 300, 2 * 400  # input, recurrent weights' gradient, decoder; the time loops
        self.assertAlmostEqual(result["gflop"] * 1e9, 2 * 10 * (halved / 2 + whole))

    def test_reports_a_full_disk(self):
        self.assert_reports_full_disk("layer --hidden 8 --steps 1")

    def test_every_command_runs(self):
        for command in [
            "lm eval --vocab 9",
            "lm mc --cell gru --vocab 9",
            "layer --cell gru --workers 2",
            "layer --precision int8",
            "layer --unprepared",
        ]:
            self.assertGreater(self.result(f"{command} --hidden 8 --steps 1")["ms_per_step"], 0)
        self.assertEqual(len(self.result("models --hidden 8 --steps 1")["ms_per_step"]), 17)
        self.assertTrue(self.result("stream --hidden 8 --steps 100")["fixed"])
        self.refused("lm train --drop 1", "a rate must be")


unittest.main(verbosity=2)
