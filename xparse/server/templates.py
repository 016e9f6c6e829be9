"""The response to a request's documents in each format, before its sentences are parsed."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from xparse.errors import InputError
from xparse.processing.documents import build_document
from xparse.processing.rendering import TemplateItem


def build_json_template(body: Any, **text_options: bool) -> Iterator[TemplateItem]:
    """Return the items of the JSON response to `body`, a document or a list of them.

    In a list, an invalid document gets an `error`. Otherwise it raises InputError at once.
    `text_options` are those of `Document.split_sentences`.
    """
    if isinstance(body, list):
        return _iterate_list_items(body, text_options)
    if (document := build_document(body)).error:
        raise InputError(document.error)
    return document.build_template(**text_options)


def build_sentence_template(
    body: Any, *, has_document_comments: bool, **text_options: bool
) -> Iterator[TemplateItem]:
    """Return the sentences of the documents in `body`, numbered consecutively.

    With `has_document_comments`, CoNLL-U's `# newdoc` precedes each document's first sentence.
    Any invalid document raises InputError at once.
    """
    values = body if isinstance(body, list) else [body]
    documents = list(map(build_document, values))
    for index, document in enumerate(documents):
        if document.error:
            raise InputError(document.error, f"index {index}" if values is body else None)

    def iterate_items() -> Iterator[TemplateItem]:
        sentence_ids = count(1)
        for value, document in zip(values, documents, strict=True):
            for index, sentence in enumerate(document.split_sentences(**text_options)):
                if has_document_comments and not index:
                    yield _format_document_comment(value.get("id"))
                sentence.sentence_id = next(sentence_ids)
                yield sentence

    return iterate_items()


def _iterate_list_items(
    values: Iterable[Any], text_options: dict[str, bool]
) -> Iterator[TemplateItem]:
    yield "["
    for index, value in enumerate(values):
        yield ", " if index else ""
        yield from build_document(value).build_template(**text_options)
    yield "]"


def _format_document_comment(document_id: Any) -> str:
    """Return the `# newdoc` line, with `document_id` if it is an integer or a printable string."""
    text = str(document_id).strip() if type(document_id) in (str, int) else ""
    return f"# newdoc id = {text}\n" if text and text.isprintable() else "# newdoc\n"
