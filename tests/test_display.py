"""Diagrams: highlights, entities, enhanced arcs, comparison with gold, and SVG output."""

from xml.etree import ElementTree

import pytest

import xparse
from tests.helpers import INPUTS, build_tree, parse_conll_text
from tests.treebanks import build_annotated_tree, set_deps, write_treebank
from xparse import Confidence, InputError
from xparse.formats.annotations import add_confidences

SVG = "{http://www.w3.org/2000/svg}"
COORDINATION = "她/PRON/2/nsubj 来/VERB/0/root 坐/VERB/2/conj"


def draw_image(*sentences, **options):
    return ElementTree.fromstring(xparse.show(sentences, **options).to_svg())


def find_texts(image, css_class):
    return [text.text for text in image.iterfind(f".//{SVG}text[@class='{css_class}']")]


def list_covered_forms(diagram, box):
    """Return the forms in `diagram` whose centres are within the horizontal extent of `box`."""
    left, width = float(box.get("x")), float(box.get("width"))
    forms = diagram.iterfind(f".//{SVG}text[@class='form']")
    return [form.text for form in forms if left < float(form.get("x")) < left + width]


def list_highlighted_forms(image, css_class):
    diagram = image.findall(f"{SVG}g")[-1]
    boxes = diagram.iterfind(f".//{SVG}rect[@class='{css_class}']")
    return [form for box in boxes for form in list_covered_forms(diagram, box)]


def list_entities(image, css_class):
    groups = image.iterfind(f".//{SVG}g[@class='{css_class}'][{SVG}rect]")
    return [(label.text, "".join(list_covered_forms(image, box))) for box, label in groups]


def test_only_doubtful_words_are_highlighted():
    image = draw_image(build_annotated_tree("她/PRON/2/nsubj/Doubtful=Yes 来/VERB/0/root/A=1"))
    assert list_highlighted_forms(image, "doubtful") == ["她"]
    assert find_texts(image, "key") == ["Doubtful"]
    assert 'legend"' not in xparse.show(build_tree([0])).fragment


def test_low_confidence_is_displayed_from_a_parse_and_from_its_file():
    parse = build_annotated_tree(COORDINATION)
    for word, pair in zip(parse, [(0.9, 0.9), (0.6, 0.5), (0.499, 1.0)], strict=True):
        word.confidences = (Confidence(*pair),)
    for sentence in (parse, *parse_conll_text(str(add_confidences(parse)))):
        image = draw_image(sentence)
        assert list_highlighted_forms(image, "uncertain") == ["来"]
        assert find_texts(image, "confidence") == ["0.30"]


def test_malformed_confidence_is_not_displayed():
    tree = build_annotated_tree("来/VERB/0/root/ArcConfidence=low|LabelConfidence=0.1")
    assert not find_texts(draw_image(tree), "confidence")


def test_entity_box_spans_its_words_and_fits_its_type():
    tree = build_annotated_tree(
        "王/X/3/nsubj/NE=B-PER 红/X/1/flat/NE=I-PER 吃/X/0/root/NE=O 药/X/3/obj/NE=B-<MEDICATION>"
    )
    image = draw_image(tree)
    assert list_entities(image, "entity") == [("PER", "王红"), ("<MEDICATION>", "药")]
    *_, box = image.iterfind(f".//{SVG}rect[@class='entity-box']")
    assert float(box.get("width")) > 6 * len("<MEDICATION>")


def test_entities_are_compared_by_character_span():
    gold = build_annotated_tree("王红/X/2/nsubj/NE=B-PER 去/X/0/root 苏州/X/2/obj/NE=B-LOC")
    same_words = build_annotated_tree("王红/X/2/nsubj/NE=B-PER 去/X/0/root 苏州/X/2/obj/NE=B-ORG")
    image = draw_image(same_words, gold=gold)
    assert list_entities(image, "entity") == [("PER", "王红")]
    assert list_entities(image, "system-only") == [("ORG", "苏州")]
    assert list_entities(image, "gold-only") == [("LOC", "苏州")]
    assert len({box.get("y") for box in image.iterfind(f".//{SVG}rect[@class='entity-box']")}) == 2

    other_words = build_annotated_tree(
        "王/X/3/nsubj/NE=B-PER 红/X/1/flat/NE=I-PER 去/X/0/root 苏州/X/3/obj/NE=B-LOC"
    )
    assert len(list_entities(draw_image(other_words, gold=gold), "entity")) == 4


