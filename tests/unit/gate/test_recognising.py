"""What the gate takes for a secret, a private row or a folder, and what it leaves alone."""

import gzip
import html
import io
import json
from argparse import Namespace
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledgerbook.gate import credentials
from ledgerbook.gate.credentials import HIDDEN
from ledgerbook.gate.folders import unveiled, veiled, with_short_paths
from ledgerbook.gate.hiding import Secrets
from ledgerbook.gate.products import Gate, stands_for
from ledgerbook.gate.rows import PrivateRows
from ledgerbook.gate.scanning import secret_in
from ledgerbook.markdown import escape

CREDENTIALS = """
api_key apiKey OPENAI_API_KEY hf_token token GITHUB_TOKEN password db_password DB_PASS
PGPASSWORD client_secret secret secret_value_0 AWS_SECRET_ACCESS_KEY KAGGLE_KEY wandb_key
use_auth_token x-api-key Authorization
"""
ORDINARY = """
max_tokens sort_key key group_key cache_key tokenizer token_pattern pad_token eos_token
oov_token tokens first_pass bypass passes password_column secret_name token_file author
keyword secretary PWD
"""
RANDOM = "m4deUpValue0123456789"
SECRET = "made-up_S3cret/&<value>"


@pytest.mark.parametrize("name", CREDENTIALS.split())
def test_text_under_a_credentials_name_is_hidden_and_numbers_are_not(name):
    hide = Secrets().hide_parameters
    assert hide({name: "abc"}) == {name: "[hidden]"}
    assert hide({"a": [{name: ["abc", 1]}]}) == {"a": [{name: ["[hidden]", 1]}]}
    for value in (12, True, None, ""):
        assert hide({name: value}) == {name: value}


@pytest.mark.parametrize("name", ORDINARY.split())
def test_an_ordinary_parameter_is_left_alone(name):
    assert Secrets().hide_parameters({name: "validation_loss"}) == {name: "validation_loss"}


@pytest.mark.parametrize(
    "code",
    [
        'password: Local[str | None] = "{}"',
        "login(api_key='{}')",
        'headers = {{"Authorization": "Bearer {}"}}',
        'os.environ["HF_TOKEN"] = "{}"',
        'key = os.getenv("WANDB_API_KEY", "{}")',
        "%env HF_TOKEN={}",
        "!curl https://me:{}@example.org/a",
        "!tool login --token {}",
        'connect("Server=db;User=me;Password={};")',
        'connect("Server=db;Uid=me;Pwd={};")',
        'wandb.login(key="{}")',
        "!wandb login --relogin {}",
        'get(url, auth=("me", "{}"))',
        'headers = {{"Authorization": "Token {}"}}',
        "!pip install git+https://{}@example.org/me/a.git",
    ],
)
def test_a_secret_that_is_written_out_in_code_is_hidden(code):
    assert Secrets().hide_in_code(code.format(RANDOM)) == code.format("[hidden]")


@pytest.mark.parametrize(
    "code",
    [
        "login(token=hf_token, password=args.password)",
        'token = "internationalisation"',
        'if token == "the": mask_token = "[MASK]"',
        'api_key = os.environ["API_KEY"]; secret = "MY_SECRET"',
        'url = f"https://{user}:{password}@host/a"',
        'password = input("Password: ")',
        'login("somebody"); print("login failed"); sorted(rows, key="validation_loss_2024")',
        'credentials = "keys/service.json"',
        '<div id="sk-container-id-1" class="sk-toggleable__label sk-toggleable__label-arrow">',
        "http://localhost:8080,me@example.org https://example.org/@me git@example.org:me/a.git",
    ],
)
def test_other_code_is_left_alone(code):
    assert Secrets().hide_in_code(code) == code


@pytest.mark.parametrize(
    "show",
    [
        lambda x: repr(Namespace(api_key=x, n=1)),
        lambda x: repr({"password": x}),
        lambda x: f"401 for url: https://example.org/v1?q=a&apikey={x}&n=1",
        lambda x: f"HF token: {x}",
        lambda x: repr(pd.Series({"rate": 1, "api_key": x})),
        lambda x: pd.Series({"api_key": x}).to_frame().to_html(),
    ],
)
def test_a_secret_from_anywhere_is_hidden_where_it_is_shown_under_its_name(show, tmp_path):
    clean = Gate(tmp_path).clean
    assert clean(show(RANDOM)) == clean(clean(show(RANDOM))) == show(RANDOM).replace(RANDOM, HIDDEN)


@pytest.mark.parametrize(
    "output",
    [
        "{'token': 'Massachusetts', 'max_tokens': '12345678', 'sort_key': 'validation_loss2'}",
        "password    0.931234567\nsecret      1.25000e-05\ntoken: internationalisation",
        "login(token=hf_token, password=args.password)",
        "   token  top1_prob\n{'token': '##isation'}, {'token': '▁international'}",
        '<script>fetch(url, {credentials: "include"}); text.split(/tmp/g)</script>',
        "GET /v1/chat/completions, https://example.org/home/a/b and /kaggle/input/a/b.csv",
        "![](/tmp/a/b.png) 1/2/3 </b><a href='a/tmp/b'> A: and/or/not",
    ],
)
def test_other_output_is_left_alone(output, tmp_path):
    assert Gate(tmp_path).clean(output) == output


def test_a_secret_that_pandas_has_cut_short_is_hidden(tmp_path):
    frame = pd.DataFrame({"value": [secret := RANDOM * 3]})
    for shown in (repr(frame), frame._repr_html_()):
        assert "..." in shown and RANDOM[:4] not in Secrets({secret: "KEY"}).hide(shown)


