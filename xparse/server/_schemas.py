"""The query parameters of `POST /parse`, and the OpenAPI schemas of its bodies."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from xparse.formats.sentence import Role
from xparse.pipeline.parser import MAX_K_BEST


class ParseQuery(BaseModel):
    """The parse options, which apply to every document of a request."""

    model_config = ConfigDict(extra="forbid")

    format: Literal["json", "conllu", "html"] = Field("json", description="The response's format.")
    wrapped: bool = Field(False, description="A line may end inside a sentence.")
    ignore_spaces: bool = Field(False, description="Ignore white space between Han characters.")
    whole_words: bool = Field(False, description="Merge names, listed words and affixes.")
    merge_affixes: bool = Field(False, description="Merge affixes with their stems.")
    enhanced: bool = Field(False, description="Also return the enhanced UD graph.")
    k_best: int = Field(1, ge=1, le=MAX_K_BEST, description="The number of trees for a sentence.")
    dictionary: list[str] = Field([], description="Entries that replace the server's dictionary.")
    confidence: bool = Field(False, description="Write confidences. JSON always has them.")
    offsets: bool = Field(False, description="Write offsets in CoNLL-U. JSON always has them.")


# The models below only describe bodies. `processing.documents` reads and writes them.


class Document(BaseModel):
    """A text. Any other keys, such as `id`, are copied to the result."""

    model_config = ConfigDict(extra="allow")

    text: str = Field(examples=["学生们在图书馆阅读小说。"])


class Arc(BaseModel):
    """An arc between word IDs, which start at 1. Head 0 is the root."""

    dependent: int
    head: int
    label: str


class Entity(BaseModel):
    """A named entity, with its offsets in the document and the IDs of its words."""

    label: str
    text: str
    start: int
    end: int
    words: list[int]


class Argument(BaseModel):
    """A phrase with a role in an event, its offsets in the document and the ID of its head."""

    role: Role
    text: str
    start: int
    end: int
    word: int


class Event(BaseModel):
    """A predicate, with its word ID and its arguments."""

    predicate: str
    word: int
    arguments: list[Argument]
    negated: bool
    modal: str | None


class Sentence(BaseModel):
    """A parse. A tree has `heads` and `labels`, and a graph has `arcs`."""

    text: str
    tokens: list[str]
    tags: list[str] = []
    offsets: list[tuple[int, int]] = Field(description="Code point offsets in the document's text.")
    heads: list[int] = []
    labels: list[str] = []
    arcs: list[Arc] = []
    enhanced_arcs: list[Arc] = []
    entities: list[Entity] = []
    events: list[Event] = []
    confidence: float
    arc_confidences: list[float]
    label_confidences: list[float]
    log_probability: float | None = None
    alternatives: list[Sentence] = []


class ParsedDocument(Document):
    """The input document, with its sentences."""

    sentences: list[Sentence]


class Error(BaseModel):
    """An invalid request, or an invalid document of a list with that document's keys."""

    model_config = ConfigDict(extra="allow")

    error: str


class Health(BaseModel):
    """The server has loaded its model, and accepts requests."""

    status: Literal["ok"]
    version: str
