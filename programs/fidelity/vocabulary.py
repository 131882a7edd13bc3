"""The word lists of the fidelity gate, for English and Chinese. All are lower-case."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words that say nothing by themselves: grammar, connectives, fillers and verbs of attribution.
EMPTY = _words("""
a about above according accordingly across actually add added additionally after again against all allegedly almost
along already also although am amid amidst among an and another any anyone anything apparently are around as at be
became because become been before being below besides between both but by ca can certainly claim claimed claims
clearly concerning consequently could currently despite did do does doing down due during each either else especially
even eventually ever every finally following for from further furthermore get gets go going got had has have having he
hence her here hers herself him himself his how however i if in include included includes including indeed instead
into is it its itself just lastly later let like likewise made make makes many may me meanwhile mentioned might more
moreover most much must my nevertheless new nonetheless notably note noted now numerous of off on once one only onto
or other others our out over overall own per quite rather really recent recently regarding report reported reportedly
reports said same say saying says several shall she should similarly simply since so some someone something state
stated states stating still such than that the their them themselves then there thereby therefore these they this
those though through throughout thus to told too toward towards truly under until up upon us various very via was we
well were what when where whereas whether which while who whom whose why will with within wo would yes yet you your
的 了 是 在 和 与 及 也 都 就 而 且 或 被 把 对 于 之 其 这 那 此 该 有 为 以 将 已 吧 呢 啊 吗 呀 嘛 啦
哦 着 过 们 个 一 并 但 又 很 据 称 说 会 能 要 可
""")

NEGATIONS = _words("not no never cannot neither nor none nobody nothing 不 没 未 无 非 否 勿 别")
# What a faithful rewording may turn a negation into, or make one of.
IMPLICIT_NEGATIONS = _words("""
absence absent avoid avoided avoiding ban banned barely barred cease ceased contrary debunked decline declined
declines denial denied denies deny denying disagree dislike dismissed doubt except excluding fail failed failing fails
failure false falsely far free hardly impossible inability inaccurate incorrect instead insufficient lack lacked
lacking lacks little nope nowhere opposed prevent prevented prohibited rather refrain refrained refuse refused refuses
refusing refuted rejected restricted stop stopped unable unaware uncertain unclear unknown unless unlike unlikely
until untrue without wrong yet zero
拒 禁 难 缺 莫 免 假 谣 尚
""")
# A negation that opens one of these negates nothing.
IDIOMS = _words("""
not-only not-just no-doubt no-matter no-wonder not-long not-merely
不-仅 不-但 不-少 不-过 不-久 不-断 不-管 不-禁 不-幸 不-料 不-错 不-同 无-论 无-数 无-疑 非-常 非-洲
未-来 别-人
""")
NEGATION_LOOK_ALIKES = _words("是-否 能-否 特-别 分-别 区-别 性-别 告-别 识-别 级-别 个-别 除-非 南-非")

# What web pages say around an article.
PAGE_FURNITURE = _words("advertisement cookies inbox log login newsletter subscribe subscribing")

DATES = _words("""
january february march april may june july august september october november december monday tuesday wednesday
thursday friday saturday sunday
""")
# Capitalised, but naming nobody.
TITLES = _words("""
dr doctor gov governor gen general mr mrs ms miss president prof professor rep representative sen senator congressman
congresswoman presidential party secretary chief king queen prince princess duke duchess jr sr st tv internet god ok
id ceo
""")
# Words that do not change who does what when the things on either side of them change places.
SYMMETRIC = _words("and or with the is was are were nor vs versus 和 与 及 或 跟 同 是")
# Different ways to write one name.
ALIASES = [
    _words(group)
    for group in (
        "us usa u.s america american americans united states",
        "uk britain british england english united kingdom",
        "gop republican republicans",
        "covid coronavirus sars cov",
        "twitter tweet tweets tweeted tweeting",
    )
]

SMALL_NUMBERS = {
    word: value
    for series in (
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
        "seventeen eighteen nineteen twenty",
        "zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth",
    )
    for value, word in enumerate(series.split())
} | {"thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90, "dozen": 12}
SCALES = {
    "hundred": 1e2,
    "thousand": 1e3,
    "k": 1e3,
    "million": 1e6,
    "m": 1e6,
    "billion": 1e9,
    "bn": 1e9,
    "trillion": 1e12,
    "百": 1e2,
    "千": 1e3,
    "万": 1e4,
    "亿": 1e8,
}
