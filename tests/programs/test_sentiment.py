import random
import unittest

from harness import ProgramTest


class SentimentTest(ProgramTest):
    def write_reviews(self):
        draw = random.Random(0)
        ratings = [draw.randrange(11) / 10 for _ in range(600)]
        reviews = [
            " ".join(draw.choices(["good", "bad", "film"], [r, 1 - r, 0.5], k=draw.randrange(20, 40))) for r in ratings
        ]
        self.write("data/one/subj.one", "\n".join(reviews))
        self.write("data/one/rating.one", "\r\n".join(map(str, ratings)))

    def test_learns_from_telling_words(self):
        self.write_reviews()
        for flags in ["", "--cell gru --dropout naive", "--dropout none"]:
            result = self.result(f"--data data --epochs 6 {flags}")
            self.assertAlmostEqual(result["baseline_rmse"], 0.316, delta=0.04)
            self.assertLess(result["test_rmse"], 0.7 * result["baseline_rmse"])

    def test_a_full_log_does_not_end_training(self):
        self.write_reviews()
        with open("/dev/full", "w") as full:
            output = self.start("--data data --epochs 1 --json", stderr=full).communicate()[0]
        self.assertIn("test_rmse", output)
        self.assert_reports_full_disk("--data data --epochs 1")

    def test_refusals(self):
        self.refused("--data nowhere", "not a directory")
        self.write("data/subj.a", "one\ntwo\n")
        self.refused("--data data", "cannot read data/rating.a")
        self.write("data/rating.a", "0.5\n")
        self.refused("--data data", "2 reviews, but there are 1 ratings")
        self.write("data/rating.a", "0.5\n0,5\n")
        self.refused("--data data", "line 2, is not a number")


unittest.main(verbosity=2)
