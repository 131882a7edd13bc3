"""How our programs call a predictor."""

from typing import Any

import dspy

from salf.errors import BudgetReached, InputError, Unanswered
from salf.models.adapter import ArticleFirstAdapter, UnusableReply
from salf.models.metered import MeteredLM, as_metered
from salf.models.options import Role
from salf.models.replies import is_refusal
from salf.models.roles import active_models

_ADAPTER = ArticleFirstAdapter()


def ask(predictor: dspy.Predict, role: Role, **inputs: Any) -> dspy.Prediction:
    """Call `predictor` on the role's model, or on DSPy's configured one outside a run.

    Raises Unanswered if this one call gave nothing usable; BudgetReached and ModelError concern the whole run.
    """
    try:
        with dspy.context(lm=role_lm(role, predictor), adapter=_ADAPTER):
            answer: dspy.Prediction = predictor(**inputs)
    except UnusableReply as error:
        raise Unanswered(error.reason) from None
    except dspy.ContextWindowExceededError:
        raise Unanswered("too_long") from None
    except BudgetReached:
        if dspy.settings.get("salf_budget_is_status"):
            raise Unanswered("budget") from None
        raise
    # Any free text can be read as a field, and the teacher's would become a prompt.
    if role == "teacher" and all(is_refusal(str(answer[name])) for name in predictor.signature.output_fields):
        raise Unanswered("refused")
    return answer


def role_lm(role: Role, predictor: dspy.Predict | None = None) -> dspy.BaseLM:
    ambient, models = dspy.settings.lm, active_models()
    if models:
        lm = models.lm(role)
        # Stock optimizers sample through copies of the role's model with other settings.
        return ambient if isinstance(ambient, MeteredLM) and ambient.engine is lm.engine else lm
    if ambient is None and not (predictor and predictor.lm):
        raise InputError('no model is configured: call dspy.configure(lm=salf.language_model("...")) first')
    return ambient


def tokens_requested() -> dict[str, int]:
    """So far, by role: on the active models, or else on DSPy's configured one."""
    if models := active_models():
        return models.meter.by_role()
    return dict(as_metered(dspy.settings.lm).engine.meter.by_role()) if dspy.settings.lm else {}
