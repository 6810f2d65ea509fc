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
        ("http://a.test/?to=%2F%3Ftoken%3Dt%26a%3D1&key=a%26b", "http://a.test/?to=%2F%3Ftoken%3D***%26a%3D1&key=***"),
        ("http://a.test/?to=ftp%3A%2F%2Fu%3Ap%40b.test%2F", "http://a.test/?to=ftp%3A%2F%2F***%40b.test%2F"),
        ("http://a.test/in/eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.c2ln-_/x", "http://a.test/in/***/x"),
        ("\x1b[2J\r\u202e\ud800", "\\u001b[2J\\u000d\\u202e\\ud800"),
    ],
)
def test_secrets_and_control_characters_are_masked(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize(
    "url",
    [
        "http://a.test/back?code={}&state=1",
        "http://a.test/back#code={}",
        "http://a.test/#/back?x=1&amp;code={}",
        "http://a.test/?ticket={}",
        "http://a.test/?q=Oslo&appid={}",
        "http://a.test/login?next=%2Fback%3Fcode%3D{}%26page%3D2",
        "http://a.test/login?next=%252Fback%253Fa%253D1%2526code%253D{}",
    ],
)
@pytest.mark.parametrize("secret", ["4/0AX4XfWh-k3_9Zq", "4%2F0AX4XfWh-k3_9Zq", "9f86d081884c7d659a2f"])
def test_a_name_that_may_be_ordinary_is_masked_if_its_value_is_long(url, secret):
    assert redact(url.format(secret)) == url.format("***")
    assert redact(url.format("US")) == url.format("US")


@pytest.mark.parametrize(
    "name",
    [
        *("auth_code", "authorization_code", "device_code", "oobCode", "code_verifier", "oauth_verifier", "otp"),
        *("client_assertion", "SAMLResponse", "SAMLart", "Authorization", "passphrase", "passcode", "user_pwd"),
        *("secret_key", "private_key", "auth_key", "appKey", "subscription-key", "rlkey", "hmac", "hdnts", "__token__"),
        *("user[password]", "user%5Bpassword%5D", "password2", "password_confirmation", "credentials", "id_token_hint"),
    ],
)
def test_a_credential_is_masked_however_short(name):
    assert redact(f"http://a.test/?{name}=s&page=2") == f"http://a.test/?{name}=***&page=2"


@pytest.mark.parametrize(
    "text",
    [
        "http://a.test/@user?mail=a@b.test",
        "http://a.test:8080/@user",
        "http://[::1]:80/a@b",
        "http://a.test/?keyword=x&author=y",
        "http://a.test/?code=US&state=CA&zipcode=12345678901234567890&country_code=US&ticket=1234&appid=570",
        "http://a.test/?sort_key=name&tokenizer=word&secretary=x&passenger=2&hotp=1&next=%2F%3Fpage%3D2",
        "ValueError: write to a@b.test\n\tline",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text
