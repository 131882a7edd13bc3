"""What a compile's figures mean, in sentences: whether it improved, and what to distrust."""

from salf.experiments.compiling.record import CompileRecord, TestScore
from salf.metrics.intervals import Interval
from salf.wording import unusable_causes

PROGRAM_NAMES = {"start": "start", "result": "result", "screen": "screen alone", "debate": "debate alone"}

_ONE_LABEL_SHARE = 0.98
_TELLING_LENGTH_AUC = 0.7
_FEW_TEST_ITEMS = 50
_FEW_OF_A_CLASS = 20


def find_score(record: CompileRecord, program: str, items: str) -> TestScore | None:
    return next((score for score in record.test if (score.program, score.items) == (program, items)), None)


def is_cascade(record: CompileRecord) -> bool:
    return record.config.get("detector") == "cascade"


def comparison(record: CompileRecord) -> str:
    """What the gain is measured against, where that is not plain. Empty otherwise."""
    start, screen, debate = (find_score(record, program, "clean") for program in ("start", "screen", "debate"))
    if not (start and screen and debate):
        return ""
    return (
        "The start is the debate with its first prompts; the result is a cascade of a trained screen and the "
        f"optimized debate. On clean items the screen alone scores {screen.macro_f1.value:.3f}, and optimizing took "
        f"the debate alone from {start.macro_f1.value:.3f} to {debate.macro_f1.value:.3f}."
    )


def answer(record: CompileRecord) -> str:
    """Whether the result beats the start on the test items. A change counts only if its interval excludes zero."""
    results = [score for score in record.test if score.program == "result"]
    gains = {score.items: score.gain for score in results if score.gain is not None}
    if not results:
        cause = {None: "the run has not finished", "budget": "the budget ran out before the test items were scored"}
        return f"Not known whether the detector improved: {cause.get(record.stopped, 'no test items were scored')}."
    if not gains:
        scores = " and ".join(f"{score.macro_f1.value:.3f} on {score.items} test items" for score in results)
        return f"The detector scores a macro-F1 of {scores}."
    better, worse = any(gain.low > 0 for gain in gains.values()), any(gain.high < 0 for gain in gains.values())
    if better and worse:
        verdict = "A mixed result"
    elif better or worse:
        verdict = "The detector improved" if better else "The detector got worse"
    else:
        verdict = "No clear change"
    return f"{verdict}: macro-F1 {' and '.join(_change(gain, items) for items, gain in gains.items())}."


def _change(gain: Interval, items: str) -> str:
    doubt = " (within noise)" if gain.low <= 0 <= gain.high and gain.value else ""
    return f"{gain.value:+z.3f}{doubt} on {items} test items"


def cautions(record: CompileRecord) -> list[str]:
    found = []
    if record.simulated:
        found.append("Simulated: the model's answers were made up by the sim model, and are no evidence of accuracy.")
    if record.stopped == "no_valid_rewrites":
        found.append("Too few rewrites passed the fidelity gate, so the detector was optimized on the originals.")
    for score in record.test:
        found += _score_cautions(score, is_cascade(record) and score.program == "result")
    if record.length_auc is not None and record.length_auc >= _TELLING_LENGTH_AUC:
        found.append(
            f"Length alone predicts the label in the training items (AUC {record.length_auc:.2f}). "
            "A detector can score well here by reading length, and fail on other data."
        )
    if clean := find_score(record, "result", "clean"):
        found += few_test_items(clean.n, min(record.counts.get("test", {}).values(), default=None))
    return found


def few_test_items(count: int, of_rarer_class: int | None) -> list[str]:
    if count < _FEW_TEST_ITEMS:
        return [f"There are only {count} test items, so read the intervals rather than the scores."]
    if of_rarer_class is not None and of_rarer_class < _FEW_OF_A_CLASS:
        return [f"One class has only {of_rarer_class} of the test items, so read the intervals rather than the scores."]
    return []


def _score_cautions(score: TestScore, has_screen: bool) -> list[str]:
    if score.program == "start":
        return []
    found = []
    name = f"The {PROGRAM_NAMES[score.program]}"
    answered = score.statuses.get("ok", 0)
    if answered < score.n:
        causes = unusable_causes(score.statuses.items())
        outcome = "The screen's verdict stood" if has_screen else "They score as wrong"
        found.append(f"{name} got no usable answer on some {score.items} test items ({causes}). {outcome}.")
    if has_screen:
        answered = score.n
    called_fake = round(score.called_fake * score.n)
    for label, count in (("fake", called_fake), ("real", answered - called_fake)):
        if answered and count >= _ONE_LABEL_SHARE * answered:
            found.append(
                f"{name} gives one label to {'everything' if count == answered else 'nearly everything'}: "
                f'it calls {count} of {score.n} {score.items} test items "{label}".'
            )
    return found
