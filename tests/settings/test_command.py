"""One signature serves Python, TOML and the command line."""

import inspect
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from click.testing import CliRunner

import fabc_dask
from fabc_dask import Cluster, FabcError
from fabc_dask.cli.options import shell_command
from fabc_dask.settings import catalogue
from fabc_dask.settings.command import command
from fabc_dask.settings.kinds import AnyModel, Conditions, Inputs, Load, OutputFolder, Role, Seconds
from fabc_dask.settings.steps import read_config

calls = []


@command()
def sample(
    inputs: Inputs | None = None,
    out: OutputFolder = "results",
    *,
    model: AnyModel | None = None,
    masks: bool | None = None,
    style: Literal["thin", "wide"] = "thin",
    where: Conditions | None = None,
    timeout: Seconds = 2.0,
    load: Load = True,
    workers: int | None = None,
    cluster: Cluster | None = None,
):
    """Do nothing.

    Parameters
    ----------
    style : str
        How wide
        to draw.
    """
    calls.append(locals())


SAMPLE = catalogue.declared[__name__.rpartition(".")[2]]
DEFAULTS = {name: parameter.default for name, parameter in inspect.signature(sample).parameters.items()}


@pytest.fixture
def shell(monkeypatch):
    monkeypatch.setattr("fabc_dask.cli.options.summary_of", lambda _: "")
    return lambda line: CliRunner().invoke(shell_command(SAMPLE), line)


def test_the_shell_passes_on_only_what_was_typed(shell):
    assert shell("").exit_code == 0
    assert calls[-1] == DEFAULTS | {"load": False, "cluster": Cluster()}
    shell("a b -o r --no-masks --style WIDE --where id=007 --where id=a=b --workers 3")
    typed = {
        "inputs": ("a", "b"),
        "out": "r",
        "masks": False,
        "style": "wide",
        "where": {"id": ["007", "a=b"]},
    }
    assert calls[-1] == DEFAULTS | typed | {"load": False, "cluster": Cluster(3)}


def test_help_comes_from_the_docstring_and_leaves_out_what_is_for_python(shell):
    text = " ".join(shell("--help").output.split())
    assert "--style [thin|wide] How wide to draw. By default, thin." in text
    assert "--load" not in text


def test_python_has_the_same_limits_and_may_pass_numpys_numbers():
    sample(timeout=np.float32(3), workers=2)
    assert (type(calls[-1]["timeout"]), calls[-1]["cluster"]) == (float, Cluster(2))
    for options, message in [
        ({"timeout": 0}, "timeout is 0"),
        ({"style": "bold"}, "style is 'bold'"),
        ({"workers": 2, "cluster": Cluster(scheduler="tls://127.0.0.1:1")}, "only one of"),
    ]:
        with pytest.raises(FabcError, match=message):
            sample(**options)


def test_a_steps_paths_are_absolute_and_have_roles_but_a_shipped_model_is_no_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    step = "[[step]]\ncommand = 'segment'\ninputs = ['a', 'b']\nmodel = '{}'\n"
    Path("job.toml").write_text(step.format("fabc") + step.format("mine.json"))
    shipped, own = read_config("job.toml")
    assert shipped.settings["model"] == "fabc"
    assert shipped.paths(Role.INPUT) == [str(tmp_path / "a"), str(tmp_path / "b")]
    assert own.paths(Role.INPUT)[-1] == str(tmp_path / "mine.json")
    assert own.paths(Role.OUTPUT) == own.paths(Role.STATUS) == [str(tmp_path / "fabc-results")]


@pytest.mark.parametrize("name", catalogue.command_names())
def test_each_module_of_jobs_is_a_public_command_with_help(name):
    found = catalogue.load_command(name)
    assert getattr(fabc_dask, found.function.__name__) is found.function
    assert catalogue.summary_of(name) == inspect.getmodule(found.function).__doc__.splitlines()[0]
    assert CliRunner().invoke(shell_command(found), "--help").exit_code == 0
    assert all(setting.types for setting in found.settings.values())
