"""The `kernlet` command. Each verb has a module; docs/command-line.md describes them."""

from typing import Any

import click
from kernlet_sim.emulator import EmulatorError

from kernlet_tools.cli import bench, build, convert, demo, deploy, emulate, info, record, run, verify
from kernlet_tools.cli.output import printable
from kernlet_tools.errors import KernletError


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (KernletError, EmulatorError) as error:
            message = str(error)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        raise click.ClickException("\n".join(map(printable, message.split("\n"))))


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="kernlet")
def main() -> None:
    """Neural networks on stock MicroPython. Start with `kernlet demo`."""


for _verb in (demo, record, convert, info, run, verify, bench, build, deploy, emulate):
    main.add_command(_verb.command)
