import pytest

from tests.cli.command import SHOP, Command


@pytest.fixture
async def command(tmp_path):
    command = Command(tmp_path)
    yield command
    for process in command.started:
        if process.returncode is None:
            process.kill()
            await process.wait()


@pytest.fixture
async def shop(serve):
    return await serve(dict(SHOP))