def test_annotations_that_gold_lacks_are_not_errors():
    gold = build_annotated_tree("王红/X/_/_ 来/X/0/root")
    system = build_annotated_tree("王红/X/2/nsubj/NE=B-PER 来/X/0/root")
    image = draw_image(set_deps(system, "2:nsubj:xsubj 0:root"), gold=gold)
    assert list_entities(image, "entity") == [("PER", "王红")]
    assert find_texts(image, "label enhanced") == ["nsubj:xsubj"]
    assert sorted(find_texts(image, "label plain")) == ["nsubj", "root"]


def test_enhanced_arcs_that_differ_from_the_tree_are_drawn_below_the_words():
    deps = "2:nsubj|2.1:obj|3:nsubj 0:root 2:conj:and"
    image = draw_image(set_deps(build_annotated_tree(COORDINATION), deps))
    assert sorted(find_texts(image, "label enhanced")) == ["conj:and", "nsubj"]
    plain_y, form_y, enhanced_y = (
        [float(text.get("y")) for text in image.iterfind(f".//{SVG}text[@class='{css_class}']")]
        for css_class in ("label plain", "form", "label enhanced")
    )
    assert max(plain_y) < form_y[0] < min(enhanced_y) < max(enhanced_y) < int(image.get("height"))


def test_enhanced_arcs_are_compared_with_gold():
    gold = set_deps(build_annotated_tree(COORDINATION), "2:nsubj|3:nsubj 0:root 2:conj:and")
    system = set_deps(build_annotated_tree(COORDINATION), "2:nsubj|3:obj 0:root 2:conj:and")
    image = draw_image(system, gold=gold)
    classes = ("label enhanced", "label system-only", "label gold-only")
    assert [find_texts(image, name) for name in classes] == [["conj:and"], ["obj"], ["nsubj"]]


def test_ninth_column_is_an_enhanced_graph_only_if_it_has_arcs():
    projective_heads = set_deps(build_annotated_tree(COORDINATION), "2 0 2")
    assert not find_texts(draw_image(projective_heads), "label enhanced")
    for deps, message in [("9:nsubj 0:root _", "head 9"), ("nsubj 0:root _", "DEPS should be")]:
        sentences = parse_conll_text(str(set_deps(build_annotated_tree(COORDINATION), deps)))
        with pytest.raises(InputError, match=f"file:1: {message}"):
            xparse.show(sentences)


def test_output_extension_selects_svg(cli, tmp_path):
    path = INPUTS / "odd-forms.conllu"
    assert cli("show", path, "--output", tmp_path / "tree.SVG") == (0, "", "")
    image = ElementTree.parse(tmp_path / "tree.SVG").getroot()
    assert image.tag == f"{SVG}svg"
    assert find_texts(image, "form") == ["40 000", "#", "_", "\u200b", "<b>&"]
    assert cli("show", path, "--svg")[1] == (tmp_path / "tree.SVG").read_text("utf-8")

    status, _, errors = cli("show", path, "--output", tmp_path / "tree.png")
    assert (status, (tmp_path / "tree.png").exists()) == (1, False)
    assert "must be an HTML or SVG file" in errors


def test_svg_stacks_sentences_and_replaces_control_characters():
    first = build_annotated_tree("a\x01b/X/0/root", "<1>")
    image = draw_image(first, build_annotated_tree(COORDINATION))
    assert find_texts(image, "form")[0] == "a\ufffdb"
    assert find_texts(image, "caption") == ["1 · <1>", "2"]
    assert int(image.get("height")) > int(draw_image(first).get("height")) * 2


def test_show_pairs_sentences_by_id(cli, tmp_path):
    first, second, third = (build_annotated_tree(f"{form}/X/0/root", form) for form in "abc")
    gold = write_treebank(tmp_path / "gold", third, first)
    system = write_treebank(tmp_path / "system", first, second, third)
    status, output, errors = cli("show", system, "--gold", gold, "--pair-by-id", "--svg")
    assert (status, find_texts(ElementTree.fromstring(output), "form")) == (0, ["c", "a"])
    assert errors == f"xparse: {system}: paired 2 of 3 sentences by sent_id\n"
    image = draw_image(first, second, third, gold=[third, first], pair_by_id=True)
    assert find_texts(image, "form") == ["c", "a"]
    assert "requires --gold" in cli("show", system, "--pair-by-id")[2]
