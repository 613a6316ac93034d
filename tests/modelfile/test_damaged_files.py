"""What load refuses. Set RISKMIN_FUZZ to a number to fuzz that many times as long."""

import contextlib
import copy
import io
import json
import os
import pickle
import warnings
import zipfile

import numpy as np
import pytest
from model_zoo import FIXTURES, ZOO, outputs

import riskmin as rm
from riskmin._runtime.rows import count_rows
from riskmin.modelfile import ModelFileError

EFFORT = int(os.environ.get("RISKMIN_FUZZ", "1"))


def fixture_bytes(name):
    """The model's file in the earliest format that has it, so that the migrations meet the damage too."""
    return min(FIXTURES.glob(f"version-?/{name}.riskmin")).read_bytes()


def unzip_fixture(name):
    """The JSON document of the model's file, and its arrays by name."""
    with zipfile.ZipFile(io.BytesIO(fixture_bytes(name))) as archive:
        arrays = {member: np.load(archive.open(member)) for member in archive.namelist()[1:]}
        return json.loads(archive.read("model.json")), arrays


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def zip_model(document, arrays, compression=zipfile.ZIP_STORED):
    """A model file. A document that is text, and an array that is bytes, are written as they are."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("model.json", document if isinstance(document, str) else json.dumps(document))
        for member, array in arrays.items():
            archive.writestr(member, array if isinstance(array, bytes) else npy_bytes(array))
    return file


def edit_fixture(name, path, change):
    """The fixture with one fitted part, or its array, replaced by `change(part)`."""
    document, arrays = unzip_fixture(name)
    *parents, key = path.split(".")
    holder = document["model"]["fitted"]
    for parent in parents:
        holder = holder[parent]
    part = holder[key]
    if isinstance(part, dict) and "member" in part:
        arrays[part["member"]] = change(arrays[part["member"]])
    else:
        holder[key] = change(part)
    return zip_model(document, arrays)


def with_entry(value, position=0):
    def change(array):
        array.flat[position] = value
        return array

    return change


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "path", "change", "words"),
    [
        (
            "svc",
            "vectors",
            lambda a: a[:, :2],
            "vectors has a size of 2 where it should have 3, the number of features",
        ),
        ("svc", "vectors", lambda a: a[1:], "number of support vectors"),
        ("svc", "vectors", lambda a: a.astype(np.float32), "not of float64"),
        ("svc", "vectors", with_entry(np.nan), "NaN"),
        ("svc", "vectors", lambda a: a.astype(object), "type object.*never stored"),
        ("svc", "vectors", lambda a: npy_header((10**12, 3)), "but 0 bytes"),
        ("svc", "vectors", lambda a: np.zeros((2,) * 9), "9 dimensions"),
        ("svc", "n_iter", lambda a: a.astype(float), "wrong type"),
        ("svc", "n_features_in", lambda _: {"type": "decimal", "text": "1e9999999"}, "out of range"),
        ("svc", "vectors", lambda a: b"junk", "no sound .npy header"),
        ("svc", "expansion.counts", with_entry(1000), "do not add up"),
        ("svc", "expansion.coefficients", lambda a: a[:1], "size of 1 where it should have 2"),
        ("svc", "classes", lambda a: a[:2], "number of classes"),
        ("svc-precomputed", "expansion.support", with_entry(36), "index outside 0 to 35"),
        ("svc-sparse", "vectors.indices", with_entry(3), "column outside"),
        ("svc-sparse", "vectors.indptr", with_entry(10**6, 1), "row starts"),
        ("landmarks-precomputed", "landmarks", with_entry(-1), "index outside"),
        ("tree", "right", with_entry(0), "do not make a tree"),
        ("tree", "right", with_entry(10**6), "index outside"),
        ("tree", "feature", with_entry(2), "index outside"),
        ("tree", "subset_codes", with_entry(99), "unknown categories"),
        ("least-squares", "inference.frame.features", with_entry(7, -1), "index outside"),
        ("online-window", "rows", lambda a: a[1:], "size of 12 where it should have 13"),
        ("online-window", "settings.window", lambda _: 2**40, "factors"),
        ("bayes", "mixture.features", with_entry(5, -1), "index outside"),
        ("table", "columns", lambda columns: columns[1:], "number of features"),
    ],
)
def test_a_part_that_does_not_fit_is_named(name, path, change, words):
    with pytest.raises(ModelFileError, match=f"damaged.*{words}"):
        rm.load(edit_fixture(name, path, change))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "it is empty"),
        (b"a,b\n1,2\n", "not a riskmin model file"),
        (pickle.dumps(rm.SVC()), "looks like a pickle"),
        (fixture_bytes("svc")[:-30], "cut short"),
        (zip_model({"format": "other"}, {}).getvalue(), "not a riskmin model file"),
        (zip_model("[" * 10**5, {}).getvalue(), "nested too deeply"),
        (zip_model({"format": "riskmin", "format_version": 99, "riskmin_version": "9.0"}, {}).getvalue(), "newer.*9.0"),
        (zip_model(unzip_fixture("svc")[0], {}).getvalue(), "which is not there"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_no_models(data, words, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(data)
    with pytest.raises(ModelFileError, match=words):
        rm.load(path)


@pytest.mark.slow
def test_a_file_may_be_zipped_again_but_not_into_a_bomb():
    document, arrays = unzip_fixture("svr")
    assert rm.load(zip_model(document, arrays, zipfile.ZIP_DEFLATED)).certificate_.converged
    with pytest.raises(ModelFileError, match="would unpack"):
        rm.load(zip_model(document, arrays | {"extra.npy": bytes(80 * 2**20)}, zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize("name", ["system", "os.system", "FeatureMap", "__import__"])
def test_only_known_classes_are_built(name):
    for kind in ("estimator", "kernel", "splitter"):
        node = {"type": kind, "class": name, "parameters": {"command": "true"}, "fitted": None}
        with pytest.raises(ModelFileError, match="unknown class"):
            rm.load(zip_model({"format": "riskmin", "format_version": 1, "model": node}, {}))


@pytest.mark.parametrize("part", ["parameters", "fitted"])
def test_what_a_later_release_adds_is_not_passed_over(part):
    document, arrays = unzip_fixture("ridge")
    document["model"][part]["link"] = "log"
    document["riskmin_version"] = "9.0"
    with pytest.raises(ModelFileError, match=r"unknown.*'link'.*from riskmin 9\.0"):
        rm.load(zip_model(document, arrays))


def test_a_pipeline_cannot_name_a_folder_of_pickles():
    document, arrays = unzip_fixture("pipeline")
    document["model"]["parameters"]["memory"] = "cache"
    with pytest.raises(ModelFileError, match="steps and no more"):
        rm.load(zip_model(document, arrays))


@pytest.mark.parametrize("name", ["svc", "tree", "online-window"])
def test_damaged_bytes_never_give_another_model(name):
    data = fixture_bytes(name)
    rng = np.random.default_rng(0)
    expected = outputs(rm.load(io.BytesIO(data)), name)
    n_refused = 0
    for _ in range(150 * EFFORT):
        damaged = bytearray(data)
        start = rng.integers(len(data))
        damaged[start : start + rng.choice([1, 1, 4, 10**6])] = rng.bytes(rng.choice([0, 1, 1, 4]))
        try:
            np.testing.assert_equal(outputs(rm.load(io.BytesIO(damaged)), name), expected)
        except ModelFileError:
            n_refused += 1
    assert n_refused > 100 * EFFORT


ODD_VALUES = [
    None,
    True,
    0,
    1,
    -1,
    2,
    4,
    10**6,
    2**62,
    10**30,
    0.5,
    -1e308,
    "",
    "precomputed",
    "rbf",
    [],
    [0],
    {},
    [[]],
]
ODD_VALUES += [
    {"type": "float", "text": "nan"},
    {"type": "array", "member": "arrays/0.npy"},
    {"type": "tuple", "items": []},
]


def slots(node):
    """Each container in a JSON value, with each of its keys or indices."""
    if isinstance(node, list | dict):
        for key in range(len(node)) if isinstance(node, list) else node:
            yield node, key
            yield from slots(node[key])


def mutate_json(node, rng):
    """Replace one value by an odd one or by a copy of another, or delete it."""
    found = list(slots(node))
    target, source = rng.integers(len(found), size=2)
    holder, key = found[target]
    if rng.random() < 0.3:
        source_holder, source_key = found[source]
        holder[key] = copy.deepcopy(source_holder[source_key])
    else:
        holder[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    if rng.random() < 0.15:
        del holder[key]


def mutate_array(array, rng):
    changes = [
        lambda: array[1:],
        lambda: array[:0],
        lambda: array[..., :-1],
        lambda: array[::-1],
        lambda: array.T,
        lambda: array[None],
        lambda: np.concatenate([array, array]),
        lambda: array.astype(rng.choice(["f4", ">f8", "i1", "i4", "u8", "?", "U3"])),
        lambda: with_entry(rng.choice([-1, 0, 1, 3, 36, 2**31 - 1]), rng.integers(array.size))(array.copy()),
        lambda: with_entry(rng.choice([np.nan, np.inf, 1e308]), rng.integers(array.size))(array.copy()),
    ]
    with contextlib.suppress(ValueError):
        return rng.choice(changes)()
    return array


@pytest.mark.slow
@pytest.mark.parametrize("name", ZOO)
def test_a_well_formed_file_of_nonsense_is_refused_or_harmless(name):
    """Its checksums are right, so only the checks of its parts stand between it and compiled code."""
    original, members = unzip_fixture(name)
    rng = np.random.default_rng(0)
    n_refused = 0
    for _ in range(25 * EFFORT):
        document = copy.deepcopy(original)
        arrays = dict(members)
        with warnings.catch_warnings(action="ignore"):
            if rng.random() < 0.5:
                member = rng.choice(list(arrays))
                arrays[member] = mutate_array(arrays[member], rng)
            else:
                mutate_json(document["model"], rng)
            try:
                model = rm.load(zip_model(document, arrays))
            except ModelFileError:
                n_refused += 1
                continue
            with contextlib.suppress(ValueError):
                assert all(len(values) == count_rows(ZOO[name].X) for values in outputs(model, name).values())
                if name.startswith("online"):
                    model.predict_then_update(ZOO[name].X, ZOO[name].y)
    assert n_refused
