from tests.support import links


async def test_fetch_extracts_from_one_page_and_follows_nothing(command, shop):
    ran = await command("fetch", shop.url(), "--each", ".p", "-f", "name=h2", "-f", "cost=.cost")
    assert ([item["name"] for item in ran.items], shop.paths) == (["Sencha 煎茶", "Assam"], ["/"])
    assert "cost  .cost" in ran.err


async def test_fetch_shows_the_links_or_the_body(command, shop):
    ran = await command("fetch", shop.url(), "--links", "--follow", "tea", "--deny", "2$")
    assert ran.out == shop.url("/tea/1") + "\n"
    assert (await command("fetch", shop.url(), "--body")).out == shop.routes["/"]


async def test_a_page_that_cannot_be_fetched_is_an_error_with_its_cause(command, shop):
    for arguments in (["fetch"], ["fetch", "--body"], ["shell"]):
        ran = await command(*arguments, shop.url("/missing"))
        assert (ran.code, ran.out, "HTTP 404" in ran.err) == (3, "", True)


async def test_the_shell_takes_selectors_and_python(command, shop):
    typed = [".p h2", "div > a::attr(href)", "//nav/a", "table", "n = 2", "n * len(css('.p'))", "h2[", "1 / 0"]
    typed += ["for one in css('i'):", "    print(one.text())", "", "fetch('/missing')", "fetch('/about')", "h1"]
    ran = await command("shell", shop.url(), typed="\n".join(typed) + "\n")
    assert ran.out.splitlines() == [
        *("  1  Sencha 煎茶", "  2  Assam", "  1  /tea/1", "  2  /tea/2", "  1  About", "No match has text"),
        *("4", "green", "steamed", "  1  About us"),
    ]
    assert (ran.code, "'h2['" in ran.err, "ZeroDivisionError" in ran.err, "HTTP 404" in ran.err) == (
        0,
        True,
        True,
        True,
    )


async def test_the_shell_on_a_terminal_completes_names_and_keeps_text_harmless(command, serve):
    server = await serve({"/": links(title="a\x1b]0;owned\x07b")})
    terminal = await command.on_terminal("shell", server.url())
    await terminal.shows(">>> ")
    terminal.type("page.stat\t + 1\n")
    await terminal.shows("201\r\n>>> ")
    terminal.type("title::text\nprint(page.text)\nexit()\n")
    assert await terminal.end() == 0
    assert (terminal.raw.count(b"owned"), terminal.screen.title) == (2, "")
