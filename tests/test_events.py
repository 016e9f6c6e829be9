"""Events from trees in GSD's conventions and from SemEval graphs, one construction at a time."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import build_graph, parse_conll_text
from tests.treebanks import build_annotated_tree
from xparse import Arc, Layout, Sentence, Word
from xparse.analysis.enhanced import add_enhanced_graph
from xparse.formats.conversion import convert_layout
from xparse.formats.sentence import MAX_WORDS, NO_SPACE

FORMS = "不 能 是 由 没有 让 给 在 到 被 的 ， 上 年 人 买 有 所"
TAGS = "VERB NOUN PRON ADP ADJ NUM _"
LABELS = (
    "nsubj nsubj:pass obj iobj obl obl:patient obl:agent xcomp ccomp advcl conj parataxis "
    "acl:relcl case mark aux aux:pass advmod punct"
)


def remove_spaces(sentence):
    for word in sentence:
        word.misc = NO_SPACE if word.misc == "_" else f"{word.misc}|{NO_SPACE}"
    return sentence


def describe_events(sentence):
    """Return the events as text: each predicate, its arguments, `not` if negated, and its modal."""
    return "; ".join(
        " ".join(
            [event.predicate.form]
            + [f"{argument.role}={argument.text}" for argument in event.arguments]
            + ["not"] * event.negated
            + [event.modal] * bool(event.modal)
        )
        for event in remove_spaces(sentence).events
    )


@st.composite
def generate_trees(draw):
    """Return a tree with any shape, and any combination of the words that the rules read."""
    order = draw(st.permutations(range(1, draw(st.integers(1, 9)) + 1)))
    words = {}
    for index, node in enumerate(order):
        form, tag, label = (draw(st.sampled_from(pool.split())) for pool in (FORMS, TAGS, LABELS))
        arc = Arc(draw(st.sampled_from(order[:index])), label) if index else Arc(0, "root")
        words[node] = Word(form, upos=tag, arcs=(arc,), misc=NO_SPACE)
    return Sentence([words[node] for node in sorted(words)])


TREE_CASES = {
    "time and location as a coverb": (
        "渔民/NOUN/5/nsubj 昨天/NOUN/5/nmod:tmod 在/VERB/5/advcl 码头/NOUN/3/obj 修/VERB/0/root "
        "船/NOUN/5/obj",
        "修 agent=渔民 time=昨天 location=码头 patient=船",
    ),
    "temporal clause": (
        "起雾/VERB/4/advcl 时/ADP/1/mark ，/PUNCT/1/punct 停航/VERB/0/root",
        "起雾; 停航 time=起雾时",
    ),
    "circumstance is no location": (
        "在/ADP/2/case 压力/NOUN/4/obl 下/ADP/2/case 停航/VERB/0/root",
        "停航",
    ),
    "ba with a recipient": (
        "舅舅/NOUN/4/nsubj 把/ADP/3/case 鸽子/NOUN/4/obl:patient 卖/VERB/0/root 给/VERB/4/mark "
        "邻居/NOUN/4/obj",
        "卖 agent=舅舅 patient=鸽子 recipient=邻居",
    ),
    "ba with a goal labeled iobj": (
        "將/ADP/2/case 船/NOUN/3/obl:patient 推到/VERB/0/root 河/NOUN/3/iobj 裡/NOUN/4/acl",
        "推到 patient=船 location=河裡",
    ),
    "ba with a result": (
        "把/ADP/2/case 竹子/NOUN/3/obl:patient 编/VERB/0/root 成/VERB/3/mark 篮子/NOUN/3/obj",
        "编 patient=竹子",
    ),
    "dao after a verb of perception": (
        "他/PRON/2/nsubj 看/VERB/0/root 到/VERB/2/mark 灯塔/NOUN/2/obj",
        "看 agent=他 patient=灯塔",
    ),
    "dao after a verb of motion": (
        "他/PRON/2/nsubj 跑/VERB/0/root 到/VERB/2/mark 灯塔/NOUN/2/obj",
        "跑 agent=他 location=灯塔",
    ),
    "recipient after xiang": (
        "向/ADP/2/case 茶农/NOUN/3/obl 付/VERB/0/root 钱/NOUN/3/obj",
        "付 recipient=茶农 patient=钱",
    ),
    "direction after xiang": ("向/ADP/2/case 南/NOUN/3/obl 飞/VERB/0/root", "飞"),
    "double object": (
        "教练/NOUN/2/nsubj 告诉/VERB/0/root 队员/NOUN/2/iobj 比分/NOUN/2/obj",
        "告诉 agent=教练 recipient=队员 patient=比分",
    ),
    "duration is no patient": (
        "渡轮/NOUN/2/nsubj 停航/VERB/0/root 三/NUM/4/nummod 天/NOUN/2/obj",
        "停航 agent=渡轮",
    ),
    **{
        f"passive with {label}": (
            f"木桥/NOUN/4/nsubj:pass 被/AUX/4/aux:pass 洪水/NOUN/4/{label} 冲垮/VERB/0/root",
            "冲垮 patient=木桥 agent=洪水",
        )
        for label in ("obl", "obl:agent", "nsubj")
    },
    "passive conjuncts": (
        "小偷/NOUN/3/nsubj:pass 被/AUX/3/aux:pass 逮捕/VERB/0/root 并/CCONJ/5/cc 起诉/VERB/3/conj",
        "逮捕 patient=小偷; 起诉 patient=小偷",
    ),
    "passive without a marker": ("渔网/NOUN/2/nsubj 补完/VERB/0/root", "补完 patient=渔网"),
    "you as a verb": (
        "渡口/NOUN/2/nsubj 由/VERB/0/root 村民/NOUN/4/nsubj 管理/VERB/2/ccomp",
        "管理 patient=渡口 agent=村民",
    ),
    "cleft": (
        "板凳/NOUN/2/nsubj 是/VERB/0/root 舅舅/NOUN/4/nsubj 做/VERB/2/ccomp 的/PART/2/discourse",
        "做 patient=板凳 agent=舅舅",
    ),
    "control": (
        "渔民/NOUN/2/nsubj 决定/VERB/0/root 收/VERB/2/xcomp 网/NOUN/3/obj",
        "决定 agent=渔民; 收 agent=渔民 patient=网",
    ),
    "pivot as an object": (
        "她/PRON/2/nsubj 请/VERB/0/root 妹妹/NOUN/2/obj 浇/VERB/2/xcomp 花/NOUN/4/obj",
        "请 agent=她 patient=妹妹; 浇 agent=妹妹 patient=花",
    ),
    "pivot as a subject": (
        "她/PRON/2/nsubj 请/VERB/0/root 妹妹/NOUN/4/nsubj 浇/VERB/2/ccomp 花/NOUN/4/obj",
        "请 agent=她 patient=妹妹; 浇 agent=妹妹 patient=花",
    ),
    "pivot in a verb series": (
        "她/PRON/4/nsubj 派/VERB/4/advcl 妹妹/NOUN/2/obj 浇/VERB/0/root 花/NOUN/4/obj",
        "派 agent=她 patient=妹妹; 浇 agent=妹妹 patient=花",
    ),
    "prohibition without a pivot": (
        "村长/NOUN/2/nsubj 禁止/VERB/0/root 捕/VERB/2/xcomp 鱼/NOUN/3/obj",
        "禁止 agent=村长; 捕 patient=鱼 not",
    ),
    "omitted subject": (
        "船员/NOUN/5/nsubj 卸/VERB/5/advcl 货/NOUN/2/obj ，/PUNCT/2/punct 上岸/VERB/0/root",
        "卸 agent=船员 patient=货; 上岸 agent=船员",
    ),
    "no subject is shared past another": (
        "他/PRON/2/nsubj 说/VERB/0/root 雾/NOUN/4/nsubj 散/VERB/2/ccomp ，/PUNCT/6/punct "
        "开船/VERB/2/conj",
        "说 agent=他; 散 agent=雾; 开船",
    ),
    "relative clause on the object": (
        "舅舅/NOUN/2/nsubj 做/VERB/5/acl:relcl 的/SCONJ/2/mark:rel 小/ADJ/5/amod 板凳/NOUN/0/root",
        "做 agent=舅舅 patient=小板凳",
    ),
    "relative clause on the subject": (
        "修/VERB/4/acl:relcl 船/NOUN/1/obj 的/SCONJ/1/mark:rel 木匠/NOUN/0/root",
        "修 patient=船 agent=木匠",
    ),
    "relative clause with an ambiguous gap": (
        "买/VERB/3/acl:relcl 的/SCONJ/1/mark:rel 茶叶/NOUN/0/root",
        "买",
    ),
    "relative clause without a gap": (
        "他/PRON/2/nsubj 迟到/VERB/4/acl:relcl 的/SCONJ/2/mark:rel 原因/NOUN/0/root",
        "迟到 agent=他",
    ),
    "existential": (
        "屋顶/NOUN/3/nsubj 上/NOUN/1/acl 有/VERB/0/root 积雪/NOUN/3/obj",
        "有 location=屋顶上 agent=积雪",
    ),
    "name that ends like a time": (
        "蓝鲸/NOUN/2/nmod/NE=B-ORG 时代/NOUN/3/nsubj/NE=I-ORG 造/VERB/0/root 船/NOUN/3/obj",
        "造 agent=蓝鲸时代 patient=船",
    ),
    "fronted wh-word": ("什么/PRON/3/nsubj 都/ADV/3/advmod 吃/VERB/0/root", "吃 patient=什么"),
    "verb attached to its object": ("补/VERB/2/advcl 网/NOUN/0/root", "补 patient=网"),
    "copula": ("舅舅/NOUN/3/nsubj 是/AUX/3/cop 木匠/NOUN/0/root", ""),
    "adjective": ("井水/NOUN/3/nsubj 很/ADV/3/advmod 凉/ADJ/0/root", ""),
    "prohibition over conjuncts": (
        "游客/NOUN/3/nsubj 不得/AUX/3/aux 捕捉/VERB/0/root 、/PUNCT/5/punct 喂养/VERB/3/conj "
        "鸽子/NOUN/5/obj",
        "捕捉 agent=游客 patient=鸽子 not 不得; 喂养 agent=游客 patient=鸽子 not 不得",
    ),
    "shared object": (
        "购买/VERB/0/root 并/CCONJ/3/cc 试用/VERB/1/conj 渔网/NOUN/3/obj",
        "购买 patient=渔网; 试用 patient=渔网",
    ),
    "recipient is no shared object": (
        "包装/VERB/0/root 并/CCONJ/3/cc 寄给/VERB/1/conj 茶农/NOUN/3/obj",
        "包装; 寄给 recipient=茶农",
    ),
    "prohibition over a verb series": (
        "不/ADV/3/advmod 得/AUX/3/aux 借/VERB/5/advcl 船/NOUN/3/obj 捕鱼/VERB/0/root",
        "借 patient=船 not 不得; 捕鱼 not 不得",
    ),
    "negation ends at a comma": (
        "不/ADV/2/advmod 种茶/VERB/0/root ，/PUNCT/4/punct 养蚕/VERB/2/conj",
        "种茶 not; 养蚕",
    ),
    "meiyou as a verb": (
        "他/PRON/3/nsubj 昨天/NOUN/3/nmod:tmod 沒有/VERB/0/root 出海/VERB/3/xcomp",
        "出海 agent=他 time=昨天 not",
    ),
    "double negation": ("不能/AUX/3/aux 不/ADV/3/advmod 停航/VERB/0/root", "停航 不能不"),
    "question with bu": ("能/AUX/4/aux 不/ADV/4/advmod 能/AUX/4/aux 出海/VERB/0/root", "出海 能"),
    "potential complement": ("搬/VERB/0/root 不/ADV/1/advmod 动/VERB/1/mark", "搬 not"),
    "not only": ("不/ADV/3/advmod 仅/ADV/3/advmod 出海/VERB/0/root", "出海"),
    "negation stays with an opaque verb": (
        "没/ADV/2/advmod 忘记/VERB/0/root 关/VERB/2/xcomp 窗/NOUN/3/obj",
        "忘记 not; 关 patient=窗",
    ),
    "another language": ("Ann/PROPN/3/nsubj never/ADV/3/advmod sails/VERB/0/root", ""),
}

GRAPH_CASES = {
    "roles": (
        "舅舅=7:Agt 昨天=7:Time 在=4:mPrep 码头=7:Loc 把=6:mPrep 船=7:Pat 卖=0:Root 给=9:mPrep "
        "邻居=7:Datv 。=7:mPunc",
        "卖 agent=舅舅 time=昨天 location=码头 patient=船 recipient=邻居",
    ),
    "pivot": (
        "她=2:Agt 请=0:Root 妹妹=2:Datv,4:Agt 浇=2:ePurp 花=4:Pat",
        "请 agent=她 recipient=妹妹; 浇 agent=妹妹 patient=花",
    ),
    "reverse role": (
        "舅舅=2:Agt 做=4:rProd 的=2:mAux 板凳=5:Exp 坏=0:Root",
        "做 agent=舅舅 patient=板凳; 坏 agent=舅舅做的板凳",
    ),
    "possessor of a noun": ("哥哥=3:Poss 的=1:mAux 风筝=0:Root", ""),
    "prohibition over conjuncts": (
        "不=2:mNeg 得=3:mMod 捕捉=0:Root 、=3:mPunc 喂养=3:eCoo 鸽子=3:Pat,5:Pat",
        "捕捉 patient=鸽子 not 不得; 喂养 patient=鸽子 not 不得",
    ),
    "negative verb": (
        "他=2:Agt 拒绝=0:Root 付=2:dCont 钱=3:Pat",
        "拒绝 agent=他; 付 patient=钱 not",
    ),
}


@pytest.mark.parametrize(("text", "expected"), TREE_CASES.values(), ids=TREE_CASES)
def test_events_of_a_tree(text, expected):
    assert describe_events(build_annotated_tree(text)) == expected


@pytest.mark.parametrize(("text", "expected"), GRAPH_CASES.values(), ids=GRAPH_CASES)
def test_events_of_a_semantic_graph_in_either_layout(text, expected):
    assert describe_events(build_graph(text)) == expected
    assert describe_events(convert_layout(build_graph(text))) == expected


def test_enhanced_graph_that_is_read_as_a_graph_has_the_events_of_its_tree():
    text, expected = TREE_CASES["control"]
    conll = str(add_enhanced_graph(build_annotated_tree(text)))
    [graph] = parse_conll_text(conll, Layout.DEPS)
    assert describe_events(graph) == expected


def test_coordination_is_one_argument_headed_by_the_conjunct_nearest_the_verb():
    tree = build_annotated_tree(
        "猫/NOUN/4/nsubj 和/CCONJ/3/cc 狗/NOUN/1/conj 吃/VERB/0/root 鱼/NOUN/4/obj 和/CCONJ/7/cc "
        "肉/NOUN/5/conj"
    )
    [event] = remove_spaces(tree).events
    heads = [(argument.text, argument.word.form) for argument in event.arguments]
    assert heads == [("猫和狗", "狗"), ("鱼和肉", "鱼")]


def test_closing_appositive_is_the_head_of_its_phrase():
    tree = build_annotated_tree("帮/VERB/0/root 猫/NOUN/1/obj 等/NOUN/2/acl 动物/NOUN/2/appos")
    [argument] = remove_spaces(tree).events[0].arguments
    assert (argument.text, argument.word.form) == ("猫等动物", "动物")


def test_json_has_each_event_with_word_ids():
    tree = build_annotated_tree("他/PRON/3/nsubj 不能/AUX/3/aux 来/VERB/0/root")
    agent = {"role": "agent", "text": "他", "start": None, "end": None, "word": 1}
    expected = {
        "predicate": "来",
        "word": 3,
        "arguments": [agent],
        "negated": True,
        "modal": "不能",
    }
    assert json.loads(json.dumps(tree.to_json()))["events"] == [expected]


def test_argument_offsets_index_the_raw_text(built_in):
    text = "雨停了。 我们在图书馆读 New York 的小说。"
    events = [event for parse in built_in.parse_text(text) for event in parse.events]
    arguments = [argument for event in events for argument in event.arguments]
    assert any("New York" in argument.text for argument in arguments)
    assert all(text[argument.start : argument.end] == argument.text for argument in arguments)


@pytest.mark.parametrize(
    "text",
    [
        "猫/NOUN/_/_ 叫/VERB/_/_",
        "猫/NOUN/9/nsubj 叫/VERB/9/root",
        "猫/NOUN/2/nsubj 叫/VERB/1/acl:relcl",
    ],
    ids=["unparsed", "head out of range", "cycle"],
)
def test_words_that_the_root_does_not_dominate_have_no_events(text):
    assert build_annotated_tree(text).events == []


@settings(max_examples=200)
@given(generate_trees())
def test_each_argument_of_any_tree_has_its_head_word(tree):
    for event in tree.events:
        for argument in event.arguments:
            assert argument.word is not event.predicate
            assert argument.word.form in argument.text
            assert argument.text in tree.text


def build_long_tree(shape, word_count):
    """Return a tree that has the most nesting or sharing of `shape`."""
    half = word_count // 2
    rows = {
        "complements": ["他/PRON/2/nsubj 想/VERB/0/root"]
        + [f"想/VERB/{node}/xcomp" for node in range(2, word_count)],
        "conjuncts": [f"猫/NOUN/{half + 1}/nsubj", *["狗/NOUN/1/conj"] * (half - 1)]
        + ["叫/VERB/0/root", *[f"跑/VERB/{half + 1}/conj"] * (half - 1)],
        "relative clauses": [f"来/VERB/{word_count}/acl:relcl"] * (word_count - 1)
        + ["人/NOUN/0/root"],
    }
    return build_annotated_tree(" ".join(rows[shape]))


def count_executed_lines(function):
    line_count = 0

    def trace_line(frame, event, argument):
        nonlocal line_count
        line_count += 1
        return trace_line

    previous = sys.gettrace()
    sys.settrace(trace_line)
    try:
        function()
    finally:
        sys.settrace(previous)
    return line_count


@pytest.mark.parametrize("shape", ["complements", "conjuncts", "relative clauses"])
def test_work_is_linear_in_the_sentence_length(shape):
    short, long = (build_long_tree(shape, length) for length in (MAX_WORDS // 10, MAX_WORDS))
    assert sum(len(event.arguments) for event in long.events) >= MAX_WORDS // 2
    short_count = count_executed_lines(lambda: add_enhanced_graph(short).to_json())
    assert count_executed_lines(lambda: add_enhanced_graph(long).to_json()) < 12 * short_count
