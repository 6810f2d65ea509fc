import pytest

from asynccrawl.redact import redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("see http://u:p@a.test/ and redis://:p@b.test", "see http://***@a.test/ and redis://***@b.test"),
        ("https://token@a.test/", "https://***@a.test/"),
        ("http://u:p@ss@a.test/", "http://***@a.test/"),
        ("mysql://u:p/a#s?s@a.test/db", "mysql://***@a.test/db"),
        ("u:p@a.test/x", "***@a.test/x"),
        ("http://a.test/?page=2&api_key=k&X-Amz-Signature=s", "http://a.test/?page=2&api_key=***&X-Amz-Signature=***"),
        ("http://a.test/;jsessionid=s?PHPSESSID=t", "http://a.test/;jsessionid=***"),
        ("http://a.test/?session=s&sid=t", "http://a.test/?session=***&sid=***"),
        ("http://a.test/#access_token=t", "http://a.test/#access_token=***"),
        ("\x1b[2J\r\u202e\ud800", "\\u001b[2J\\u000d\\u202e\\ud800"),
    ],
)
def test_secrets_and_control_characters_are_masked(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "http://a.test/@user?mail=a@b.test",
        "http://a.test:8080/@user",
        "http://[::1]:80/a@b",
        "http://a.test/?keyword=x&author=y",
        "ValueError: write to a@b.test\n\tline",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text
