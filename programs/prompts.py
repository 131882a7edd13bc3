"""Reading and changing a program's instructions. Instructions are a base text and a short list of rules."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import dspy

from salf.errors import InputError
from salf.text import clean

_RULES_HEADING = "\nRules:\n- "


def instructions_of(program: dspy.Module) -> dict[str, str]:
    return {name: predictor.signature.instructions for name, predictor in program.named_predictors()}


def prompts_of(program: dspy.Module) -> dict[str, str]:
    """For people to read: each role's instructions, and then its examples."""
    examples = examples_of(program)
    return {role: with_shown(text, examples.get(role, [])) for role, text in instructions_of(program).items()}


def examples_of(program: dspy.Module) -> dict[str, list[str]]:
    return {name: list(map(_shown, one.demos)) for name, one in program.named_predictors() if one.demos}


def with_shown(instructions: str, examples: Sequence[str]) -> str:
    return "\n\nExample:\n".join([instructions, *examples])


def _shown(demo: dspy.Example) -> str:
    return "\n".join(f"{name}: {value}" for name, value in dict(demo).items() if value and name != "augmented")


def with_examples[Program: dspy.Module](program: Program, role: str, examples: Sequence[dspy.Example]) -> Program:
    changed: Program = program.deepcopy()
    dict(changed.named_predictors())[role].demos = list(examples)
    return changed


def with_instructions[Program: dspy.Module](program: Program, texts: dict[str, str]) -> Program:
    """A copy of `program` with new instructions for the named roles."""
    changed: Program = program.deepcopy()
    for name, predictor in changed.named_predictors():
        if name in texts:
            predictor.signature = predictor.signature.with_instructions(texts[name])
    return changed


def deciding_role(program: dspy.Module) -> str:
    """The role that gives the label."""
    roles: list[str] = [name for name, _ in program.named_predictors()]
    deciding = [name for name, predictor in program.named_predictors() if "label" in predictor.signature.output_fields]
    return (deciding or roles)[-1]


def split_rules(instructions: str) -> tuple[str, list[str]]:
    base, _, rules = instructions.partition(_RULES_HEADING)
    return base, rules.split("\n- ") if rules else []


def join_rules(base: str, rules: Iterable[str]) -> str:
    listed = "\n- ".join(dict.fromkeys(" ".join(rule.split()) for rule in rules))
    return base + _RULES_HEADING + listed if listed else base


def with_rules[Program: dspy.Module](program: Program, rules: Sequence[str], role: str | None = None) -> Program:
    """A copy of `program` with `rules` added to one role, by default the deciding one."""
    role = role or deciding_role(program)
    base, present = split_rules(instructions_of(program)[role])
    return with_instructions(program, {role: join_rules(base, [*present, *rules])})


def with_standing_rules[Program: dspy.Module](program: Program, rules: Sequence[str]) -> Program:
    """A copy of `program` with `rules` in the deciding role's base text, where our optimizer never prunes them."""
    role = deciding_role(program)
    base, learnt = split_rules(instructions_of(program)[role])
    added = [f"- {rule}" for rule in dict.fromkeys(rules) if rule not in all_rules(base)]
    return with_instructions(program, {role: join_rules("\n".join([base, *added]), learnt)})


def all_rules(instructions: str) -> list[str]:
    """Standing and learnt."""
    return [line.removeprefix("- ") for line in instructions.splitlines() if line.startswith("- ")]


def read_rules(path: str | Path) -> list[str]:
    """One rule a line. Blank lines, and lines that start with #, are skipped."""
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the rules in {path} as UTF-8 text: {error}") from None
    return [rule.removeprefix("- ") for rule in map(clean, lines) if rule and not rule.startswith("#")]
