"""Run the samples of one page in order, in the working directory, as a reader would."""

import configparser
import doctest
import io
import json
import os
import re
import shlex
import subprocess
import tomllib
from contextlib import redirect_stdout
from itertools import groupby
from pathlib import Path

from click.testing import CliRunner

from frugalink.cli import app
from frugalink.engine.project import PROJECT_FILE_NAME, load_project
from tests.docs.pages import ROOT
from tests.servers.daemon import Daemon

NORUN_REASONS = ("install", "hosted", "benchmark", "cluster", "splink")
DAEMON_URL = "http://127.0.0.1:8750"


class SampleRunner:
    """`replacements` maps a URL in the samples to its loopback URL. `exit_stack` stops the daemon."""

    def __init__(self, replacements, exit_stack):
        self.replacements, self.exit_stack = replacements, exit_stack
        self.namespace, self.output = {"__name__": "sample"}, ""

    def run_sample(self, sample):
        text = sample.text
        for documented, actual in self.replacements.items():
            text = text.replace(documented, actual)
        match sample.language, *sample.attributes:
            case _, "norun":
                assert sample.attributes["norun"] in NORUN_REASONS, "unknown norun reason"
                check_syntax(sample.language, text)
            case ("sh",):
                self.output = self.run_shell(text)
            case ("python",):
                with redirect_stdout(io.StringIO()) as stdout:
                    exec(text, self.namespace)
                self.output = stdout.getvalue()
            case "text", "output":
                flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
                assert doctest.OutputChecker().check_output(text, self.output, flags), f"Actual output:\n{self.output}"
            case ("toml",):
                Path(PROJECT_FILE_NAME).write_text(text)
                load_project()
            case language, "file":
                check_syntax(language, text)
                Path(sample.attributes["file"]).write_text(text)
            case (language,):
                check_syntax(language, text)
            case _:
                raise AssertionError(f"unknown fence attributes: {sample.attributes}")

    def run_shell(self, script):
        """Run `frugalink` commands in this process, which saves its start-up time, and the other lines in sh."""
        output = ""
        for is_frugalink, lines in groupby(split_commands(script), lambda line: line.startswith("frugalink ")):
            if is_frugalink:
                output += "".join(self.run_command(shlex.split(line, comments=True)[1:]) for line in lines)
            else:
                output += subprocess.check_output(["sh", "-ec", "\n".join(lines)], text=True, timeout=300)
        return output

    def run_command(self, arguments):
        if arguments[0] == "serve":
            # A sample's --store follows, and so overrides, the one that Daemon passes.
            daemon = self.exit_stack.enter_context(Daemon(Path.cwd(), *arguments[1:], env=dict(os.environ)))
            self.replacements |= {f"{DAEMON_URL}/#token=...": daemon.url, DAEMON_URL: daemon.client.url}
            return f"frugalink is serving at {daemon.url}"
        result = CliRunner().invoke(app, arguments, prog_name="frugalink", catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert not re.search(r"attempts? failed", result.output), result.output
        return result.stdout


def split_commands(script):
    return script.replace("\\\n", "").splitlines()


def check_syntax(language, text):
    """Raise an exception unless `text` is valid in `language`. Nothing is run."""
    match language:
        case "sh":
            subprocess.run(["sh", "-nc", text], check=True)
            for line in split_commands(text):
                check_command(shlex.split(line, comments=True))
        case "python":
            compile(text, "sample", "exec")
        case "toml":
            tomllib.loads(text)
        case "jsonl":
            assert all(map(json.loads, text.splitlines()))
        case "ini":  # A systemd unit.
            (unit := configparser.ConfigParser()).read_string(text)
            check_command(shlex.split(unit["Service"]["ExecStart"]))
        case _:
            assert language in ("text", "csv"), f"expected a fence with a known language, got {language!r}"


def check_command(words):
    """Raise an exception if `words` call frugalink or a script of this repository with an unknown option."""
    match words:
        case program, *arguments if Path(program).name == "frugalink":
            command = app
            while arguments and arguments[0] in getattr(command, "commands", ()):
                command = command.commands[arguments.pop(0)]
            assert command.make_context("frugalink", arguments).command is not app, f"unknown command in {words}"
        case "python", script, *arguments if script.startswith(("benchmarks/", "scripts/")):
            source = (ROOT / script).read_text()
            for option in re.findall(r"--[a-z-]+", " ".join(arguments)):
                assert f'"{option}"' in source, f"{script} has no option {option}"
