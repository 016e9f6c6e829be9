"""`xparse serve` on the loopback address: its API, its batching and its page in Chromium."""

import asyncio
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from operator import itemgetter
from types import SimpleNamespace
from urllib.parse import urlencode

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import xparse
from tests.helpers import FIXTURES, parse_conll_text
from xparse.pipeline.results import ParseOptions
from xparse.processing.rendering import Renderer, format_json
from xparse.processing.workers import Crash
from xparse.server._schemas import ParsedDocument
from xparse.server.batching import MAX_BATCH_SIZE, Batcher, WorkerCrashError
from xparse.server.page import format_html

TEXT = "学生们在图书馆阅读小说。她笑了。"
MAX_BODY_SIZE = 100_000
CHROMIUM_OPTIONS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
MARKUP = "<img src=x onerror=alert(1)>"
# Has an entity and an event, with markup in every field that the page shows.
TREE = """
1\t<i>甲\t_\t<u>\t_\t_\t3\tnsubj\t_\tNE=B-<s>
2\t不\t_\tADV\t_\t_\t3\tadvmod\t_\tNE=O
3\t买<q>\t_\tVERB\t_\t_\t0\troot\t_\tNE=O
4\t&amp;\t_\tNOUN\t_\t_\t3\tobj\t_\tNE=O
"""


@contextmanager
def open_server(*options):
    """Yield the process of `xparse serve` with `options`, with its `port` as an attribute."""
    command = [sys.executable, "-m", "xparse", "serve", "--port", "0", *map(str, options)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, encoding="utf-8", **pipes) as process:
        try:
            line = process.stderr.readline()
            assert (match := re.fullmatch(r"xparse: serving on http://127\.0\.0\.1:(\d+)\n", line))
            process.port = int(match[1])
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    (dictionary := tmp_path_factory.mktemp("server") / "words").write_bytes("阅读小说".encode())
    options = "--workers", 2, "--max-body-size", MAX_BODY_SIZE, "--dictionary", dictionary
    with open_server(*options) as process:
        process.dictionary = dictionary
        yield process


def connect(server):
    return closing(HTTPConnection("127.0.0.1", server.port, timeout=120))


def send_request(server, body=None, path="/parse", **query):
    """POST `body`, which is bytes or a JSON value, or GET if it is None. Return the response."""
    content = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    with connect(server) as connection:
        url = f"{path}?{urlencode(query, doseq=True)}"
        connection.request("GET" if body is None else "POST", url, content)
        response = connection.getresponse()
        text = response.read().decode()
    is_json = response.headers["Content-Type"] == "application/json"
    return SimpleNamespace(status=response.status, body=json.loads(text) if is_json else text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "options"),
    [
        ({}, []),
        ({"whole_words": 1, "enhanced": 1}, ["--whole-words", "--enhanced"]),
        ({"ignore_spaces": 1, "merge_affixes": 1}, ["--ignore-spaces", "--merge-affixes"]),
        ({"wrapped": 1, "k_best": 2}, ["--wrapped", "--k-best", 2]),
    ],
)
def test_response_equals_the_output_of_jsonl(query, options, server, cli, tmp_path):
    documents = [{"id": "\ud83d", "text": "学 生们在图书馆阅\n读小说，写作业。"}, {"id": 2}, 3]
    documents += [{"text": ""}, {"text": TEXT}]
    (tmp_path / "input").write_bytes("\n".join(map(json.dumps, documents)).encode())
    _, output, _ = cli(
        "parse", "--jsonl", tmp_path / "input", "--dictionary", server.dictionary, *options
    )
    expected = list(map(json.loads, output.splitlines()))
    assert send_request(server, documents, **query).body == expected
    assert send_request(server, documents[0], **query).body == expected[0]
    assert send_request(server, [], **query).body == []


@pytest.mark.slow
def test_conllu_response_has_document_comments_and_unique_ids(server):
    documents = [{"id": "a1", "text": TEXT}, {"text": ""}, {"id": "b\n# c", "text": "好。"}]
    parses = parse_conll_text(send_request(server, documents, format="conllu", offsets=1).body)
    assert [parse.get_comment("sent_id") for parse in parses] == ["1", "2", "3"]
    first_comments = [parse.extra_lines[0][1] for parse in parses]
    assert first_comments == ["# newdoc id = a1", "# sent_id = 2", "# newdoc"]
    assert "TokenRange=0:1" in parses[2].words[0].misc