@pytest.mark.parametrize(
    "path",
    ["/tmp/a/b/", "/home/nobody/b/", "/Users/nobody/", "~/b/", "C:\\Users\\No body\\", "D:/b/"],
)
def test_a_printed_path_of_any_machine_loses_its_folders(path, tmp_path):
    for write in (str, repr):
        assert Gate(tmp_path).clean(f"In {write(path + 'a.py')}") == f"In {write('…/a.py')}"


@pytest.mark.parametrize(
    "token",
    ["hf_" + "aB3" * 11, "sk-proj-" + "aB3_-" * 8 + "z", "AKIA" + "AB12" * 4, "KGAT_" + "ab12" * 8],
)
def test_a_well_known_token_is_hidden_in_any_text(token):
    for text in (token, escape(token)):
        assert Secrets().hide(f"Got '{text}'.") == "Got '[hidden]'."


@given(st.text(st.characters(categories=["L", "N", "P", "S"], max_codepoint=0x2FFF), min_size=12))
def test_a_known_secret_is_found_however_it_is_escaped(secret):
    secrets = Secrets({secret: "KEY"})
    for write in (str, escape, html.escape, quote, lambda x: json.dumps(x)[1:-1]):
        assert "[hidden]" in secrets.hide(f"a {write(secret)} b")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "# Mine\r\nRATE=0.5\r\nexport TOKEN={}\r\nMAX_TOKENS=100000000000000\r\n"),
        (".env.local", 'MY_KEY = "{}"  # for the tests'),
        ("kaggle.json", '{{"username": "somebody_with_a_long_name", "key": "{}"}}'),
        (".netrc", "machine example.org login somebody password {}\n"),
        (".pgpass", "example.org:5432:db:somebody:{}\n"),
        ("credentials", "[default]\nregion = somewhere-far-away\naws_secret_access_key = {}\n"),
        ("hf_token.txt", "{}\n"),
        (".env", "DATA=/data/0123456789abcdef0\nHOOK=https://example.org/services/T0/{}\n"),
        (".env", "MODEL=resnet50\nAZURE={}\n"),
        ("config.yaml", "llm:\n  key: {}\nsort:\n  key: loss_2024\n"),
        ("config.yaml", "sort_key: validation_loss\napi_key: {}\n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_secret_in_a_file_is_learnt_and_nothing_else(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.format(RANDOM).encode(encoding))
    (secrets := Secrets()).learn_file(tmp_path / name)
    assert list(secrets.names) == [RANDOM]


def test_files_are_known_by_their_names():
    private = ".env a/.env.prod prod.env kaggle.json a/b/id_rsa secrets.yaml client_secret_1.json"
    others = ".env.example tokenizer.json tokens.txt special_tokens_map.json passwords.txt env.py"
    assert all(map(credentials.is_credentials_file, private.split()))
    assert not any(map(credentials.is_credentials_file, others.split()))


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "pack",
    [
        lambda text: gzip.compress(text.encode() * 9),
        lambda text: text.encode("utf-16"),
        lambda text: saved(lambda file: np.savez_compressed(file, a=np.array([text] * 9))),
        lambda text: pd.DataFrame({"a": ["a", text, "z"]}).to_parquet(compression="gzip"),
        lambda text: saved(lambda file: pd.DataFrame({"a": [text]}).to_excel(file)),
    ],
)
def test_a_secret_is_found_in_what_other_libraries_pack(pack):
    secrets = Secrets({SECRET: "KEY"})
    assert (secret_in(pack(SECRET), secrets), secret_in(pack("harmless"), secrets)) == ("KEY", None)


def test_a_row_is_found_whole_or_by_its_beginning_in_any_markup():
    long = "Dear team, I can't find Ann's card & need a new one before the end of the month"
    texts = [long, "Where's my money?", "card arrival", "help"]
    rows = PrivateRows([(x, f"row {n}") for n, x in enumerate(texts, 2)], ["card_arrival"])
    for written in (long.upper(), escape(long), html.escape(long), long[:49]):
        assert rows.hide(f"0.93 | {written} | x") == "0.93 | [row 2] | x"
    assert rows.hide("where s my money") == "[row 3]"
    for other in ("card arrival", "help", "Dear team, I can", "Where's my moneybox"):
        assert rows.hide(other) == other


def test_a_veiled_path_names_no_folder_and_is_found_again_where_it_lies(tmp_path):
    (folder := tmp_path / "ann" / "patients").mkdir(parents=True)
    for path in (str(folder), str(folder / "a.csv")):
        assert not {"ann", "patients"} & set(veiled(path).split("/"))
        assert unveiled(veiled(path)) == path
    elsewhere = veiled("/home/nobody-here/data/a.csv")
    assert (unveiled(elsewhere), elsewhere[-6:]) == (elsewhere, "/a.csv")
    assert stands_for([elsewhere], ["/home/nobody-here/data/a.csv"])
    assert not stands_for(elsewhere, "/home/nobody-here/other/a.csv")
    for text in ("/v1/chat/completions", "/kaggle/input/a/b.csv", "data/a.csv"):
        assert veiled(text) == text
    assert with_short_paths({"a": {"b": ["/x/y/z"]}, "c": "/home/ann"}) == {
        "a": {"b": ["…/z"]},
        "c": "~",
    }


def test_only_the_hidden_part_of_a_value_may_differ():
    assert stands_for("db://me:[hidden]@host/a", "db://me:word@host/a")
    assert not stands_for("db://me:[hidden]@host/a", "db://me:word@host/b")
    assert not stands_for({"key": "[hidden]", "n": 1}, {"key": "word", "n": 1.0})
