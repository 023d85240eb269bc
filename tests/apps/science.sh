#!/bin/bash
# numpy solves a system from a mapped file, pandas sums a table, and matplotlib draws the sums.
. ./common.sh

/usr/bin/python3 - <<'END'
import matplotlib.pyplot as plot
import numpy
import pandas

numpy.save("matrix", numpy.random.default_rng(1).random((300, 300)))
matrix = numpy.load("matrix.npy", mmap_mode="r")
assert numpy.allclose(numpy.linalg.solve(matrix, matrix.sum(axis=1)), 1)

numbers = numpy.arange(30000)
pandas.DataFrame({"key": numbers % 3, "value": numbers}).to_csv("table.csv.gz")
sums = pandas.read_csv("table.csv.gz").groupby("key").value.sum()
assert list(sums) == [149985000, 149995000, 150005000], sums

sums.plot.bar(color="red")
plot.savefig("plot.png")
red = (plot.imread("plot.png") == [1, 0, 0, 1]).all(axis=2).mean()
assert 0.2 < red < 0.5, red
END