@pytest.mark.slow
def test_request_dictionary_has_entries_and_is_never_a_path(server):
    def get_tokens(**query):
        return send_request(server, {"text": TEXT}, **query).body["sentences"][0]["tokens"]

    assert "阅读小说" in get_tokens()
    assert "在图书馆" in get_tokens(dictionary=["在图书馆", "别的"])
    assert "阅读小说" not in get_tokens(dictionary=str(server.dictionary))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "query", "status", "message"),
    [
        (b"{", {}, 400, "not JSON"),
        (b'"\xff"', {}, 400, "not utf-8"),
        (b"[" * 90_000, {}, 400, "JSON"),
        ({"id": 1}, {}, 422, "expected a JSON object"),
        ([{"text": ""}, {"text": 1}], {"format": "conllu"}, 422, 'index 1: "text" must be'),
        ({"text": ""}, {"k_best": 51}, 422, "k_best: "),
        ({"text": ""}, {"model": "builtin"}, 422, "model: "),
        ({"text": ""}, {"dictionary": "词\t1\tn\tv"}, 422, "dictionary:1: "),
        ({"text": "a" * MAX_BODY_SIZE}, {}, 413, f"limit of {MAX_BODY_SIZE} bytes"),
        (None, {}, 405, "Method Not Allowed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_request_gets_a_json_error(body, query, status, message, server):
    response = send_request(server, body, **query)
    assert response.status == status
    assert message in response.body["error"]


@pytest.mark.slow
@pytest.mark.parametrize("is_chunked", [False, True])
def test_oversized_body_is_rejected_before_its_end(is_chunked, server):
    with connect(server) as connection:
        connection.putrequest("POST", "/parse")
        header = ("Transfer-Encoding", "chunked") if is_chunked else ("Content-Length", 10**12)
        connection.putheader(*header)
        connection.endheaders(b"FFFFFF\r\n" + b" " * (MAX_BODY_SIZE + 1) if is_chunked else None)
        assert connection.getresponse().status == 413


@pytest.mark.slow
def test_concurrent_small_and_large_requests_get_their_own_results(server, built_in):
    texts = [TEXT * 300, *(f"第{number}只小猫睡了。" for number in range(32))]
    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(lambda text: send_request(server, {"text": text}), texts))
    expected = built_in.parse_texts(texts, dictionary=server.dictionary)
    for response, parses in zip(responses, expected, strict=True):
        get_tree = itemgetter("tokens", "offsets", "heads")
        actual = list(map(get_tree, response.body["sentences"]))
        assert actual == [get_tree(parse.to_json()) for parse in parses]


@pytest.mark.slow
def test_openapi_schema_describes_every_key_of_a_response(server):
    assert send_request(server, path="/health").body["version"] == xparse.__version__
    schema = send_request(server, path="/openapi.json").body
    assert set(schema["paths"]) == {"/parse", "/health"}
    operation = schema["paths"]["/parse"]["post"]
    assert "whole_words" in [parameter["name"] for parameter in operation["parameters"]]
    assert str(MAX_BODY_SIZE) in operation["responses"]["413"]["description"]
    document = send_request(server, {"text": f"王明在北京。{TEXT}"}, enhanced=1, k_best=2).body
    validated = ParsedDocument.model_validate(document)
    assert validated.model_dump(mode="json", exclude_unset=True) == document


@pytest.mark.slow
def test_server_replaces_a_killed_worker_logs_nothing_and_stops_on_sigterm():
    with open_server("--workers", 1) as process:
        [worker] = psutil.Process(process.pid).children()
        worker.kill()
        assert send_request(process, {"text": TEXT}, dictionary="小说").status == 200
        assert send_request(process, TEXT.encode()).status == 400
        for sent_size in (10, 60_000):  # a disconnection during the request, and after it
            with connect(process) as connection:
                body = json.dumps({"text": TEXT * 100}).ljust(60_000).encode()
                connection.request("POST", "/parse", body[:sent_size], {"Content-Length": 60_000})
        assert send_request(process, {"text": TEXT}).status == 200
        [worker] = psutil.Process(process.pid).children()
        assert not worker.net_connections("tcp")
        process.send_signal(signal.SIGTERM)
        assert process.communicate(timeout=60) == ("", "")
    assert not worker.is_running()


def test_startup_errors_are_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        status, _, errors = cli("serve", "--port", listener.getsockname()[1])
    assert (status, errors.count("\n")) == (1, 1)
    assert "Address already in use" in errors
    model = FIXTURES / "archives" / "export-1" / "trees.tar.gz"
    assert "needs a tagger" in cli("serve", "--port", 0, "--model", model)[2]


def run_requests(requests):
    """Return the results of concurrent (items, k_best, is_large) `requests`, and their batches."""
    batches = []

    def run_batch(batch):
        batches.append([part[0] for part in batch.slices])
        return Crash() if "fatal" in batches[-1] else [name.encode() for name in batches[-1]]

    async def render_request(batcher, items, k_best, is_large):
        renderer = Renderer(ParseOptions(k_best=k_best), format_json)
        return [part async for part in batcher.render_items(renderer, items, is_large=is_large)]

    async def render_requests():
        batcher = Batcher([run_batch])
        tasks = [asyncio.create_task(render_request(batcher, *request)) for request in requests]
        while len(batcher._small_queue) + len(batcher._large_queue) < len(requests):
            await asyncio.sleep(0)
        async with batcher.run_batches():
            return await asyncio.gather(*tasks, return_exceptions=True)

    return asyncio.run(render_requests()), batches


def test_waiting_requests_with_equal_options_share_a_batch():
    results, batches = run_requests([(["a"], 1, False), (["b"], 2, False), (["c"], 1, False)])
    assert results == [[b"a"], [b"b"], [b"c"]]
    assert batches == [["a", "c"], ["b"]]


def test_small_requests_alternate_with_slices_of_large_ones():
    large = [(["large"] * 2 * MAX_BATCH_SIZE, 1, True)] * 3
    results, batches = run_requests([*large, (["a"], 1, False), (["b"], 2, False)])
    assert results[:3] == [[b"large"] * 2] * 3
    assert batches == [["a"], ["large"], ["b"], *[["large"]] * 5]


def test_crash_fails_only_the_request_that_causes_it():
    results, _ = run_requests([([name], 1, False) for name in ("a", "fatal", "b")])
    assert results[::2] == [[b"a"], [b"b"]]
    assert isinstance(results[1], WorkerCrashError)


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_OPTIONS)


