"""The options and reports are declared once, in schema/, and every language follows from there."""

import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "scripts/codegen"))

from codegen import generated_files, stale_files  # noqa: E402

NEW_OPTION = """
[options.made_up_count]
type = "int"
default = 7
scope = "load"
doc = "How often a thread spins"
"""


@pytest.fixture(scope="module")
def generated():
    return generated_files(ROOT)


@pytest.fixture
def checkout(tmp_path, generated):
    """A copy of the declarations, and of the files that they give."""
    shutil.copytree(ROOT / "schema", tmp_path / "schema")
    for path, text in generated.items():
        copy = tmp_path / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text)
    return tmp_path


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def declare(checkout, entry):
    replace(checkout / "schema/options.toml", "\n# The choices.", f"{entry}\n# The choices.")


def stale(checkout):
    return {path.name: text for path, text in stale_files(checkout).items()}


def test_the_generated_files_are_current():
    assert not list(stale_files(ROOT)), "Run `make generate`."


def test_a_new_option_reaches_every_language(checkout):
    declare(checkout, NEW_OPTION)
    wanted = {
        "options.h": "int made_up_count = 7;",
        "option_fields.h": "&Options::made_up_count, OptionScope::load, &Setting::small_count",
        "_model.py": "made_up_count: int = 7,",
        "Options.java": "public Builder madeUpCount(int value)",
        "option_methods.rs": "pub fn made_up_count(self, value: usize)",
    }
    files = stale(checkout)
    assert files.keys() == wanted.keys()
    for name, line in wanted.items():
        assert line in " ".join(files[name].split())


def test_a_new_field_and_statistic_reach_every_language(checkout):
    table = checkout / "schema/report.toml"
    replace(
        table, "fields.sealed =", 'fields.node_names = ["list of string", "All"]\nfields.sealed ='
    )
    replace(table, "[stats]\n", '[stats]\nlate_runs = "Runs that were late"\n')
    files = stale(checkout)
    assert "std::vector<std::string> node_names;" in files["report.h"]
    assert "node_names" in files["report.cpp"]
    assert "node_names: list[str]" in files["_report.py"]
    assert "List<String> nodeNames" in files["PlanReport.java"]
    assert "pub node_names: Vec<String>" in files["records.rs"]
    assert all("late_runs" in files[name] for name in ("report.cpp", "Stats.java", "report.rs"))


def test_an_edit_by_hand_and_a_leftover_record_are_noticed(checkout):
    java = checkout / "bindings/java/src/main/java/ortlane"
    replace(java / "Options.java", 'set("lanes"', 'set("threads"')
    shutil.copy(java / "Fallback.java", java / "Former.java")
    files = stale(checkout)
    assert files.keys() == {"Options.java", "Former.java"}
    assert files["Former.java"] is None


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"int"', '"integer"', "The type of made_up_count must be one of bool, int"),
        ('"load"', '"loading"', "The scope of made_up_count must be one of load, model"),
        ("default = 7", "", "made_up_count needs a default"),
        ('"int"', '"path"', "made_up_count takes no default"),
        ('"int"', '"Graphs"', "The default of made_up_count is not a value of Graphs"),
    ],
)
def test_a_wrong_declaration_names_its_option(checkout, old, new, message):
    declare(checkout, NEW_OPTION.replace(old, new))
    with pytest.raises(ValueError, match=message):
        stale_files(checkout)
