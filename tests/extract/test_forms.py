from email import message_from_bytes

import pytest

from asynccrawl import ExtractionError, Page

URL = "https://a.test/dir/page?x=1"


def sent(controls, data=None, **options):
    return Page.from_html(f"<form method=post>{controls}</form>", URL).form("form", data, **options).body.decode()


def test_a_get_form_replaces_the_query():
    html = "<form action='/s?p=1#f'><input name=q><input name=d value=1 disabled><input type=image name=go></form>"
    request = Page.from_html(html, URL).form("form", {"q": "a b&~*"}, label="results")
    assert (request.method, request.url, request.body) == ("GET", "https://a.test/s?q=a+b%26%7E*&go.x=0&go.y=0", None)
    assert request.label == "results"


def test_a_login_carries_hidden_tokens_and_says_where_it_came_from():
    html = (
        "<base href=/b/><form></form><form id=in method=POST><input type=hidden name=t value=k><input name=user></form>"
    )
    request = Page.from_html(html, URL).form("#in", {"user": "é", "new": 1}, headers={"X-A": "b"})
    assert (request.method, request.url, request.body) == ("POST", URL, b"t=k&user=%C3%A9&new=1")
    assert request.headers == {
        "Referer": URL,
        "Origin": "https://a.test",
        "Content-Type": "application/x-www-form-urlencoded",
        "X-A": "b",
    }


def test_another_origin_is_not_told_the_path():
    page = Page.from_html("<form action=//b.test/></form><form id=plain action=http://b.test/></form>", URL)
    assert page.form().headers == {"Referer": "https://a.test/"}
    assert page.form("#plain").headers == {}


@pytest.mark.parametrize(
    ("controls", "expected"),
    [
        ("<input type=checkbox name=a checked><input type=checkbox name=b>", "a=on"),
        ("<input type=radio name=r value=1 checked><input type=radio name=r value=2 checked>", "r=2"),
        ("<select name=s><option disabled>a<option> b  c </select>", "s=b+c"),
        ("<select name=s multiple><option selected>a<option>b<option selected value=3>c</select>", "s=a&s=3"),
        ("<textarea name=t>\na\nb</textarea>", "t=a%0D%0Ab"),
        ("<fieldset disabled><legend><input name=a></legend><input name=b></fieldset>", "a="),
        ("<input value=1><input type=reset name=r><button type=button name=b></button><input type=file name=f>", "f="),
        ("<button name=b value=1></button><input name=a><input type=submit name=c>", "b=1&a="),
        ("<input type=hidden name=_charset_><input name=a dirname=d>", "_charset_=UTF-8&a=&d=ltr"),
    ],
)
def test_the_entry_list_is_htmls(controls, expected):
    assert sent(controls) == expected


def test_data_replaces_adds_ticks_and_removes_in_place():
    controls = "<input name=a value=1><input type=checkbox name=c value=yes><input name=b value=2><input name=z>"
    assert sent(controls, {"b": None, "c": True, "a": [3, 4]}) == "a=3&a=4&c=yes&z="


def test_a_button_is_chosen_by_click_or_by_data():
    controls = "<button name=save value=1></button><button name=drop value=2 formaction=/drop></button>"
    assert sent(controls, click="[name=drop]") == sent(controls, {"drop": 2}) == "drop=2"
    assert sent(controls + "<input name=a>", click=False) == "a="
    assert Page.from_html(f"<form>{controls}", URL).form(click="[name=drop]").url == "https://a.test/drop?drop=2"
    with pytest.raises(ExtractionError, match="click="):
        sent(controls, click="#none")


def test_controls_outside_the_form_element_can_belong_to_it():
    html = """<input name=before><input name=z form=f>\r\n<table><form id=f><tr><td>中<input name=a>
    <input name=other form=g></td></tr></form></table><input name=after>"""
    assert Page.from_html(html, URL).form().url == "https://a.test/dir/page?z=&a="


def test_values_are_written_in_the_forms_encoding():
    page = Page.from_html(b"<meta charset=gbk><form></form><form id=u accept-charset='bogus utf-8'>", URL)
    assert page.form("form", {"q": "中😀"}).url.endswith("?q=%D6%D0%26%23128512%3B")
    assert page.form("#u", {"q": "中"}).url.endswith("?q=%E4%B8%AD")


def test_multipart_carries_files_and_is_the_same_each_time():
    page = Page.from_html(
        "<form method=post enctype=multipart/form-data><input name=a value=é><input type=file name=f>"
    )
    data = {"f": ('a"b.bin', b"\x00\n")}
    request = page.form("form", data)
    message = message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body)
    parts = [(part.get_filename(), part.get_payload(decode=True)) for part in message.get_payload()]
    assert parts == [(None, "é".encode()), ("a%22b.bin", b"\x00\n")]
    assert request == page.form("form", data)


@pytest.mark.parametrize("html", ["<p>no form", "<form action='javascript:go()'>", "<form method=dialog>"])
def test_a_form_that_cannot_be_sent_is_an_error(html):
    with pytest.raises(ExtractionError, match=r"a\.test/dir"):
        Page.from_html(html, URL).form()


def test_of_several_forms_the_one_with_the_fields_is_sent():
    page = Page.from_html(
        "<form action=/search><input name=q></form>"
        "<form action=/join method=post><input name=user></form>"
        "<form action=/login method=post><input name=user><input name=password></form>",
        URL,
    )
    assert page.form(data={"user": "me", "password": "secret"}).url == "https://a.test/login"
    assert page.form(data={"user": "me"}).url == "https://a.test/join"
    assert page.form(data={"other": "1"}).url == "https://a.test/search?q=&other=1"


def test_fields_in_the_place_of_the_selector_are_explained():
    with pytest.raises(TypeError, match="pass the fields as data="):
        Page.from_html("<form></form>").form({"user": "me"})


@pytest.mark.parametrize(
    ("control", "sent"),
    [
        ("type=color", b"a=%23000000"),
        ("type=color value=#ABCDEF", b"a=%23abcdef"),
        ("type=number value=1 dirname=d", b"a=1"),
        ("type=email multiple value='a&#10;b'", b"a=ab"),
    ],
)
def test_a_value_is_cleaned_as_its_type_asks(control, sent):
    assert Page.from_html(f"<form method=post><input name=a {control}>").form().body == sent