@pytest.fixture
def page(browser, server):
    """The server's page. It must request no other origin, and log no error but an HTTP status."""
    origin, urls, messages = f"http://127.0.0.1:{server.port}/", [], []
    with browser.new_page(viewport={"width": 800, "height": 600}) as page:
        page.on("request", lambda request: urls.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.on("pageerror", lambda error: messages.append(str(error)))
        page.goto(origin)
        yield page
    assert all(url.startswith(origin) for url in urls)
    assert not [message for message in messages if "status of 422" not in message]


def submit_text(page, text, expected_status):
    page.get_by_label("Text").fill(text)
    page.get_by_role("button", name="Parse").click()
    expect(page.get_by_role("status")).to_contain_text(expected_status, timeout=60_000)


@pytest.mark.slow
def test_page_shows_each_sentence_without_overflowing(page, server, built_in):
    text = f"{'小猫在院子里喝牛奶，' * 9}{TEXT}{MARKUP}"
    submit_text(page, text, "3 sentences")
    words = [word for parse in built_in.parse_text(text, dictionary=["阅读小说"]) for word in parse]
    assert page.locator(".word > span").all_text_contents() == [word.form for word in words]
    labels = page.locator("svg .label").all_text_contents()
    assert sorted(labels) == sorted(word.label for word in words)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("document.querySelector('.xparse').scrollWidth > innerWidth")


@pytest.mark.slow
def test_page_shows_entities_and_events_as_text(page):
    html = format_html(parse_conll_text(TREE)[0])
    page.route("**/parse?*", lambda route: route.fulfill(body=html, content_type="text/html"))
    submit_text(page, "text", "1 sentence")
    assert page.locator("mark").all_text_contents() == ["<i>甲<u><s>"]
    assert page.locator("th").all_text_contents() == ["Predicate", "Agent", "Patient"]
    assert page.locator("td").all_text_contents() == ["买<q>negated", "<i>甲", "&amp;"]
    assert page.locator("i, u, s, q").count() == 0


@pytest.mark.slow
def test_page_applies_options_and_shows_errors(page):
    submit_text(page, "小猫在院子里\n喝牛奶。", "2 sentences")
    page.get_by_label("Join wrapped lines").check()
    expect(page.locator("section")).to_have_count(1, timeout=60_000)
    submit_text(page, "好\0", "invalid character U+0000")
    submit_text(page, "好" * 20_001, "up to 20000 characters")
    assert page.locator("section").count() == 0
