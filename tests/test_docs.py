"""The code in the README and the guide runs, against a local site in place of example.org."""

import re

import pytest

from tests.support import ROOT, links, run_python


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md"])
async def test_the_code_runs(serve, tmp_path, page):
    server = await serve({"/": links("/a.html", title="Home"), "/a.html": links("/", title="Tea")})
    source = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    (tmp_path / "page.py").write_text(source.replace("https://example.org/", server.url()))
    runner = """
        import ast, asyncio
        code = compile(open("page.py").read(), "page.py", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if awaited := eval(code, {"__name__": "__main__"}):
            asyncio.run(awaited)
    """
    code, out, err = await run_python(tmp_path, runner)
    assert (code, err) == (0, "")
    assert "2 pages, 2 items, 0 failed" in out
    assert '"title":"Tea"' in (tmp_path / "out.jsonl").read_text()
