"""The docs' blocks of code, and the files that they read."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import dump_svmlight_file

ROOT = Path(__file__).parents[1]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def write_files():
    """Write each file that the docs name to the working folder."""
    random = np.random.default_rng(0)
    size, town = random.normal(size=120), random.choice(["north", "south"], 120)
    level = size + (town == "north") + random.normal(size=120) / 3
    table = pd.DataFrame({"id": np.arange(120), "size": size, "town": town})
    table.assign(label=np.where(level > 0, "yes", "no")).to_csv("data.csv", index=False)
    for name in ("sales.csv", "later.csv"):
        table.assign(price=100 + 10 * level).to_csv(name, index=False)
    table.to_csv("new.csv", index=False)
    for name in ("trips", "new"):
        Path(name).mkdir()
    for month in (1, 2):
        trips = table.assign(late=level > 0)[month - 1 :: 2]
        trips.to_parquet(f"trips/{month}.parquet", index=False)
        trips.drop(columns="late").to_csv(f"new/{month}.csv", index=False)
    Path("logs").mkdir()
    table.assign(late=level > 0).to_csv("logs/2025-01.csv.gz", index=False)
    for name in ("train", "test", "train.scaled"):
        dump_svmlight_file(np.column_stack([size, town == "north"]), np.sign(level), name, zero_based=False)


def write_tutorial_files():
    """Write small stand-ins for the public tables of the tutorials, with the columns that those name."""
    random = np.random.default_rng(0)
    calls = random.poisson(2, 1200)
    leaves = np.where(calls + random.logistic(size=1200) > 4, "yes", "no")
    pd.DataFrame({"number_customer_service_calls": calls, "churn": leaves}).to_csv("mlc_churn.csv", index=False)

    area = random.uniform(800, 2500, 150).round()
    houses = {"Year_Sold": 2006 + np.arange(150) % 5, "Neighborhood": ["North", "South"] * 75, "Gr_Liv_Area": area}
    pd.DataFrame(houses | {"Sale_Price": 100 * area * random.lognormal(0, 0.1, 150)}).to_csv("ames.csv", index=False)

    x = random.uniform(3.5, 9, 200)
    grades = {"cut": "Ideal", "color": ["E", "F"] * 100, "clarity": "SI2", "depth": 61.5, "table": 55}
    pd.DataFrame({"carat": x**3 / 270, "price": 6 * x**3, "x": x, "y": x, "z": 0.6 * x, **grades}).to_csv(
        "diamonds.csv", index=False
    )
