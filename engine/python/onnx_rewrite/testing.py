"""Checks rules from pytest, with one test for each rule.

    from onnx_rewrite.testing import rule_tests

    test_rule = rule_tests("rules")
"""

from collections.abc import Callable

import pytest

from ._call import Rules
from ._errors import Message, UsageError
from ._operations import check
from ._results import Verdict


def rule_tests(rules: Rules, **options: object) -> Callable[[Verdict], None]:
    """Returns a parametrised test, which must be given a name that starts with `test_`.

    The rules are checked here, together and on all cores. The options are those of `check`. A
    relative path starts from the folder that pytest is run in.
    """
    verdicts = check(rules, **options)
    if not verdicts:  # pytest would skip the test, and pass.
        raise UsageError(Message("there is no rule to check"))

    @pytest.mark.parametrize("rule", verdicts, ids=[rule.name for rule in verdicts])
    def test(rule: Verdict) -> None:
        if rule.passed:
            return
        lines = [str(rule)]
        if rule.repair:
            lines += ["This rule passes in its place:", rule.repair]
        elif rule.verdict in ("bounded", "tested") and not rule.report["test_failures"]:
            lines.append(f"That is weaker than require={options.get('require')!r}.")
        pytest.fail("\n".join(lines), pytrace=False)

    return test
