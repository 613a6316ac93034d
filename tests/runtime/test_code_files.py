"""Files of machine code are used only if they are whole, current, and for this CPU."""

import shutil
from pathlib import Path

import grimp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from processes import run

import riskmin
from riskmin._runtime.native import cpu, store
from riskmin._runtime.native.sources import dependencies, source_digest
from riskmin._runtime.native.store import CodeFile

LEVEL = cpu.Level("some", "cpu", frozenset({"avx"}))
on_x86 = pytest.mark.skipif(not cpu.TRIPLE.startswith("x86_64"), reason="the levels are those of x86-64")


@pytest.mark.slow
def test_code_follows_callees_constants_and_the_compiler_but_not_other_modules(tmp_path):
    package = tmp_path / "riskmin"
    shutil.copytree(Path(riskmin.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    header = "from riskmin._runtime.jit import helper, jit\n"
    callee = header + "from riskmin.c import C\n@helper\ndef inner():\n    return C + {}\n"
    (package / "a.py").write_text(callee.format(1))
    (package / "b.py").write_text(
        header + "from riskmin.a import inner\n@jit\ndef outer() -> int:\n    return inner()\n"
    )
    (package / "c.py").write_text("from riskmin.d import D\nC = 2 * D\n")
    (package / "d.py").write_text("D = 0\n")

    def value_and_whether_compiled():
        program = "import sys; from riskmin.b import outer; print(outer(), 'numba' in sys.modules)"
        return run(program, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))

    assert value_and_whether_compiled() == "1 True"
    shutil.move(next((tmp_path / "cache").iterdir()), package / store.SHIPPED)  # as if it had come in a wheel
    (package / "bayes.py").write_text("")
    assert value_and_whether_compiled() == "1 False"
    (package / "a.py").write_text(callee.format(22))
    assert value_and_whether_compiled() == "22 True"
    assert value_and_whether_compiled() == "22 False"
    (package / "d.py").write_text("D = 100\n")
    assert value_and_whether_compiled() == "222 True"
    with (package / "_runtime" / "compiler" / "intrinsics.py").open("a") as file:
        file.write("\n")
    assert value_and_whether_compiled() == "222 True"


@pytest.mark.slow
def test_a_module_that_is_edited_and_reloaded_neither_reads_nor_writes_the_old_files(tmp_path):
    package = tmp_path / "riskmin"
    shutil.copytree(Path(riskmin.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "a.py").write_text("from riskmin._runtime.jit import jit\n@jit\ndef f() -> int:\n    return 1\n")
    program = """
        import importlib, pathlib
        from riskmin import a
        print(a.f())
        path = pathlib.Path(a.__file__)
        original = path.read_text()
        path.write_text(original.replace("1", "777"))
        print(importlib.reload(a).f())
        path.write_text(original)
    """
    for _ in range(2):
        assert run(program, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")).split() == ["1", "777"]


def test_the_digest_covers_all_that_a_compiled_module_imports():
    graph = grimp.build_graph("riskmin", exclude_type_checking_imports=True, cache_dir=None)
    compiled = graph.find_modules_that_directly_import("riskmin._runtime.jit")
    assert len(compiled) > 40
    for module in compiled:
        assert graph.find_upstream_modules(module) | {module} <= set(dependencies(module)), module


def test_code_with_no_source_to_check_is_never_stored():
    assert source_digest(__name__) is None
    assert source_digest("riskmin.absent") is None


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path


def test_a_damaged_file_is_passed_over(cache):
    file = CodeFile.of("f", b"source", LEVEL)
    code = bytes(range(256)) * 40
    file.cache(code)
    assert file.read() == code
    [path] = cache.rglob("*.bin")
    whole = path.read_bytes()
    damaged = [b"", bytes(32), whole[:32], whole[:-1], whole + b"\0"]
    damaged += [whole[:start] + b"\xaa" * 7 + whole[start + 7 :] for start in range(0, len(whole), 997)]
    for content in damaged:
        path.write_bytes(content)
        assert file.read() is None


@pytest.mark.parametrize(
    "other",
    [
        ("g", b"source", LEVEL),
        ("f", b"edited", LEVEL),
        ("f", b"source", LEVEL._replace(features=frozenset({"avx", "avx512f"}))),
        ("f", b"source", LEVEL._replace(llvm_cpu="newer")),
        ("f", b"source", LEVEL._replace(register_bytes=64)),
    ],
)
def test_a_file_of_other_code_is_passed_over_even_under_the_right_name(other, cache):
    file = CodeFile.of("f", b"source", LEVEL)
    CodeFile.of(*other)._replace(name=file.name).cache(b"code")
    assert file.read() is None


@pytest.mark.parametrize(("owner", "name", "value"), [(store.np, "__version__", "3.0.0"), (cpu, "TRIPLE", "other")])
def test_code_for_another_abi_is_passed_over(owner, name, value, cache, monkeypatch):
    CodeFile.of("f", b"source", LEVEL).cache(b"code")
    monkeypatch.setattr(owner, name, value)
    assert CodeFile.of("f", b"source", LEVEL).read() is None


@on_x86
@given(st.sets(st.sampled_from(sorted(cpu.LEVELS[0].with_vnni().features)), max_size=3))
def test_a_level_needs_no_feature_that_the_cpu_lacks(missing):
    features = cpu.LEVELS[0].with_vnni().features - missing
    for highest in ["", "avx512", "avx2", "baseline"]:
        assert cpu.choose_level(features, highest).with_vnni().features <= features


@on_x86
def test_the_best_level_is_chosen():
    avx512, avx2, baseline = (level.features for level in cpu.LEVELS)
    cpus = [avx512 | {"avx512vnni"}, avx512, avx512 - {"avx512bw"}, avx2 | {"avxvnni"}, baseline | {"avx"}, frozenset()]
    names = [cpu.choose_level(features).with_vnni().name for features in cpus]
    assert names == ["avx512-vnni", "avx512", "avx2", "avx2-vnni", "baseline", "host"]
    assert cpu.choose_level(avx512, "avx2").name == "avx2"
    with pytest.raises(ValueError, match=r"RISKMIN_CPU is 'sse'.*'avx512', 'avx2', 'baseline'"):
        cpu.choose_level(avx512, "sse")
