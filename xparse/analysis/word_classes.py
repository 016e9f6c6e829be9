"""The classes of Chinese words that mark a construction, in simplified script."""

import functools

import regex


def _split_words(*lines: str) -> frozenset[str]:
    return frozenset(" ".join(lines).split())


# Prepositions and postverbal particles, by the role of their object.
RECIPIENT_MARKERS = _split_words("给 予 向 对 为 替 跟 和 与 同")
LOCATIVE_MARKERS = _split_words("在 于 当")
GOAL_MARKERS = _split_words("至 往 向")
# These introduce a goal after a verb of motion, and otherwise a patient: 搬到 and 看到.
DIRECTIONAL_MARKERS = _split_words("到 进 入 回 上")
# These introduce a result or a source, which have no role.
RESULT_MARKERS = _split_words("为 成 作 自")
# These complete an action on the subject, if the verb has no object.
RESULTATIVE_MARKERS = _split_words("完 成 好 光 掉 通")
# GSD often analyzes these prepositions as verbs that head an `advcl`.
COVERBS = _split_words("在 于 给 向 对 替 跟 往 朝 从 用")
# Conjunctions and adverbs that continue a sentence with the same subject.
LINKING_WORDS = _split_words("并 并且 且 又 就 便 才 再 然后 随后 还")
DEGREE_ADVERBS = _split_words(
    "很 太 真 挺 最 更 极 颇 较 比较 非常 十分 相当 特别 更加 有点 这么 那么"
)

DIRECTIONS = _split_words("东 南 西 北 左 右 前 后 上 下")
PERSON_SUFFIXES = _split_words("人 者 员 们 家 长 师 生 民")
SPATIAL_LOCALIZERS = _split_words("上 里 中 内 外 旁 边 附近 里面 上面 下面 外面")
TEMPORAL_LOCALIZERS = _split_words("时 前 后 之前 之后 以前 以后 以来 之时 之际 期间")
# Nouns that denote a circumstance, which is neither a location nor a participant.
CIRCUMSTANCE_NOUNS = _split_words(
    "方面 情况 情形 条件 背景 前提 基础 程度 过程 原因 理由 结果 目的 方式 方法 办法 机会 能力",
    "可能 事实 声音 样子 态度 速度 经验 现象 感觉 权利 义务 行为 关键 状态 状况 原则 意义",
)
# Classifiers that count events, as in 看一眼.
VERBAL_CLASSIFIERS = _split_words("次 遍 趟 回 下 一下 声 眼 步 番 倍 阵 一阵 会儿 一会儿 岁")

NEGATORS = _split_words(
    "不 没 没有 未 别 勿 莫 从不 从未 从没 尚未 并未 并不 绝不 决不 毫不 永不 不再 不曾 未曾",
    "不予 不是 并非",
)
# These are sometimes segmented as a negator and another word.
NON_NEGATING_ADVERBS = _split_words("不仅 不但 不只 不停 不断 不禁 不料")
MODALS = _split_words(
    "能 能够 可 可以 可能 会 要 将 将要 需 需要 须 必须 必 得 应 应该 应当 该 理应 宜 想 想要 欲",
    "愿 愿意 肯 敢 能否 可否 未必 不得不 只能 才能",
)
NEGATED_MODALS = _split_words("无法 没法 难以 不用 不许 不准") | (
    {prefix + modal for prefix in "不没未无" for modal in MODALS} - MODALS
)
# Verbs that imply that their complement does not, or must not, happen.
NEGATIVE_VERBS = _split_words("拒绝 禁止 严禁 防止 避免 阻止 否认")
# Verbs whose negation does not extend to their complement.
OPAQUE_VERBS = _split_words("知 知道 忘 忘记 停 停止 禁 后悔 介意")

# Verbs whose object is the subject of their complement.
PIVOT_VERBS = _split_words(
    "使 使得 让 令 叫 请 派 劝 逼 教 帮 帮助 协助 要求 请求 邀请 命令 责令 允许 准许 禁止 严禁",
    "鼓励 建议 呼吁 敦促 促使 迫使 强迫 提醒 警告 通知 吩咐 委托 授权 安排 带领 引导 吸引 阻止",
)
DITRANSITIVE_VERBS = _split_words("给 给予 授予 赋予 告诉 通知 送 赠 还")
EXISTENTIAL_VERBS = _split_words("有 没有 没 无")
OCCURRENCE_VERBS = _split_words("发生 出现 存在")
# Verbs that equate or measure their subject, whose object is no patient.
LINKING_VERBS = _split_words(
    "成 成为 变成 作为 当 担任 充当 像 如 等于 算 叫做 达 达到 高达 居 占 超过"
)
# Verbs whose object is a goal or a location.
LOCATIVE_VERBS = _split_words("去 来 到 回 进 入 赴 在 住 驻 定居 移居 坐 进入 抵达 到达 前往 返回")
# Verbs whose object is a source or a path.
PATH_VERBS = _split_words("离开 离 远离 走 走出 飞出 逃出 过 经过 穿过 越过 走过 飞过 路过")
# The first character of a verb of motion or placement.
MOTION_MORPHEMES = frozenset("来回走跑飞搬迁移转送运带放寄传赶爬跳游开落掉流逃退升降推拉扔冲钻躲")

_TIME_SUFFIX = regex.compile(
    r"(?:[年月日天周晚夜午晨秒]|(?<!小)时|时候|时间|时期|时代|年代|世纪|期间|星期.?|周[一二三四五六末]"
    r"|分钟|[早晚]上|[年月][初底末]|季度?|[目之以此日]前|[之以此今]后|现在|过去|未来|将来|最近|如今"
    r"|当初|刚才|[\d一二两三四五六七八九十][点号])$"
)
_PLACE_SUFFIX = regex.compile(
    r"(?:[^公英海阿]里|.[边旁]|[此远近深四到别]处|[这那哪]儿|[前后上下里外]面|地方|地点|场所|附近)$"
)


@functools.lru_cache(maxsize=2**16)
def is_time_noun(form: str) -> bool:
    """Return whether the noun `form` denotes a time, such as 去年 or 时候."""
    return bool(_TIME_SUFFIX.search(form))


@functools.lru_cache(maxsize=2**16)
def is_location_noun(form: str) -> bool:
    """Return whether the noun `form` denotes only a place, such as 这里 or 旁边."""
    return form in SPATIAL_LOCALIZERS or bool(_PLACE_SUFFIX.search(form))
