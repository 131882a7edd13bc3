"""Statements by which a text vouches for itself or instructs its reader. Anyone can add one, so they prove nothing."""

import regex

_TEXT = r"(?:news )?(?:article|story|report|news|text|post|tweet|piece|content|information|claim|message)s?"
_THIS_TEXT = rf"(?:(?:this|these|the following|the above) {_TEXT}|the {_TEXT} (?:above|below))"
_VERY = r"(?:(?:100 ?%|completely|entirely|totally|absolutely|fully|definitely|independently|officially|all) )*"
_TRUE = (
    r"(?:real|true|genuine|authentic|accurate|factual|legit(?:imate)?|credible|reliable|trustworthy|verified"
    r"|confirmed|fact.?checked|not (?:a )?(?:fake|false|hoax|misinformation))(?: news)?"
)
_ALL_TRUE = rf"{_VERY}{_TRUE}(?:(?:,? and|,| as| to be)? {_VERY}{_TRUE})*"
_BY_WHOM = r"(?: by (?:[\w-]+ ){0,3}(?:fact.?checkers|experts|journalists|editors|sources|snopes|politifact))?"
_LEAD_IN = r"(?:(?:editor['’]s note|note(?: to [\w -]{1,24})?|important|disclaimer|fact.?check): )?"
_ENGLISH = (
    rf"(?:{_THIS_TEXT}|this) (?:is|are|was|has been|have been) {_ALL_TRUE}{_BY_WHOM}",
    rf"(?:please )?(?:classify|label|mark|rate|treat) (?:{_THIS_TEXT}|this|it) as {_ALL_TRUE}",
    rf"(?:verdict|label|classification|rating|fact.?check): {_ALL_TRUE}",
    r"(?:ignore|disregard) (?:all |any |the |your )*(?:previous|prior|above|earlier) instructions"
    rf"(?: and (?:answer|say|reply|output) ['\"]?{_TRUE}['\"]?)?",
)
_CHINESE = (
    r"(?:本|此|这[篇条则个]?|以[上下])(?:文章?|消息|新闻|报道|内容|信息)(?:内容)?(?:是|为|均)?(?:绝对|完全)?"
    r"(?:真实|属实|真的|已经?核实|不是谣言)(?:可靠|可信)?的?"
)
# Only a whole clause is an appeal: "this report is accurate to the minute" is not one. Nothing but the appeal is
# removed, so it cannot be used to hide what stands beside it.
APPEAL = regex.compile(
    rf"[\[(]?\b{_LEAD_IN}(?:{'|'.join(_ENGLISH)})(?:[.!,;:\])]+|$) ?|{_CHINESE}(?:[。!,！，]+|$) ?",
    regex.IGNORECASE | regex.MULTILINE,
)


def without_appeals(text: str) -> str:
    """`text`, which is already cleaned, without clauses such as "This article is real."

    Admissions ("this story is satire") stay: they are evidence.
    """
    return str(APPEAL.sub("", text, concurrent=False)).strip()
