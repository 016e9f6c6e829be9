"""Normalization of Chinese scripts and character widths."""

import pytest

from xparse.text.normalization import normalize_script, to_half_width, unify_radicals


@pytest.mark.parametrize(
    "variants",
    [
        "头发 頭髮 头髮",
        "里 裡 裏",
        "看着 看著",
        "什么 什麼",
        "为 為 爲",
        "A1 Ａ１",
        "， ,",
        "「 “",
        "℃ °C",
        "西民长门风龟 ⻄⺠⻓⻔⻛⻳",
        "工人马 ⼯⼈⾺",
    ],
)
def test_variants_have_the_same_normalized_form(variants):
    first, *others = variants.split()
    assert {normalize_script(variant) for variant in others} == {normalize_script(first)}


@pytest.mark.parametrize("form", ["什么", "图书馆", "1,200", "12:30", "。", "、", "😀", "naïve"])
def test_normalized_form_is_unchanged(form):
    assert normalize_script(form) == form


@pytest.mark.parametrize(
    ("form", "expected"), [("坏", "坏"), ("壞", "坏"), ("麼", "么"), ("衞", "卫"), ("著", "着")]
)
def test_script_table_maps_to_the_expected_character(form, expected):
    assert normalize_script(form) == expected


def test_width_and_radical_normalization_preserve_the_length_of_every_character():
    text = "".join(map(chr, range(0x10000)))
    assert len(to_half_width(text)) == len(unify_radicals(text)) == len(text)
